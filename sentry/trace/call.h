#pragma once

#include "platform/base/result.h"
#include "sentry/syscalls/table.h"
#include "sentry/trace/decoder.h"

namespace cordon::trace {

// One call's record. It is made before the call, which may change what its arguments point to.
class TracedCall {
 public:
  TracedCall(const describe::Catalog& catalog, int32_t number,
             const sentry::SyscallArguments& registers, Reader read);

  // Adds the outcome and the outputs. Not for a call that does not return.
  void finish(const Result<uint64_t>& result, Reader read);

  Record record;

 private:
  Value decode(size_t index, Reader read, std::optional<uint64_t> result);
  std::optional<Length> length_of(size_t index, Reader read, std::optional<uint64_t> result);
  void add_outputs(const Result<uint64_t>& result, Reader read);

  const describe::Catalog& catalog_;
  const describe::Signature* signature_ = nullptr;  // Null unless the call is implemented.
  sentry::SyscallArguments numbers_;                // The registers, each as narrow as its type.
  std::optional<uint64_t> room_;                    // The least that a Role::kRoom has held.
};

}  // namespace cordon::trace
