// Limits, accounting, scheduling, and what a process can learn of the system.

#include <sched.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <sys/times.h>
#include <sys/utsname.h>

#include "tests/syscalls/harness.h"

namespace cordon::conformance {
namespace {

rlimit limit_of(int resource, pid_t pid = 0) {
  rlimit limit{};
  must(sys(SYS_prlimit64, pid, resource, nullptr, &limit));
  return limit;
}

long set_limit(int resource, rlim_t soft, rlim_t hard) {
  const rlimit limit{soft, hard};
  return sys(SYS_setrlimit, resource, &limit);
}

int64_t cpu_time(int who) {
  rusage usage{};
  must(sys(SYS_getrusage, who, &usage));
  return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * kSecond +
         (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000;
}

cpu_set_t affinity() {
  cpu_set_t set{};
  must(sys(SYS_sched_getaffinity, 0, sizeof set, &set));
  return set;
}

TEST(Rlimit, BothGettersAgreeOnEveryResource) {
  for (int resource = 0; resource < RLIM_NLIMITS; ++resource) {
    rlimit limit{};
    EXPECT_THAT(sys(SYS_getrlimit, resource, &limit), Returns(0));
    EXPECT_LE(limit.rlim_cur, limit.rlim_max);
    EXPECT_EQ(limit.rlim_cur, limit_of(resource).rlim_cur);
  }
}

TEST(Rlimit, Errors) {
  rlimit limit{};
  EXPECT_THAT(sys(SYS_getrlimit, RLIM_NLIMITS, &limit), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_getrlimit, RLIMIT_NOFILE, kBadAddress), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_setrlimit, RLIMIT_NOFILE, kBadAddress), FailsWith(EFAULT));
  EXPECT_THAT(set_limit(RLIM_NLIMITS, 0, 0), FailsWith(EINVAL));
  EXPECT_THAT(set_limit(RLIMIT_NOFILE, 20, 10), FailsWith(EINVAL));
  EXPECT_THAT(set_limit(RLIMIT_NOFILE, 20, RLIM_INFINITY), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_prlimit64, kNoSuchPid, RLIMIT_NOFILE, nullptr, &limit), FailsWith(ESRCH));
  EXPECT_THAT(sys(SYS_prlimit64, 0, RLIMIT_NOFILE, kBadAddress, nullptr), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_prlimit64, 0, RLIMIT_NOFILE, nullptr, kBadAddress), FailsWith(EFAULT));
}

TEST(Rlimit, HardLimitOnlyGoesDown) {
  drop_capabilities();
  EXPECT_THAT(set_limit(RLIMIT_NOFILE, 50, 100), Returns(0));
  EXPECT_THAT(set_limit(RLIMIT_NOFILE, 100, 100), Returns(0));
  EXPECT_THAT(set_limit(RLIMIT_NOFILE, 100, 101), FailsWith(EPERM));
  in_child([] { EXPECT_EQ(limit_of(RLIMIT_NOFILE).rlim_max, 100); });
}

TEST(Rlimit, PrlimitSwapsTheLimitOfAnotherProcess) {
  const pid_t child = spawn_idle();
  const rlimit wanted{30, 40};
  rlimit old{};
  EXPECT_THAT(sys(SYS_prlimit64, child, RLIMIT_NOFILE, &wanted, &old), Returns(0));
  EXPECT_EQ(old.rlim_cur, limit_of(RLIMIT_NOFILE).rlim_cur);
  EXPECT_EQ(limit_of(RLIMIT_NOFILE, child).rlim_cur, 30);
}

TEST(Rlimit, NofileBoundsDescriptorNumbers) {
  const int fd = make_file("file");
  must(set_limit(RLIMIT_NOFILE, fd + 2, fd + 2));
  int fds[2];
  EXPECT_THAT(sys(SYS_pipe, fds), FailsWith(EMFILE));
  EXPECT_THAT(sys(SYS_dup, fd), Returns(fd + 1));
  EXPECT_THAT(sys(SYS_dup, fd), FailsWith(EMFILE));
  EXPECT_THAT(sys(SYS_open, "new", O_CREAT, 0644), FailsWith(EMFILE));
  EXPECT_FALSE(exists("new"));
  EXPECT_THAT(sys(SYS_dup2, fd, fd + 2), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_fcntl, fd, F_DUPFD, fd + 2), FailsWith(EINVAL));
}

