#pragma once

#include <array>

#include "platform/platform.h"

namespace cordon::sentry {

class Task;

// A task's view of its own memory. During a syscall, small buffers go by way of the context's
// courier. So what it reads may be as old as the call, and other threads may see what it writes
// only as the call returns. A word that threads race on is reached through Memory::space instead.
//
// Reading and writing need no lock.
class CallMemory final : public platform::GuestBytes {
 public:
  explicit CallMemory(const Task& task) : task_(task) {}

  // For a new context.
  void attach(platform::Courier* courier);
  [[nodiscard]] bool has_courier() const { return courier_ != nullptr; }

  // Says that the call which is beginning may write its results at `start`.
  void expect_output(Address start);
  // From now until the next call, all is read and written directly.
  void end_call();
  // Makes all that has been written visible to others.
  void settle();

  size_t read(Address from, MutableBytes into) override;
  size_t write(Address to, Bytes from) override;

 private:
  [[nodiscard]] bool cannot_fault(Range range) const;

  const Task& task_;
  platform::Courier* courier_ = nullptr;
  // Plain writable memory, as of that Memory::version. It is kept from one call to the next.
  std::array<Range, 2> windows_{};
  uint64_t version_ = 0;
  bool expects_output_ = false;
};

}  // namespace cordon::sentry
