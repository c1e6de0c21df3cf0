// Clocks, sleeps, interval timers and POSIX timers.

#include <sys/time.h>

#include "tests/syscalls/harness.h"

namespace cordon::conformance {
namespace {

constexpr clockid_t kNoSuchClock = 99;
constexpr int64_t kBrief = 10 * kMillisecond;
constexpr int64_t kLong = 1000 * kSecond;
constexpr int kRealtime = 40;
constexpr clockid_t kSystemClocks[] = {
    CLOCK_REALTIME,         CLOCK_MONOTONIC, CLOCK_BOOTTIME,     CLOCK_REALTIME_COARSE,
    CLOCK_MONOTONIC_COARSE, CLOCK_TAI,       CLOCK_MONOTONIC_RAW};

// The encoding behind clock_getcpuclockid and pthread_getcpuclockid.
clockid_t process_clock(pid_t pid) { return ~pid * 8 + 2; }
clockid_t thread_clock(pid_t tid) { return ~tid * 8 + 6; }

// Through libc, and so through the vDSO.
int64_t vdso_now(clockid_t clock) {
  timespec time{};
  EXPECT_EQ(clock_gettime(clock, &time), 0);
  return nanoseconds(time);
}

int64_t microseconds(timeval time) { return time.tv_sec * 1'000'000 + time.tv_usec; }

void spin_until_caught(int signal) {
  while (times_caught(signal) == 0) asm volatile("");
}

TEST(SettingTheClock, NeedsACapability) {
  drop_capabilities();
  const timespec time = to_timespec(now(CLOCK_REALTIME));
  const timeval coarse{time.tv_sec, time.tv_nsec / 1000};
  const timespec malformed{0, -1};
  EXPECT_THAT(sys(SYS_clock_settime, CLOCK_REALTIME, &time), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_clock_settime, CLOCK_REALTIME, &malformed), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_clock_settime, CLOCK_MONOTONIC, &time), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_clock_settime, CLOCK_REALTIME, nullptr), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_settimeofday, &coarse, nullptr), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_settimeofday, 1, nullptr), FailsWith(EFAULT));
}

TEST(Clock, VdsoAndSyscallTellOneTime) {
  for (const clockid_t clock : kSystemClocks) {
    int64_t previous = 0;
    for (int i = 0; i < 200; ++i) {
      const int64_t time = i % 2 == 0 ? now(clock) : vdso_now(clock);
      ASSERT_GE(time, previous) << "clock " << clock << ", reading " << i;
      previous = time;
    }
  }
}

TEST(Clock, EveryClockAdvances) {
  for (const clockid_t clock : kSystemClocks) {
    const int64_t start = vdso_now(clock);
    eventually([&] { return vdso_now(clock) > start; });
  }
}

TEST(Clock, ClocksAreInOrder) {
  const int64_t coarse = now(CLOCK_MONOTONIC_COARSE);
  const int64_t monotonic = now(CLOCK_MONOTONIC);
  EXPECT_LE(coarse, monotonic);
  EXPECT_LE(monotonic, now(CLOCK_BOOTTIME));
  in_child([&] { EXPECT_LE(monotonic, vdso_now(CLOCK_MONOTONIC)); });
}

TEST(Clock, Resolution) {
  timespec step{};
  for (const clockid_t clock : kSystemClocks) {
    EXPECT_THAT(sys(SYS_clock_getres, clock, &step), Returns(0));
    EXPECT_GT(nanoseconds(step), 0);
    EXPECT_LE(nanoseconds(step), 10 * kMillisecond);
    timespec through_libc{};
    clock_getres(clock, &through_libc);
    EXPECT_EQ(nanoseconds(through_libc), nanoseconds(step));
  }
  EXPECT_THAT(sys(SYS_clock_getres, CLOCK_THREAD_CPUTIME_ID, nullptr), Returns(0));
}

