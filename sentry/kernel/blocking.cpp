#include "sentry/kernel/blocking.h"

#include "sentry/kernel/task.h"

namespace cordon::sentry {

Result<void> wait_until(Task& task, FunctionRef<bool()> done, Deadline deadline) {
  while (!done()) {
    if (task.needs_attention()) return kInterrupted;
    if (deadline != kNoDeadline && task.kernel().monotonic() >= deadline) return Errno{ETIMEDOUT};
    task.sleep(deadline);
  }
  return {};
}

Result<void> wait_until(Task& task, WaitQueue& queue, Events events, FunctionRef<bool()> done,
                        Deadline deadline) {
  const WakingWatch watch(task, queue, events);
  return wait_until(task, done, deadline);
}

WakingWatch::WakingWatch(Task& task, WaitQueue& queue, Events interest)
    : Watch(queue, interest, [&task](Events) { task.wake(); }) {}

Unlocked::Unlocked(Task& task) : kernel_(task.kernel()) {
  kernel_.lock().unlock();
  kernel_.host().offer_turn();
}

Unlocked::~Unlocked() {
  kernel_.host().offer_turn();
  // Holders are usually done in less time than it takes to sleep and be woken.
  for (int attempt = 0; attempt < 40; ++attempt) {
    if (kernel_.lock().try_lock()) return;
    __builtin_ia32_pause();
  }
  kernel_.lock().lock();
}

SleepingMutex::Guard::Guard(Task& task, SleepingMutex& mutex, LockRank rank)
    : task_(task), mutex_(mutex), rank_(rank) {
  const uint32_t bit = 1U << static_cast<uint32_t>(rank);
  CHECK(task.held_ranks_ < bit);
  task.held_ranks_ |= bit;
  if (mutex.held_) {
    const WakingWatch watch(task, mutex.released_, kAnyEvent);
    while (mutex.held_) task.sleep();
    // The sleep may have swallowed a wake that was meant for an enclosing wait.
    task.wake();
  }
  mutex.held_ = true;
}

SleepingMutex::Guard::~Guard() {
  task_.held_ranks_ &= ~(1U << static_cast<uint32_t>(rank_));
  mutex_.held_ = false;
  mutex_.released_.notify();
}

}  // namespace cordon::sentry
