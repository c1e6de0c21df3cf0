#pragma once

#include <string>

#include "sentry/syscalls/table.h"

namespace cordon::sentry {

// One call's line of --strace. It is begun before the call, which may change what its arguments
// point to, and logged after it.
class Trace {
 public:
  // `row` may be null.
  Trace(const Task& task, int32_t number, const Syscall* row, const SyscallArguments& arguments);
  void finish(const Task& task, const Result<uint64_t>& result) const;

 private:
  std::string call_;
  bool returns_address_;
};

}  // namespace cordon::sentry
