// Futexes with owners, and the calls that wait on several.

#include <linux/futex.h>

#include "tests/syscalls/harness.h"
#include "tests/syscalls/newer_calls.h"

namespace cordon::conformance {
namespace {

using Word = std::atomic<uint32_t>;

long operate(Word& word, int operation, const timespec* deadline = nullptr) {
  return sys(SYS_futex, &word, operation, 0, deadline);
}

TEST(OwnedFutex, IsHandedToItsWaiter) {
  Word& word = shared<Word>();
  EXPECT_THAT(operate(word, FUTEX_UNLOCK_PI), FailsWith(EPERM));
  ASSERT_THAT(operate(word, FUTEX_LOCK_PI), Returns(0));
  EXPECT_EQ(word, gettid());
  EXPECT_THAT(operate(word, FUTEX_LOCK_PI), FailsWith(EDEADLK));
  in_child([&] {
    const timespec past{};
    EXPECT_THAT(operate(word, FUTEX_TRYLOCK_PI), FailsWith(EAGAIN));
    EXPECT_THAT(operate(word, FUTEX_LOCK_PI, &past), FailsWith(ETIMEDOUT));
  });
  word = gettid();

  const Gate gate;
  const pid_t child = spawn([&] {
    EXPECT_THAT(operate(word, FUTEX_LOCK_PI), Returns(0));
    gate.wait();
    EXPECT_THAT(operate(word, FUTEX_UNLOCK_PI), Returns(0));
  });
  eventually([&] { return (word & FUTEX_WAITERS) != 0; });
  EXPECT_THAT(operate(word, FUTEX_UNLOCK_PI), Returns(0));
  eventually([&] { return (word & FUTEX_TID_MASK) == static_cast<uint32_t>(child); });
  gate.open();
  EXPECT_THAT(wait_for(child), ExitsWith(0));
  EXPECT_EQ(word, 0);
}

TEST(OwnedFutex, PassesOnWhenItsOwnerDies) {
  Word word = kNoSuchPid;
  EXPECT_THAT(operate(word, FUTEX_LOCK_PI_PRIVATE), FailsWith(ESRCH));
  word = 0;
  const Thread owner([&] {
    must(operate(word, FUTEX_LOCK_PI_PRIVATE));
    eventually([&] { return (word & FUTEX_WAITERS) != 0; });
    settle();
  });
  eventually([&] { return word != 0; });
  EXPECT_THAT(operate(word, FUTEX_LOCK_PI_PRIVATE), Returns(0));
  EXPECT_EQ(word & ~FUTEX_WAITERS, gettid() | FUTEX_OWNER_DIED);
}

TEST(OwnedFutex, KeepsThreadsApart) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
  pthread_mutex_t mutex;
  ASSERT_EQ(pthread_mutex_init(&mutex, &attributes), 0);
  int count = 0;
  const auto work = [&] {
    for (int round = 0; round < 100; ++round) {
      pthread_mutex_lock(&mutex);
      const int seen = count;
      sched_yield();
      count = seen + 1;
      pthread_mutex_unlock(&mutex);
    }
  };
  {
    const Thread first(work);
    const Thread second(work);
    work();
  }
  EXPECT_EQ(count, 300);
}

futex_waitv waiter_for(Word& word, uint64_t value = 0) {
  return {value, reinterpret_cast<uint64_t>(&word), FUTEX_32};
}

TEST(FutexWaitv, SaysWhichWasWoken) {
  need_call(SYS_futex_waitv);
  Word first = 0;
  Word second = 5;
  futex_waitv waiters[] = {waiter_for(first), waiter_for(second)};
  const timespec past{};
  EXPECT_THAT(sys(SYS_futex_waitv, waiters, 2, 0, nullptr, 0), FailsWith(EAGAIN));
  waiters[1].val = 5;
  EXPECT_THAT(sys(SYS_futex_waitv, waiters, 2, 0, &past, CLOCK_MONOTONIC), FailsWith(ETIMEDOUT));
  EXPECT_THAT(sys(SYS_futex_waitv, waiters, 0, 0, nullptr, 0), FailsWith(EINVAL));
  const Thread waker(
      [&] { eventually([&] { return sys(SYS_futex, &second, FUTEX_WAKE, 1) == 1; }); });
  EXPECT_THAT(sys(SYS_futex_waitv, waiters, 2, 0, nullptr, 0), Returns(1));
}

TEST(Futex2, WaitsMovesAndWakes) {
  need_call(SYS_futex_wake);
  Word first = 0;
  Word second = 0;
  const futex_waitv pair[] = {waiter_for(first), waiter_for(second)};
  EXPECT_THAT(sys(SYS_futex_wait, &first, 1, 1, FUTEX_32, nullptr, 0), FailsWith(EAGAIN));
  EXPECT_THAT(sys(SYS_futex_wait, &first, 0, 1, 0, nullptr, 0), FailsWith(EINVAL));
  const Thread waiter(
      [&] { EXPECT_THAT(sys(SYS_futex_wait, &first, 0, 1, FUTEX_32, nullptr, 0), Returns(0)); });
  eventually([&] { return sys(SYS_futex_requeue, pair, 0, 0, 1) == 1; });
  EXPECT_THAT(sys(SYS_futex_wake, &second, 2, 1, FUTEX_32), Returns(0));
  EXPECT_THAT(sys(SYS_futex_wake, &second, 1, 1, FUTEX_32), Returns(1));
}

TEST(OwnedFutex, AWaiterHearsThatTheOwnerHasExeced) {
  auto& mutex = shared<pthread_mutex_t>();
  pthread_mutexattr_t kind;
  pthread_mutexattr_init(&kind);
  pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
  pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT);
  ASSERT_EQ(pthread_mutex_init(&mutex, &kind), 0);
  const Gate locked;
  spawn([&] {
    pthread_mutex_lock(&mutex);
    locked.open();
    eventually([&] { return (reinterpret_cast<Word&>(mutex) & FUTEX_WAITERS) != 0; });
    must(execute("/bin/sleep", {"sleep", "1000"}));
  });
  locked.wait();
  EXPECT_EQ(pthread_mutex_lock(&mutex), EOWNERDEAD);
}

}  // namespace
}  // namespace cordon::conformance