TEST(Clock, Errors) {
  timespec time{};
  for (const long call : {SYS_clock_gettime, SYS_clock_getres}) {
    EXPECT_THAT(sys(call, kNoSuchClock, &time), FailsWith(EINVAL));
    EXPECT_THAT(sys(call, process_clock(0x7fffff), &time), FailsWith(EINVAL));
    EXPECT_THAT(sys(call, CLOCK_REALTIME, kBadAddress), FailsWith(EFAULT));
  }
  EXPECT_EQ(clock_gettime(kNoSuchClock, &time), -1);
  EXPECT_THAT(sys(SYS_gettimeofday, kBadAddress, nullptr), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_gettimeofday, nullptr, kBadAddress), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_time, kBadAddress), FailsWith(EFAULT));
}

TEST(Clock, GettimeofdayIsTheRealTime) {
  timeval direct{}, through_libc{};
  const int64_t before = now(CLOCK_REALTIME) / 1000;
  EXPECT_THAT(sys(SYS_gettimeofday, &direct, nullptr), Returns(0));
  gettimeofday(&through_libc, nullptr);
  EXPECT_LE(before, microseconds(direct));
  EXPECT_LE(microseconds(direct), microseconds(through_libc));
  EXPECT_LE(microseconds(through_libc), now(CLOCK_REALTIME) / 1000);
  EXPECT_THAT(sys(SYS_gettimeofday, nullptr, nullptr), Returns(0));
}

TEST(Clock, TimeIsTheRealTimeInSeconds) {
  const int64_t before = now(CLOCK_REALTIME_COARSE) / kSecond;
  time_t stored = 0;
  const long returned = sys(SYS_time, &stored);
  EXPECT_EQ(returned, stored);
  for (const time_t seconds : {stored, time(nullptr)}) {
    EXPECT_GE(seconds, before);
    EXPECT_LE(seconds, now(CLOCK_REALTIME) / kSecond);
  }
}

TEST(CpuClock, ProcessSumsItsThreadsEvenAfterTheyEnd) {
  Thread([] { burn_cpu(30 * kMillisecond); }).join();
  const int64_t own = now(CLOCK_THREAD_CPUTIME_ID);
  EXPECT_GE(vdso_now(CLOCK_PROCESS_CPUTIME_ID), own + 30 * kMillisecond);
}

