// Futexes, and the robust list that releases them when their owner dies.

#include <linux/futex.h>

#include "tests/syscalls/harness.h"

namespace cordon::conformance {
namespace {

using Word = std::atomic<uint32_t>;

long wait_on(Word& word, int flags = FUTEX_PRIVATE_FLAG) {
  return sys(SYS_futex, &word, FUTEX_WAIT | flags, 0, nullptr);
}

long wake(Word& word, int count, int flags = FUTEX_PRIVATE_FLAG) {
  return sys(SYS_futex, &word, FUTEX_WAKE | flags, count);
}

// Requeues waiters as they arrive, until `count` of them are certain to be asleep on `to`.
void gather(int count, Word& from, Word& to, int flags = FUTEX_PRIVATE_FLAG) {
  eventually([&] {
    count -= must(sys(SYS_futex, &from, FUTEX_CMP_REQUEUE | flags, 0, INT_MAX, &to, 0));
    return count == 0;
  });
}

auto waiter(Word& word) {
  return [&word] { EXPECT_THAT(wait_on(word), Returns(0)); };
}

TEST(Futex, WaitChecksTheValueAndTheAddress) {
  Word words[2] = {1, 0};
  const char* misaligned = reinterpret_cast<char*>(words) + 1;
  EXPECT_THAT(wait_on(words[0]), FailsWith(EAGAIN));
  EXPECT_THAT(wait_on(words[0], 0), FailsWith(EAGAIN));
  EXPECT_THAT(sys(SYS_futex, misaligned, FUTEX_WAIT, 0, nullptr), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_futex, misaligned, FUTEX_WAKE, 1), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_futex, kBadAddress, FUTEX_WAIT_PRIVATE, 0, nullptr), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_futex, words, 99, 0), FailsWith(ENOSYS));
}

// Programs wake a lock that another thread may already have freed.
TEST(Futex, PrivateWakeDoesNotTouchMemory) {
  EXPECT_THAT(sys(SYS_futex, kBadAddress, FUTEX_WAKE_PRIVATE, 1), Returns(0));
  EXPECT_THAT(sys(SYS_futex, kBadAddress, FUTEX_WAKE, 1), FailsWith(EFAULT));
}

TEST(Futex, WaitTakesARelativeTimeout) {
  Word word = 0;
  const timespec brief{0, 10 * kMillisecond};
  const int64_t start = now();
  EXPECT_THAT(sys(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &brief), FailsWith(ETIMEDOUT));
  EXPECT_GE(now() - start, nanoseconds(brief));
  const timespec invalid{0, kSecond};
  EXPECT_THAT(sys(SYS_futex, &word, FUTEX_WAIT, 0, &invalid), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_futex, &word, FUTEX_WAIT, 0, kBadAddress), FailsWith(EFAULT));
}

TEST(Futex, WaitBitsetTakesADeadlineOnEitherClock) {
  Word word = 0;
  for (const clockid_t clock : {CLOCK_MONOTONIC, CLOCK_REALTIME}) {
    const int op = FUTEX_WAIT_BITSET_PRIVATE | (clock == CLOCK_REALTIME ? FUTEX_CLOCK_REALTIME : 0);
    const timespec deadline = to_timespec(now(clock) + 10 * kMillisecond);
    EXPECT_THAT(sys(SYS_futex, &word, op, 0, &deadline, nullptr, ~0U), FailsWith(ETIMEDOUT));
    EXPECT_GE(now(clock), nanoseconds(deadline));
  }
  EXPECT_THAT(sys(SYS_futex, &word, FUTEX_WAKE | FUTEX_CLOCK_REALTIME, 1), FailsWith(ENOSYS));
}

TEST(Futex, WaitIsInterrupted) {
  Word word = 0;
  keep_interrupting();
  EXPECT_THAT(wait_on(word), FailsWith(EINTR));
  // With a timeout, SA_RESTART makes no difference.
  keep_interrupting(SA_RESTART);
  const timespec forever{LONG_MAX, 0};
  EXPECT_THAT(sys(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &forever), FailsWith(EINTR));
}

TEST(Futex, WakeFindsAWaiter) {
  Word word = 0;
  EXPECT_THAT(wake(word, 1), Returns(0));
  const Thread thread(waiter(word));
  eventually([&] { return must(wake(word, 1)) == 1; });
}

TEST(Futex, WakeStopsAtTheCountAndAlwaysWakesOne) {
  Word entry = 0, word = 0;
  const Thread a(waiter(entry)), b(waiter(entry)), c(waiter(entry)), d(waiter(entry));
  gather(4, entry, word);
  EXPECT_THAT(wake(entry, INT_MAX), Returns(0));
  EXPECT_THAT(wake(word, 2), Returns(2));
  EXPECT_THAT(wake(word, 0), Returns(1));
  EXPECT_THAT(wake(word, INT_MAX), Returns(1));
}

