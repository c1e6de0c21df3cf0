#pragma once

#include "kvm/microvm/shim/monitor_call.h"
#include "platform/base/result.h"

namespace cordon::microvm {

template <class... Arguments>
Result<uint64_t> ask(Call call, Arguments... arguments) {
  const Answer answer = call_monitor(call, arguments...);
  if (answer < 0) return Errno{static_cast<int>(-answer)};
  return static_cast<uint64_t>(answer);
}

// Owns an address space or a context.
class UniqueHandle {
 public:
  explicit UniqueHandle(uint64_t issued) : handle_(static_cast<Handle>(issued)) {}
  UniqueHandle(const UniqueHandle&) = delete;
  UniqueHandle& operator=(const UniqueHandle&) = delete;
  ~UniqueHandle() { CHECK(ask(Call::kClose, handle_).ok()); }

  [[nodiscard]] Handle get() const { return handle_; }

 private:
  Handle handle_;
};

}  // namespace cordon::microvm
