#pragma once

#include <optional>
#include <set>

#include "sentry/kernel/signal_delivery.h"
#include "sentry/syscalls/table.h"

namespace cordon::sentry {

// Runs the call that a task has stopped at.
class Dispatcher {
 public:
  // Puts the result in the task's registers, unless the call was interrupted.
  std::optional<InterruptedCall> dispatch(Task& task, int32_t number);
  // For a call by the 32-bit convention.
  void refuse_foreign(Task& task);
  void start_tracing() { is_tracing_ = true; }

 private:
  Errno refuse(const Task& task, int32_t number, const Syscall* row);

  SyscallTable table_;
  std::set<int32_t> reported_;
  bool is_tracing_ = false;
  bool reported_foreign_ = false;
};

}  // namespace cordon::sentry