TEST(Rlimit, FsizeCutsAWriteShortAndThenSignals) {
  const int fd = make_file("file");
  catch_signal(SIGXFSZ);
  must(set_limit(RLIMIT_FSIZE, 4, 4));
  EXPECT_THAT(sys(SYS_write, fd, "abcdef", 6), Returns(4));
  EXPECT_EQ(times_caught(SIGXFSZ), 0);
  EXPECT_THAT(sys(SYS_write, fd, "ef", 2), FailsWith(EFBIG));
  EXPECT_THAT(sys(SYS_ftruncate, fd, 5), FailsWith(EFBIG));
  EXPECT_EQ(times_caught(SIGXFSZ), 2);
}

TEST(Rlimit, AddressSpaceBoundsMappings) {
  must(set_limit(RLIMIT_AS, 1 << 30, 1 << 30));
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS;
  EXPECT_THAT(sys(SYS_mmap, 0, 1 << 30, PROT_NONE, flags, -1, 0), FailsWith(ENOMEM));
  EXPECT_THAT(sys(SYS_mmap, 0, 1 << 20, PROT_NONE, flags, -1, 0), Succeeds());
}

TEST(Rlimit, NprocBoundsForkForOrdinaryUsers) {
  if (getuid() == 0) become(kAlice);
  must(set_limit(RLIMIT_NPROC, 1, 1));
  const long result = sys(SYS_fork);
  if (result == 0) _exit(0);
  EXPECT_THAT(result, FailsWith(EAGAIN));
}

TEST(Rlimit, CpuLimitSignalsASpinningProcess) {
  const auto spin = [] {
    must(set_limit(RLIMIT_CPU, 1, 5));
    for (;;) asm volatile("");
  };
  EXPECT_THAT(status_of(spin), DiesOf(SIGXCPU));
}

TEST(Getrusage, SeparatesThreadProcessAndReapedChildren) {
  constexpr int64_t kWork = 40 * kMillisecond;
  Thread([] { burn_cpu(kWork); }).join();
  const int64_t own = cpu_time(RUSAGE_THREAD);
  EXPECT_GE(cpu_time(RUSAGE_SELF) - own, kWork / 2);

  const pid_t child = spawn([] { in_child([] { burn_cpu(kWork); }); });
  must(sys(SYS_waitid, P_PID, child, nullptr, WEXITED | WNOWAIT));
  EXPECT_EQ(cpu_time(RUSAGE_CHILDREN), 0);
  wait_for(child);
  EXPECT_GE(cpu_time(RUSAGE_CHILDREN), kWork / 2);
}

TEST(Getrusage, ReportsPeakMemoryInKilobytes) {
  memset(map_pages(4096), 1, 4096 * kPage);
  rusage usage{};
  ASSERT_THAT(sys(SYS_getrusage, RUSAGE_SELF, &usage), Returns(0));
  EXPECT_GT(usage.ru_maxrss, 8 << 10);
  EXPECT_LT(usage.ru_maxrss, 4 << 20);
}

TEST(Getrusage, Errors) {
  rusage usage{};
  EXPECT_THAT(sys(SYS_getrusage, 2, &usage), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_getrusage, RUSAGE_SELF, kBadAddress), FailsWith(EFAULT));
}

TEST(Times, CountsInHundredthsOfASecond) {
  const long start = must(sys(SYS_times, nullptr));
  burn_cpu(40 * kMillisecond);
  in_child([] { burn_cpu(40 * kMillisecond); });
  tms times{};
  EXPECT_GE(sys(SYS_times, &times) - start, 4);
  EXPECT_GE(times.tms_utime + times.tms_stime, 2);
  EXPECT_LE(times.tms_utime + times.tms_stime,
            now(CLOCK_PROCESS_CPUTIME_ID) / (10 * kMillisecond) + 2);
  EXPECT_GE(times.tms_cutime + times.tms_cstime, 2);
  EXPECT_THAT(sys(SYS_times, kBadAddress), FailsWith(EFAULT));
}

// The raw call returns 20 minus the nice value.
TEST(Priority, IsClampedAndInherited) {
  EXPECT_THAT(sys(SYS_setpriority, PRIO_PROCESS, 0, 100), Returns(0));
  EXPECT_THAT(sys(SYS_getpriority, PRIO_PROCESS, 0), Returns(1));
  const pid_t child = spawn_idle();
  EXPECT_THAT(sys(SYS_getpriority, PRIO_PROCESS, child), Returns(1));
  EXPECT_THAT(sys(SYS_getpriority, PRIO_PGRP, 0), Returns(1));
}

TEST(Priority, Errors) {
  EXPECT_THAT(sys(SYS_getpriority, 3, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_setpriority, 3, 0, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_getpriority, PRIO_PROCESS, kNoSuchPid), FailsWith(ESRCH));
  EXPECT_THAT(sys(SYS_setpriority, PRIO_PROCESS, kNoSuchPid, 0), FailsWith(ESRCH));
  drop_capabilities();
  must(set_limit(RLIMIT_NICE, 0, 0));
  EXPECT_THAT(sys(SYS_setpriority, PRIO_PROCESS, 0, -20), FailsWith(EACCES));
}