TEST(CpuClock, StandsStillDuringSleepAndRestartsInAChild) {
  const int64_t start = now(CLOCK_THREAD_CPUTIME_ID);
  usleep(100'000);
  EXPECT_LT(now(CLOCK_THREAD_CPUTIME_ID) - start, 100 * kMillisecond);
  burn_cpu(100 * kMillisecond);
  const int64_t parent = now(CLOCK_PROCESS_CPUTIME_ID);
  in_child([&] { EXPECT_LT(now(CLOCK_PROCESS_CPUTIME_ID), parent); });
}

TEST(CpuClock, OfAnotherThreadOrProcess) {
  const Gate finish;
  const auto work = [&] {
    burn_cpu(kBrief);
    finish.wait();
  };
  const pid_t child = spawn(work);
  const Thread thread(work);
  eventually([&] { return now(process_clock(child)) >= kBrief; });
  eventually([&] { return now(thread_clock(thread.tid())) >= kBrief; });
  timespec time{};
  EXPECT_THAT(sys(SYS_clock_gettime, thread_clock(child), &time), FailsWith(EINVAL));
  finish.open();
  finish.open();
}

TEST(Sleep, LastsAtLeastAsLongAsAsked) {
  const timespec brief = to_timespec(kBrief);
  timespec untouched{7, 7};
  int64_t start = now();
  EXPECT_THAT(sys(SYS_nanosleep, &brief, &untouched), Returns(0));
  EXPECT_GE(now() - start, kBrief);
  EXPECT_EQ(untouched.tv_sec, 7);
  for (const clockid_t clock : {CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_BOOTTIME}) {
    start = now(clock);
    EXPECT_THAT(sys(SYS_clock_nanosleep, clock, 0, &brief, nullptr), Returns(0));
    EXPECT_GE(now(clock) - start, kBrief);
  }
}

TEST(Sleep, UntilADeadline) {
  for (const clockid_t clock : {CLOCK_REALTIME, CLOCK_MONOTONIC}) {
    const timespec deadline = to_timespec(now(clock) + kBrief), past{};
    EXPECT_THAT(sys(SYS_clock_nanosleep, clock, TIMER_ABSTIME, &deadline, nullptr), Returns(0));
    EXPECT_GE(vdso_now(clock), nanoseconds(deadline));
    EXPECT_THAT(sys(SYS_clock_nanosleep, clock, TIMER_ABSTIME, &past, nullptr), Returns(0));
  }
}

TEST(Sleep, OnTheProcessCpuClock) {
  std::atomic<bool> done = false;
  const Thread spinner([&] {
    while (!done) asm volatile("");
  });
  const timespec brief = to_timespec(kBrief);
  EXPECT_THAT(sys(SYS_clock_nanosleep, CLOCK_PROCESS_CPUTIME_ID, 0, &brief, nullptr), Returns(0));
  EXPECT_GE(now(CLOCK_PROCESS_CPUTIME_ID), kBrief);
  done = true;
}

TEST(Sleep, InterruptionReportsWhatIsLeft) {
  keep_interrupting();
  const timespec request = to_timespec(kLong), forever{LONG_MAX, kSecond - 1};
  timespec left{};
  EXPECT_THAT(sys(SYS_nanosleep, &request, &left), FailsWith(EINTR));
  EXPECT_NEAR(left.tv_sec, 970, 30);
  left = {};
  EXPECT_THAT(sys(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &request, &left), FailsWith(EINTR));
  EXPECT_NEAR(left.tv_sec, 970, 30);
  left = {};
  EXPECT_THAT(sys(SYS_clock_nanosleep, CLOCK_REALTIME, TIMER_ABSTIME, &forever, &left),
              FailsWith(EINTR));
  EXPECT_EQ(nanoseconds(left), 0);
  EXPECT_THAT(sys(SYS_nanosleep, &forever, nullptr), FailsWith(EINTR));
  EXPECT_THAT(sys(SYS_nanosleep, &request, kBadAddress), FailsWith(EFAULT));
}

TEST(Sleep, Errors) {
  for (const timespec invalid : {timespec{-1, 0}, timespec{0, -1}, timespec{0, kSecond}}) {
    EXPECT_THAT(sys(SYS_nanosleep, &invalid, nullptr), FailsWith(EINVAL));
    EXPECT_THAT(sys(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &invalid, 0), FailsWith(EINVAL));
  }
  const timespec zero{};
  EXPECT_THAT(sys(SYS_nanosleep, nullptr, nullptr), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, kBadAddress, 0), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_clock_nanosleep, kNoSuchClock, 0, &zero, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_clock_nanosleep, CLOCK_MONOTONIC_RAW, 0, &zero, 0), FailsWith(EOPNOTSUPP));
}

TEST(Alarm, SharesTheRealTimerAndReturnsWhatWasLeft) {
  EXPECT_THAT(sys(SYS_alarm, 1000), Returns(0));
  itimerval timer{};
  EXPECT_THAT(sys(SYS_getitimer, ITIMER_REAL, &timer), Returns(0));
  EXPECT_NEAR(timer.it_value.tv_sec, 970, 30);
  EXPECT_NEAR(sys(SYS_alarm, 0), 970, 30);
  EXPECT_THAT(sys(SYS_alarm, 0), Returns(0));
}

TEST(Alarm, Fires) {
  block_signals(bit(SIGALRM));
  const int64_t start = now();
  sys(SYS_alarm, 1);
  EXPECT_EQ(take_signal(SIGALRM).si_code, SI_KERNEL);
  EXPECT_GE(now() - start, kSecond);
}

TEST(Itimer, ReturnsTheOldSetting) {
  for (const int which : {ITIMER_REAL, ITIMER_VIRTUAL, ITIMER_PROF}) {
    const itimerval first{{5, 0}, {1000, 0}}, off{};
    itimerval old{};
    EXPECT_THAT(sys(SYS_setitimer, which, &first, nullptr), Returns(0));
    EXPECT_THAT(sys(SYS_setitimer, which, &off, &old), Returns(0));
    EXPECT_EQ(old.it_interval.tv_sec, 5);
    EXPECT_NEAR(old.it_value.tv_sec, 970, 30);
    EXPECT_THAT(sys(SYS_getitimer, which, &old), Returns(0));
    EXPECT_EQ(microseconds(old.it_value), 0);
  }
}

