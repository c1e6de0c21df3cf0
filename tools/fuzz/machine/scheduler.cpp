#include "tools/fuzz/machine/scheduler.h"

#include "tools/fuzz/machine/reactor.h"
#include "tools/fuzz/machine/split_mix.h"

namespace cordon::fuzz {

class Scheduler::FiberParker final : public platform::Parker {
 public:
  explicit FiberParker(Scheduler& scheduler) : scheduler_(scheduler) {}

  void park(Duration deadline) override {
    scheduler_.check_may_wait();
    if (scheduler_.current_ == nullptr) return run_others();
    if (!is_woken_ && deadline > scheduler_.monotonic_) {
      Thread& thread = *(waiter_ = scheduler_.current_);
      thread.state = Thread::State::kParked;
      thread.deadline = deadline;
      thread.fiber.suspend();
      waiter_ = nullptr;
    }
    is_woken_ = false;
  }

  void wake() override {
    is_woken_ = true;
    if (waiter_ != nullptr && waiter_->state == Thread::State::kParked)
      scheduler_.make_ready(*waiter_);
  }

 private:
  // Only a kernel's destructor waits outside a fiber, for tasks that it has killed.
  void run_others() {
    scheduler_.settle();
    const bool a_killed_task_has_ended = std::exchange(is_woken_, false);
    CHECK(a_killed_task_has_ended);
  }

  Scheduler& scheduler_;
  Thread* waiter_ = nullptr;
  bool is_woken_ = false;
};

Duration Scheduler::now(Clock clock) {
  constexpr Duration kBootTime = Duration::seconds(1'700'000'000);
  return clock == Clock::kRealtime ? kBootTime + monotonic_ : monotonic_;
}

void Scheduler::fill_random(MutableBytes bytes) {
  while (!bytes.empty())
    bytes = bytes.subspan(copy_bytes(bytes, bytes_of(split_mix(random_state_))));
}

Result<void> Scheduler::start_thread(std::function<void()> body) {
  if (is_failure_due()) return Errno{EAGAIN};
  ready_.push_back(&threads_.emplace_back(std::move(body)));
  return {};
}

void Scheduler::offer_turn() {
  if (current_ == nullptr || current_->turns_to_pause == 0) return;
  if (--current_->turns_to_pause != 0) return;
  current_->state = Thread::State::kPaused;
  current_->fiber.suspend();
}

std::unique_ptr<platform::Parker> Scheduler::create_parker() {
  return std::make_unique<FiberParker>(*this);
}

std::unique_ptr<platform::Reactor> Scheduler::create_reactor() {
  return create_virtual_reactor(*this);
}

bool Scheduler::is_failure_due() {
  if (current_ == nullptr || current_->requests_to_failure == 0) return false;
  return --current_->requests_to_failure == 0;
}

// All threads are fibers of one, so a holder could only be the caller.
void Scheduler::check_may_wait() const {
  const bool is_unlocked = lock_ == nullptr || std::unique_lock(*lock_, std::try_to_lock);
  CHECK(is_unlocked);
}

void Scheduler::make_ready(Thread& thread) {
  thread.state = Thread::State::kReady;
  thread.deadline = Duration::forever();
  ready_.push_back(&thread);
}

void Scheduler::settle() {
  CHECK(current_ == nullptr);
  while (!ready_.empty()) {
    current_ = ready_.front();
    ready_.pop_front();
    current_->fiber.resume();
  }
  current_ = nullptr;
}

void Scheduler::unpause(Thread& thread) {
  thread.turns_to_pause = 0;
  if (thread.state == Thread::State::kPaused) make_ready(thread);
}

bool Scheduler::await_deadline(Duration limit) {
  Duration first = Duration::forever();
  for (const Thread& thread : threads_) first = std::min(first, thread.deadline);
  if (first > limit) return false;
  monotonic_ = std::max(monotonic_, first);
  for (Thread& thread : threads_) {
    if (thread.deadline <= monotonic_) make_ready(thread);
  }
  settle();
  return true;
}

}  // namespace cordon::fuzz