TEST(Futex, WakeBitsetPicksItsWaiters) {
  Word entry = 0, word = 0;
  const auto wait_bits = [&](int bits) {
    return sys(SYS_futex, &entry, FUTEX_WAIT_BITSET_PRIVATE, 0, nullptr, nullptr, bits);
  };
  const auto wake_bits = [&](int bits) {
    return sys(SYS_futex, &word, FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, nullptr, nullptr, bits);
  };
  EXPECT_THAT(wait_bits(0), FailsWith(EINVAL));
  EXPECT_THAT(wake_bits(0), FailsWith(EINVAL));
  const Thread a([&] { EXPECT_THAT(wait_bits(0b011), Returns(0)); });
  const Thread b([&] { EXPECT_THAT(wait_bits(0b100), Returns(0)); });
  gather(2, entry, word);
  EXPECT_THAT(wake_bits(0b1000), Returns(0));
  EXPECT_THAT(wake_bits(0b0010), Returns(1));
  EXPECT_THAT(wake(word, INT_MAX), Returns(1));
}

TEST(Futex, RequeueWakesSomeAndMovesOthers) {
  Word entry = 0, from = 0, to = 0;
  const Thread a(waiter(entry)), b(waiter(entry)), c(waiter(entry)), d(waiter(entry));
  gather(4, entry, from);
  EXPECT_THAT(sys(SYS_futex, &from, FUTEX_CMP_REQUEUE_PRIVATE, 1, 1, &to, 7), FailsWith(EAGAIN));
  EXPECT_THAT(sys(SYS_futex, &from, FUTEX_REQUEUE_PRIVATE, -1, 1, &to), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_futex, &from, FUTEX_REQUEUE_PRIVATE, 1, 2, &to), Returns(3));
  EXPECT_THAT(wake(to, INT_MAX), Returns(2));
  EXPECT_THAT(wake(from, INT_MAX), Returns(1));
}

TEST(Futex, WakeOpChangesTheSecondWord) {
  Word first = 0, second = 0;
  const auto apply = [&](uint32_t op, uint32_t operand) {
    second = 0b1100;
    must(sys(SYS_futex, &first, FUTEX_WAKE_OP_PRIVATE, 1, 1, &second, FUTEX_OP(op, operand, 0, 0)));
    return second.load();
  };
  EXPECT_EQ(apply(FUTEX_OP_SET, 5), 5);
  EXPECT_EQ(apply(FUTEX_OP_ADD, 0xfff), 11) << "the operand is signed";
  EXPECT_EQ(apply(FUTEX_OP_OR, 0b0110), 0b1110);
  EXPECT_EQ(apply(FUTEX_OP_ANDN, 0b0110), 0b1000);
  EXPECT_EQ(apply(FUTEX_OP_XOR, 0b0110), 0b1010);
  EXPECT_EQ(apply(FUTEX_OP_SET | FUTEX_OP_OPARG_SHIFT, 4), 16);
  EXPECT_THAT(sys(SYS_futex, &first, FUTEX_WAKE_OP_PRIVATE, 1, 1, &second, FUTEX_OP(7, 0, 0, 0)),
              FailsWith(ENOSYS));
  EXPECT_THAT(sys(SYS_futex, &first, FUTEX_WAKE_OP_PRIVATE, 1, 1, map_pages(1, PROT_READ), 0),
              FailsWith(EFAULT));
}

TEST(Futex, WakeOpWakesTheSecondWordOnlyIfTheOldValueCompares) {
  Word entry = 0, first = 0, second = 0;
  const Thread a(waiter(entry));
  gather(1, entry, first);
  const Thread b(waiter(entry));
  gather(1, entry, second);
  const int op = FUTEX_OP(FUTEX_OP_ADD, 1, FUTEX_OP_CMP_EQ, 1);
  EXPECT_THAT(sys(SYS_futex, &first, FUTEX_WAKE_OP_PRIVATE, 1, 1, &second, op), Returns(1));
  EXPECT_THAT(sys(SYS_futex, &first, FUTEX_WAKE_OP_PRIVATE, 1, 1, &second, op), Returns(1));
}

TEST(Futex, SharedWordWorksAcrossProcesses) {
  Word& entry = shared<Word>();
  Word& word = shared<Word>();
  const pid_t child = spawn([&] { EXPECT_THAT(wait_on(entry, 0), Returns(0)); });
  gather(1, entry, word, 0);
  EXPECT_THAT(wake(word, 1), Returns(0)) << "a private wake has another key";
  EXPECT_THAT(wake(word, 1, 0), Returns(1));
  EXPECT_THAT(wait_for(child), ExitsWith(0));
}