TEST(Itimer, RealTimerRepeats) {
  block_signals(bit(SIGALRM));
  const int64_t start = now();
  const itimerval timer{{0, 5000}, {0, 5000}};
  must(sys(SYS_setitimer, ITIMER_REAL, &timer, nullptr));
  for (int i = 0; i < 3; ++i) take_signal(SIGALRM);
  EXPECT_GE(now() - start, 15 * kMillisecond);
}

TEST(Itimer, CpuTimersFireOnlyWhileRunning) {
  for (const auto& [which, signal] :
       {std::pair{ITIMER_VIRTUAL, SIGVTALRM}, {ITIMER_PROF, SIGPROF}}) {
    catch_signal(signal);
    const itimerval timer{.it_value = {0, 50'000}};
    must(sys(SYS_setitimer, which, &timer, nullptr));
    EXPECT_THAT(sys(SYS_poll, nullptr, 0, 70), Returns(0));
    spin_until_caught(signal);
  }
}

TEST(Itimer, Errors) {
  itimerval timer{};
  EXPECT_THAT(sys(SYS_getitimer, 3, &timer), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_setitimer, 3, &timer, nullptr), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_getitimer, ITIMER_REAL, kBadAddress), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_setitimer, ITIMER_REAL, kBadAddress, nullptr), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_setitimer, ITIMER_REAL, &timer, kBadAddress), FailsWith(EFAULT));
  timer.it_value.tv_usec = 1'000'000;
  EXPECT_THAT(sys(SYS_setitimer, ITIMER_REAL, &timer, nullptr), FailsWith(EINVAL));
}

sigevent notification(int how, int signal = kRealtime, pid_t tid = 0) {
  sigevent event{.sigev_value = {.sival_int = 55}, .sigev_signo = signal, .sigev_notify = how};
  event._sigev_un._tid = tid;
  return event;
}

int make_timer(clockid_t clock, const sigevent& event, Where where = {}) {
  int id = -1;
  must(sys(SYS_timer_create, clock, &event, &id), where);
  return id;
}

void arm(int id, int64_t first, int64_t interval = 0, int flags = 0, Where where = {}) {
  const itimerspec setting{to_timespec(interval), to_timespec(first)};
  must(sys(SYS_timer_settime, id, flags, &setting, nullptr), where);
}

int64_t time_left(int id) {
  itimerspec setting{};
  must(sys(SYS_timer_gettime, id, &setting));
  return nanoseconds(setting.it_value);
}

TEST(PosixTimer, SendsItsSignalAndValue) {
  block_signals(bit(kRealtime));
  const int id = make_timer(CLOCK_MONOTONIC, notification(SIGEV_SIGNAL));
  const int64_t start = now();
  arm(id, kBrief);
  const siginfo_t info = take_signal(kRealtime);
  EXPECT_GE(now() - start, kBrief);
  EXPECT_EQ(info.si_code, SI_TIMER);
  EXPECT_EQ(info.si_timerid, id);
  EXPECT_EQ(info.si_int, 55);
  EXPECT_EQ(time_left(id), 0);
}

TEST(PosixTimer, DefaultsToAlarmWithItsIdAsValue) {
  block_signals(bit(SIGALRM));
  const int other = make_timer(CLOCK_REALTIME, notification(SIGEV_NONE));
  int id = -1;
  ASSERT_THAT(sys(SYS_timer_create, CLOCK_REALTIME, nullptr, &id), Returns(0));
  EXPECT_NE(id, other);
  arm(id, now(CLOCK_REALTIME) + kBrief, 0, TIMER_ABSTIME);
  EXPECT_EQ(take_signal(SIGALRM).si_int, id);
}

TEST(PosixTimer, CountsOverrunsInsteadOfQueueing) {
  block_signals(bit(kRealtime));
  const int id = make_timer(CLOCK_REALTIME, notification(SIGEV_SIGNAL));
  arm(id, now(CLOCK_REALTIME) - 3 * kLong - kLong / 2, kLong, TIMER_ABSTIME);
  EXPECT_EQ(take_signal(kRealtime).si_overrun, 3);
  EXPECT_THAT(sys(SYS_timer_getoverrun, id), Returns(3));
  EXPECT_EQ(pending_signals(), 0);
  EXPECT_NEAR(time_left(id), 470 * kSecond, 30 * kSecond);
}