TEST(Sched, Yield) { EXPECT_THAT(sys(SYS_sched_yield), Returns(0)); }

TEST(Sched, GetaffinityReturnsTheSizeOfTheMask) {
  cpu_set_t set{};
  const long size = must(sys(SYS_sched_getaffinity, getpid(), sizeof set, &set));
  EXPECT_GT(size, 0);
  EXPECT_EQ(size % 8, 0);
  EXPECT_GT(CPU_COUNT(&set), 0);
  EXPECT_THAT(sys(SYS_sched_getaffinity, 0, 0, &set), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_sched_getaffinity, 0, sizeof set - 1, &set), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_sched_getaffinity, 0, sizeof set, kBadAddress), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_sched_getaffinity, kNoSuchPid, sizeof set, &set), FailsWith(ESRCH));
}

TEST(Sched, AffinityDecidesTheCpuAndIsInherited) {
  const cpu_set_t allowed = affinity();
  int last = CPU_SETSIZE - 1;
  while (last > 0 && !CPU_ISSET(last, &allowed)) --last;
  cpu_set_t only{};
  EXPECT_THAT(sys(SYS_sched_setaffinity, 0, sizeof only, &only), FailsWith(EINVAL));
  CPU_SET(last, &only);
  EXPECT_THAT(sys(SYS_sched_setaffinity, 0, sizeof only, kBadAddress), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_sched_setaffinity, kNoSuchPid, sizeof only, &only), FailsWith(ESRCH));
  EXPECT_THAT(sys(SYS_sched_setaffinity, 0, sizeof only, &only), Returns(0));
  in_child([&] {
    const cpu_set_t inherited = affinity();
    EXPECT_TRUE(CPU_EQUAL(&inherited, &only));
    int cpu = -1;
    EXPECT_THAT(sys(SYS_getcpu, &cpu, nullptr, nullptr), Returns(0));
    EXPECT_EQ(cpu, last);
  });
}

TEST(Sched, Getcpu) {
  const cpu_set_t allowed = affinity();
  int node = -1;
  EXPECT_THAT(sys(SYS_getcpu, nullptr, &node, nullptr), Returns(0));
  EXPECT_GE(node, 0);
  const int cpu = sched_getcpu();
  EXPECT_TRUE(CPU_ISSET(cpu, &allowed));
  EXPECT_THAT(sys(SYS_getcpu, kBadAddress, nullptr, nullptr), FailsWith(EFAULT));
}

TEST(Sched, PolicyIsStoredAndInherited) {
  sched_param param{};
  EXPECT_THAT(sys(SYS_sched_setscheduler, 0, SCHED_BATCH, &param), Returns(0));
  EXPECT_THAT(sys(SYS_sched_getscheduler, spawn_idle()), Returns(SCHED_BATCH));
  EXPECT_THAT(sys(SYS_sched_setscheduler, 0, SCHED_OTHER, &param), Returns(0));
  EXPECT_THAT(sys(SYS_sched_getscheduler, 0), Returns(SCHED_OTHER));
  EXPECT_THAT(sys(SYS_sched_setparam, 0, &param), Returns(0));
  param.sched_priority = 5;
  EXPECT_THAT(sys(SYS_sched_getparam, 0, &param), Returns(0));
  EXPECT_EQ(param.sched_priority, 0);
}

TEST(Sched, PolicyErrors) {
  sched_param zero{0}, one{1};
  EXPECT_THAT(sys(SYS_sched_getscheduler, -1), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_sched_getscheduler, kNoSuchPid), FailsWith(ESRCH));
  EXPECT_THAT(sys(SYS_sched_setscheduler, 0, 99, &zero), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_sched_setscheduler, 0, SCHED_OTHER, &one), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_sched_setscheduler, 0, SCHED_FIFO, &zero), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_sched_setscheduler, 0, SCHED_OTHER, kBadAddress), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_sched_setparam, 0, &one), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_sched_setparam, 0, nullptr), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_sched_setparam, 0, kBadAddress), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_sched_getparam, 0, nullptr), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_sched_getparam, 0, kBadAddress), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_sched_getparam, kNoSuchPid, &zero), FailsWith(ESRCH));
  drop_capabilities();
  must(set_limit(RLIMIT_RTPRIO, 0, 0));
  EXPECT_THAT(sys(SYS_sched_setscheduler, 0, SCHED_FIFO, &one), FailsWith(EPERM));
}