TEST(Futex, SharedWordIsKeyedByFileAndOffset) {
  const int fd = make_file("file", std::string(2 * kPage, '\0'));
  char* whole = map_pages(2, PROT_READ | PROT_WRITE, MAP_SHARED, fd);
  char* tail = map_pages(1, PROT_READ, MAP_SHARED, open_file("file"), kPage);
  const Thread thread([&] { EXPECT_THAT(sys(SYS_futex, tail, FUTEX_WAIT, 0, 0), Returns(0)); });
  eventually([&] {
    EXPECT_THAT(sys(SYS_futex, whole, FUTEX_WAKE, 1), Returns(0));
    return must(sys(SYS_futex, whole + kPage, FUTEX_WAKE, 1)) == 1;
  });
}

TEST(Futex, PrivateMemoryIsNotSharedWithAChild) {
  Word word = 0;
  const pid_t child = spawn([&] { wait_on(word, 0); });
  settle();
  EXPECT_THAT(wake(word, 1, 0), Returns(0));
  EXPECT_THAT(sys(SYS_wait4, child, nullptr, WNOHANG), Returns(0));
}

TEST(Futex, ContendedMutexLosesNoUpdate) {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  int count = 0;
  const auto work = [&] {
    for (int i = 0; i < 2000; ++i) {
      pthread_mutex_lock(&mutex);
      const int seen = count;
      if (i % 500 == 0) settle();
      count = seen + 1;
      pthread_mutex_unlock(&mutex);
    }
  };
  { const Thread a(work), b(work), c(work); }
  EXPECT_EQ(count, 6000);
}

// A list of one lock.
struct RobustLock {
  robust_list_head head;
  robust_list node;
  Word word;

  void hold(uint32_t value) {
    head = {{&node}, offsetof(RobustLock, word) - offsetof(RobustLock, node), nullptr};
    node.next = &head.list;
    word = value;
    must(sys(SYS_set_robust_list, &head, sizeof head));
  }
};

TEST(RobustList, IsStoredAndReturned) {
  robust_list_head head{{&head.list}};
  EXPECT_THAT(sys(SYS_set_robust_list, &head, sizeof head - 1), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_set_robust_list, &head, sizeof head), Returns(0));
  void* stored = nullptr;
  size_t size = 0;
  EXPECT_THAT(sys(SYS_get_robust_list, 0, &stored, &size), Returns(0));
  EXPECT_EQ(stored, &head);
  EXPECT_EQ(size, sizeof head);
  EXPECT_THAT(sys(SYS_get_robust_list, kNoSuchPid, &stored, &size), FailsWith(ESRCH));
  EXPECT_THAT(sys(SYS_get_robust_list, 0, kBadAddress, &size), FailsWith(EFAULT));
}

TEST(RobustList, DeathMarksOnlyLocksThatTheTaskOwns) {
  auto& lock = shared<RobustLock>();
  in_child([&] { lock.hold(gettid()); });
  EXPECT_EQ(lock.word, FUTEX_OWNER_DIED);
  in_child([&] { lock.hold(getppid()); });
  EXPECT_EQ(lock.word, getpid());
}

TEST(RobustList, KillWakesAWaiter) {
  auto& lock = shared<RobustLock>();
  const pid_t owner = spawn([&] {
    lock.hold(gettid() | FUTEX_WAITERS);
    pause();
  });
  eventually([&] { return lock.word != 0; });
  Word& entry = shared<Word>();
  Thread thread([&] { EXPECT_THAT(wait_on(entry, 0), Returns(0)); });
  gather(1, entry, lock.word, 0);
  kill(owner, SIGKILL);
  thread.join();
  EXPECT_EQ(lock.word, FUTEX_OWNER_DIED | FUTEX_WAITERS);
}

TEST(RobustList, CoversThePendingLock) {
  auto& lock = shared<RobustLock>();
  in_child([&] {
    lock.hold(gettid());
    lock.head.list.next = &lock.head.list;
    lock.head.list_op_pending = &lock.node;
  });
  EXPECT_EQ(lock.word, FUTEX_OWNER_DIED);
}

TEST(RobustList, LoopsAndBadPointersDoNotStopAnExit) {
  auto& lock = shared<RobustLock>();
  for (robust_list* next : {&lock.node, reinterpret_cast<robust_list*>(kBadAddress)}) {
    in_child([&] {
      lock.hold(gettid());
      lock.node.next = next;
    });
    EXPECT_EQ(lock.word, FUTEX_OWNER_DIED);
  }
}

TEST(RobustList, MutexOfAnEndedThreadSaysSo) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_t mutex;
  pthread_mutex_init(&mutex, &attributes);
  Thread([&] { pthread_mutex_lock(&mutex); }).join();
  EXPECT_EQ(pthread_mutex_lock(&mutex), EOWNERDEAD);
}

}  // namespace
}  // namespace cordon::conformance