TEST(PosixTimer, Repeats) {
  block_signals(bit(kRealtime));
  arm(make_timer(CLOCK_BOOTTIME, notification(SIGEV_SIGNAL)), kMillisecond, kMillisecond);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(take_signal(kRealtime).si_int, 55);
}

TEST(PosixTimer, CanBeSilent) {
  const int id = make_timer(CLOCK_MONOTONIC, notification(SIGEV_NONE));
  arm(id, kBrief);
  eventually([&] { return time_left(id) == 0; });
}

TEST(PosixTimer, CanSignalOneThread) {
  block_signals(bit(kRealtime));
  const Gate checked;
  const Thread thread([&] {
    eventually([] { return pending_signals() == bit(kRealtime); });
    checked.wait();
  });
  const int id =
      make_timer(CLOCK_MONOTONIC, notification(SIGEV_THREAD_ID, kRealtime, thread.tid()));
  arm(id, kMillisecond);
  eventually([&] { return time_left(id) == 0; });
  EXPECT_EQ(pending_signals(), 0);
  checked.open();
}

TEST(PosixTimer, RunsOnCpuClocks) {
  for (const auto& [clock, signal] :
       {std::pair{CLOCK_PROCESS_CPUTIME_ID, SIGUSR1}, {CLOCK_THREAD_CPUTIME_ID, SIGUSR2}}) {
    catch_signal(signal);
    const int64_t start = now(clock);
    arm(make_timer(clock, notification(SIGEV_SIGNAL, signal)), kBrief);
    spin_until_caught(signal);
    EXPECT_GE(now(clock) - start, kBrief);
  }
}

TEST(PosixTimer, IsDisarmedDeletedAndNotInherited) {
  const int id = make_timer(CLOCK_MONOTONIC, notification(SIGEV_SIGNAL));
  arm(id, kLong, 5 * kSecond);
  in_child([&] { EXPECT_THAT(sys(SYS_timer_getoverrun, id), FailsWith(EINVAL)); });
  itimerspec off{}, old{};
  EXPECT_THAT(sys(SYS_timer_settime, id, 0, &off, &old), Returns(0));
  EXPECT_NEAR(old.it_value.tv_sec, 970, 30);
  EXPECT_EQ(old.it_interval.tv_sec, 5);
  EXPECT_EQ(time_left(id), 0);
  EXPECT_THAT(sys(SYS_timer_delete, id), Returns(0));
  EXPECT_THAT(sys(SYS_timer_delete, id), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_timer_gettime, id, &old), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_timer_settime, id, 0, &off, nullptr), FailsWith(EINVAL));
}

TEST(PosixTimer, Errors) {
  int id = -1;
  for (const sigevent& event :
       {notification(99), notification(SIGEV_SIGNAL, 0), notification(SIGEV_SIGNAL, 65),
        notification(SIGEV_THREAD_ID, kRealtime, spawn_idle())}) {
    EXPECT_THAT(sys(SYS_timer_create, CLOCK_MONOTONIC, &event, &id), FailsWith(EINVAL));
  }
  EXPECT_THAT(sys(SYS_timer_create, kNoSuchClock, nullptr, &id), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_timer_create, CLOCK_MONOTONIC, kBadAddress, &id), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_timer_create, CLOCK_MONOTONIC, nullptr, kBadAddress), FailsWith(EFAULT));
  id = make_timer(CLOCK_MONOTONIC, notification(SIGEV_NONE));
  const itimerspec invalid{.it_value = {0, kSecond}};
  EXPECT_THAT(sys(SYS_timer_settime, id, 0, &invalid, nullptr), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_timer_settime, id, 0, nullptr, nullptr), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_timer_settime, id, 0, kBadAddress, nullptr), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_timer_gettime, id, kBadAddress), FailsWith(EFAULT));
}

}  // namespace
}  // namespace cordon::conformance