TEST(Sched, PriorityRanges) {
  for (const int policy : {SCHED_OTHER, SCHED_BATCH, SCHED_IDLE, SCHED_FIFO, SCHED_RR}) {
    const bool realtime = policy == SCHED_FIFO || policy == SCHED_RR;
    EXPECT_THAT(sys(SYS_sched_get_priority_min, policy), Returns(realtime ? 1 : 0));
    EXPECT_THAT(sys(SYS_sched_get_priority_max, policy), Returns(realtime ? 99 : 0));
  }
  EXPECT_THAT(sys(SYS_sched_get_priority_min, 99), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_sched_get_priority_max, 99), FailsWith(EINVAL));
}

TEST(Sched, RoundRobinInterval) {
  timespec slice{-1, -1};
  EXPECT_THAT(sys(SYS_sched_rr_get_interval, 0, &slice), Returns(0));
  EXPECT_GE(nanoseconds(slice), 0);
  EXPECT_THAT(sys(SYS_sched_rr_get_interval, -1, &slice), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_sched_rr_get_interval, kNoSuchPid, &slice), FailsWith(ESRCH));
  EXPECT_THAT(sys(SYS_sched_rr_get_interval, 0, kBadAddress), FailsWith(EFAULT));
}

TEST(Uname, DescribesLinux) {
  utsname name{};
  ASSERT_THAT(sys(SYS_uname, &name), Returns(0));
  EXPECT_STREQ(name.sysname, "Linux");
  EXPECT_STREQ(name.machine, "x86_64");
  EXPECT_GE(std::stoi(name.release), 5);
  EXPECT_THAT(sys(SYS_uname, kBadAddress), FailsWith(EFAULT));
}

// No call here has a name to read, so none can change the host's.
TEST(Uname, SettersCheckPrivilegeFirst) {
  drop_capabilities();
  for (const long call : {SYS_sethostname, SYS_setdomainname}) {
    EXPECT_THAT(sys(call, kBadAddress, 4), FailsWith(EPERM));
  }
}

TEST(Uname, SettersCheckTheirArguments) {
  need_capability(CAP_SYS_ADMIN);
  for (const long call : {SYS_sethostname, SYS_setdomainname}) {
    EXPECT_THAT(sys(call, kBadAddress, 65), FailsWith(EINVAL));
    EXPECT_THAT(sys(call, kBadAddress, -1), FailsWith(EINVAL));
    EXPECT_THAT(sys(call, kBadAddress, 4), FailsWith(EFAULT));
  }
}

TEST(Sysinfo, IsPlausible) {
  struct sysinfo info {};
  ASSERT_THAT(sys(SYS_sysinfo, &info), Returns(0));
  EXPECT_EQ(info.mem_unit, 1);
  EXPECT_GT(info.totalram, 1 << 20);
  EXPECT_LE(info.freeram, info.totalram);
  EXPECT_GT(info.procs, 0);
  EXPECT_LE(info.uptime, now(CLOCK_BOOTTIME) / kSecond + 1);
  EXPECT_THAT(sys(SYS_sysinfo, kBadAddress), FailsWith(EFAULT));
}

TEST(Getrandom, FillsTheBufferDifferentlyEachTime) {
  std::string previous(256, '\0');
  for (const int flags : {0, GRND_NONBLOCK, GRND_RANDOM, GRND_INSECURE}) {
    std::string bytes = previous;
    EXPECT_THAT(sys(SYS_getrandom, bytes.data(), 256, flags), Returns(256));
    EXPECT_NE(bytes.substr(240), previous.substr(240));
    previous = bytes;
  }
  EXPECT_THAT(sys(SYS_getrandom, map_pages(256), 256 * kPage, 0), Returns(256 * kPage));
}

TEST(Getrandom, Errors) {
  char byte = 0;
  EXPECT_THAT(sys(SYS_getrandom, nullptr, 0, 0), Returns(0));
  EXPECT_THAT(sys(SYS_getrandom, kBadAddress, 1, 0), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_getrandom, &byte, 1, 0x100), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_getrandom, &byte, 1, GRND_RANDOM | GRND_INSECURE), FailsWith(EINVAL));
}

TEST(Rlimit, AHighStackLimitLeavesTheAddressSpaceLimitAlone) {
  rlimit stack = limit_of(RLIMIT_STACK);
  stack.rlim_cur = stack.rlim_max;
  must(sys(SYS_setrlimit, RLIMIT_STACK, &stack));
  const rlimit total{1 << 30, 1 << 30};
  must(sys(SYS_setrlimit, RLIMIT_AS, &total));
  EXPECT_GT(sys(SYS_mmap, nullptr, 1 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 0);
}

}  // namespace
}  // namespace cordon::conformance
