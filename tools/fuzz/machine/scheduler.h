// The Host of the in-process machine. Threads are fibers, which run in a fixed order and only
// inside `settle`. Time passes only when it is told to, and randomness is the same in every run.
#pragma once

#include <deque>

#include "platform/platform.h"
#include "sentry/kernel/kernel_lock.h"
#include "tools/fuzz/machine/fiber.h"

namespace cordon::fuzz {

class Scheduler final : public platform::Host {
 public:
  struct Thread {
    enum class State { kReady, kParked, kPaused };

    explicit Thread(std::function<void()> body) : fiber(std::move(body)) {}

    Fiber fiber;
    State state = State::kReady;
    Duration deadline = Duration::forever();
    // Each counts down, if it is not 0 already. Reaching 0 pauses the thread, or fails a request.
    uint32_t turns_to_pause = 0;
    uint32_t requests_to_failure = 0;
    uint32_t yields = 0;  // In its present call.
  };

  Duration now(Clock clock) override;
  void fill_random(MutableBytes bytes) override;
  Result<void> start_thread(std::function<void()> body) override;
  void yield() override { ++current_->yields; }
  void offer_turn() override;
  std::unique_ptr<platform::Parker> create_parker() override;
  std::unique_ptr<platform::Reactor> create_reactor() override;

  // Null outside `settle`.
  [[nodiscard]] Thread* current() const { return current_; }
  // Whether the request that the current thread is making of the host is the one to fail.
  bool is_failure_due();
  // Names the kernel lock, and checks that it is free, as it must be for whatever may be slow.
  void guard(sentry::KernelLock* lock) { lock_ = lock; }
  void check_may_wait() const;

  // These are for the caller of `settle`, which runs threads until none is ready.
  void settle();
  void unpause(Thread& thread);
  // Lets time pass up to the first deadline, and settles. False if none comes by `limit`.
  bool await_deadline(Duration limit);
  // Deadlines that pass meanwhile are not noticed until `await_deadline`.
  void tick(Duration time) { monotonic_ += time; }
  [[nodiscard]] Duration monotonic() const { return monotonic_; }

 private:
  class FiberParker;

  void make_ready(Thread& thread);

  std::deque<Thread> threads_;
  std::deque<Thread*> ready_;
  Thread* current_ = nullptr;
  sentry::KernelLock* lock_ = nullptr;
  Duration monotonic_ = Duration::seconds(100);
  uint64_t random_state_ = 0;
};

}  // namespace cordon::fuzz
