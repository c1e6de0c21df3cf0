// Descriptors that count things: eventfd, timerfd and signalfd.

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>

#include "tests/syscalls/harness.h"

namespace cordon::conformance {
namespace {

constexpr int64_t kBrief = 10 * kMillisecond;
constexpr int64_t kLong = 1000 * kSecond;

// The count, or the error.
long take_count(int fd) {
  uint64_t count = 0;
  const long result = sys(SYS_read, fd, &count, sizeof count);
  return result == sizeof count ? count : result;
}

long add_count(int fd, uint64_t count) { return sys(SYS_write, fd, &count, sizeof count); }

TEST(Eventfd, SumsUntilRead) {
  const int fd = must(sys(SYS_eventfd, 3));
  EXPECT_THAT(add_count(fd, 4), Returns(8));
  EXPECT_EQ(readiness(fd), POLLIN | POLLOUT);
  EXPECT_THAT(take_count(fd), Returns(7));
  EXPECT_EQ(readiness(fd), POLLOUT);
}

TEST(Eventfd, SemaphoreGivesOneAtATime) {
  const int fd = must(sys(SYS_eventfd2, 2, EFD_SEMAPHORE | EFD_NONBLOCK | EFD_CLOEXEC));
  EXPECT_TRUE(closes_on_exec(fd));
  EXPECT_THAT(take_count(fd), Returns(1));
  EXPECT_THAT(take_count(fd), Returns(1));
  EXPECT_THAT(take_count(fd), FailsWith(EAGAIN));
}

TEST(Eventfd, ReadWaitsForAnotherProcess) {
  const int fd = must(sys(SYS_eventfd, 0));
  spawn([&] {
    settle();
    add_count(fd, 5);
  });
  EXPECT_THAT(take_count(fd), Returns(5));
}

TEST(Eventfd, WriteWaitsRatherThanOverflow) {
  const int fd = must(sys(SYS_eventfd2, 0, EFD_NONBLOCK));
  must(add_count(fd, UINT64_MAX - 1));
  EXPECT_EQ(readiness(fd), POLLIN);
  EXPECT_THAT(add_count(fd, 1), FailsWith(EAGAIN));
  set_nonblocking(fd, false);
  const Thread writer([&] { EXPECT_THAT(add_count(fd, 1), Returns(8)); });
  settle();
  take_count(fd);
  EXPECT_THAT(take_count(fd), Returns(1));
}

// Event loops wake themselves this way and never read the count.
TEST(Eventfd, EveryWriteIsAnEdge) {
  const int fd = must(sys(SYS_eventfd, 0)), epoll = must(sys(SYS_epoll_create1, 0));
  epoll_event event{EPOLLIN | EPOLLET};
  must(sys(SYS_epoll_ctl, epoll, EPOLL_CTL_ADD, fd, &event));
  for (int i = 0; i < 3; ++i) {
    must(add_count(fd, 1));
    EXPECT_THAT(sys(SYS_epoll_wait, epoll, &event, 1, 0), Returns(1));
    EXPECT_THAT(sys(SYS_epoll_wait, epoll, &event, 1, 0), Returns(0));
  }
}

TEST(Eventfd, Errors) {
  const int fd = must(sys(SYS_eventfd, 1));
  char buffer[16] = {};
  EXPECT_THAT(sys(SYS_eventfd2, 0, 2), FailsWith(EINVAL));
  EXPECT_THAT(add_count(fd, UINT64_MAX), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_read, fd, buffer, 7), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_write, fd, buffer, 7), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_write, fd, kBadAddress, 8), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_pread64, fd, buffer, 8, 0), FailsWith(ESPIPE));
  EXPECT_THAT(sys(SYS_read, fd, buffer, 16), Returns(8));
  must(add_count(fd, 1));
  EXPECT_THAT(sys(SYS_read, fd, kBadAddress, 8), FailsWith(EFAULT));
}

int make_timer(clockid_t clock, int flags = 0) {
  return must(sys(SYS_timerfd_create, clock, flags));
}

void arm(int fd, int64_t first, int64_t interval = 0, int flags = 0, Where where = {}) {
  const itimerspec setting{to_timespec(interval), to_timespec(first)};
  must(sys(SYS_timerfd_settime, fd, flags, &setting, nullptr), where);
}

TEST(Timerfd, FiresOnceOnEachClock) {
  for (const clockid_t clock : {CLOCK_MONOTONIC, CLOCK_REALTIME, CLOCK_BOOTTIME}) {
    const int fd = make_timer(clock);
    EXPECT_EQ(readiness(fd), 0);
    const int64_t start = now(clock);
    arm(fd, kBrief);
    EXPECT_THAT(take_count(fd), Returns(1));
    EXPECT_GE(now(clock) - start, kBrief);
    EXPECT_EQ(readiness(fd), 0);
  }
}

TEST(Timerfd, CountsMissedPeriods) {
  const int fd = make_timer(CLOCK_REALTIME);
  arm(fd, now(CLOCK_REALTIME) - 3 * kLong - kLong / 2, kLong, TFD_TIMER_ABSTIME);
  EXPECT_THAT(take_count(fd), Returns(4));
  itimerspec setting{};
  EXPECT_THAT(sys(SYS_timerfd_gettime, fd, &setting), Returns(0));
  EXPECT_NEAR(setting.it_value.tv_sec, 470, 30);
  EXPECT_EQ(nanoseconds(setting.it_interval), kLong);
}

TEST(Timerfd, Repeats) {
  const int fd = make_timer(CLOCK_MONOTONIC);
  const int64_t start = now();
  arm(fd, kMillisecond, kMillisecond);
  long total = 0;
  for (int i = 0; i < 3; ++i) total += must(take_count(fd));
  EXPECT_GE(total, 3);
  EXPECT_LE(total, (now() - start) / kMillisecond);
}

TEST(Timerfd, SettingItForgetsExpirations) {
  const int fd = make_timer(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
  EXPECT_TRUE(closes_on_exec(fd));
  arm(fd, 1);
  await_events(fd);
  arm(fd, kLong);
  EXPECT_THAT(take_count(fd), FailsWith(EAGAIN));
  itimerspec off{}, old{};
  EXPECT_THAT(sys(SYS_timerfd_settime, fd, 0, &off, &old), Returns(0));
  EXPECT_NEAR(old.it_value.tv_sec, 970, 30);
  must(sys(SYS_timerfd_gettime, fd, &old));
  EXPECT_EQ(nanoseconds(old.it_value), 0);
}

TEST(Timerfd, Errors) {
  const int fd = make_timer(CLOCK_MONOTONIC), pipe = make_pipe().reader;
  itimerspec valid{}, invalid{.it_interval = {0, kSecond}};
  EXPECT_THAT(sys(SYS_timerfd_create, CLOCK_PROCESS_CPUTIME_ID, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_timerfd_create, CLOCK_MONOTONIC, 1), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_timerfd_settime, fd, 4, &valid, nullptr), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_timerfd_settime, fd, 0, &invalid, nullptr), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_timerfd_settime, pipe, 0, &valid, nullptr), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_timerfd_settime, fd, 0, kBadAddress, nullptr), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_timerfd_gettime, fd, kBadAddress), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_timerfd_gettime, kBadFd, &valid), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_read, fd, &valid, 7), FailsWith(EINVAL));
  EXPECT_THAT(add_count(fd, 1), FailsWith(EINVAL));
}

int watch_signals(uint64_t set, int flags = 0) {
  block_signals(set);
  return must(sys(SYS_signalfd4, -1, &set, 8, flags));
}

signalfd_siginfo next_signal(int fd) {
  signalfd_siginfo info{};
  must(sys(SYS_read, fd, &info, sizeof info));
  return info;
}

TEST(Signalfd, DequeuesAsManyAsFit) {
  const int fd = watch_signals(bit(SIGUSR1) | bit(SIGUSR2), SFD_NONBLOCK | SFD_CLOEXEC);
  EXPECT_TRUE(closes_on_exec(fd));
  EXPECT_THAT(sys(SYS_kill, getpid(), SIGUSR1), Returns(0));
  sigqueue(getpid(), SIGUSR2, {.sival_int = 9});
  EXPECT_EQ(readiness(fd), POLLIN);
  signalfd_siginfo infos[3] = {};
  ASSERT_THAT(sys(SYS_read, fd, infos, sizeof infos), Returns(2 * sizeof *infos));
  EXPECT_EQ(infos[0].ssi_signo, SIGUSR1);
  EXPECT_EQ(infos[0].ssi_pid, getpid());
  EXPECT_EQ(infos[1].ssi_code, SI_QUEUE);
  EXPECT_EQ(infos[1].ssi_int, 9);
  EXPECT_EQ(pending_signals(), 0);
  EXPECT_THAT(sys(SYS_read, fd, infos, sizeof infos), FailsWith(EAGAIN));
}

TEST(Signalfd, WakesReadAndPollForAChild) {
  const int fd = watch_signals(bit(SIGCHLD));
  const auto exit_soon = [] {
    settle();
    _exit(3);
  };
  const pid_t child = spawn(exit_soon);
  const signalfd_siginfo info = next_signal(fd);
  EXPECT_EQ(info.ssi_pid, child);
  EXPECT_EQ(info.ssi_code, CLD_EXITED);
  EXPECT_EQ(info.ssi_status, 3);
  spawn(exit_soon);
  await_events(fd);
}

TEST(Signalfd, MaskCanBeReplaced) {
  const int fd = watch_signals(bit(SIGUSR1));
  const uint64_t other = bit(SIGUSR2);
  block_signals(other);
  raise(SIGUSR2);
  EXPECT_EQ(readiness(fd), 0);
  EXPECT_THAT(sys(SYS_signalfd, fd, &other, 8), Returns(fd));
  EXPECT_EQ(next_signal(fd).ssi_signo, SIGUSR2);
}

TEST(Signalfd, ShowsTheSignalsOfWhoeverReads) {
  const int fd = watch_signals(bit(SIGUSR1) | bit(SIGUSR2));
  raise(SIGUSR1);
  Thread([&] { EXPECT_EQ(readiness(fd), 0); }).join();
  in_child([&] {
    raise(SIGUSR2);
    EXPECT_EQ(next_signal(fd).ssi_signo, SIGUSR2);
  });
  EXPECT_EQ(next_signal(fd).ssi_signo, SIGUSR1);
}

TEST(Signalfd, Errors) {
  uint64_t set = bit(SIGUSR1);
  const int fd = watch_signals(set);
  EXPECT_THAT(sys(SYS_signalfd, -1, &set, 4), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_signalfd4, -1, &set, 8, 1), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_signalfd4, -1, kBadAddress, 8, 0), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_signalfd, make_pipe().reader, &set, 8), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_signalfd, kBadFd, &set, 8), FailsWith(EBADF));
  EXPECT_THAT(take_count(fd), FailsWith(EINVAL));
  raise(SIGUSR1);
  EXPECT_THAT(sys(SYS_read, fd, kBadAddress, sizeof(signalfd_siginfo)), FailsWith(EFAULT));
}

}  // namespace
}  // namespace cordon::conformance
