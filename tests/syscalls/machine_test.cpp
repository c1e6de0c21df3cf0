// Lesser calls about the machine, its memory and its scheduling.

#include <sched.h>
#include <sys/personality.h>
#include <sys/timex.h>
#include <sys/utsname.h>

#include <linux/mempolicy.h>

#include "tests/syscalls/harness.h"
#include "tests/syscalls/newer_calls.h"

namespace cordon::conformance {
namespace {

TEST(Mseal, KeepsAMappingAsItIs) {
  need_call(SYS_mseal);
  char* memory = map_pages(2);
  ASSERT_THAT(sys(SYS_mseal, memory + kPage, kPage, 0), Returns(0));
  EXPECT_THAT(sys(SYS_munmap, memory, 2 * kPage), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_mprotect, memory + kPage, kPage, PROT_READ), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_mremap, memory + kPage, kPage, 2 * kPage, MREMAP_MAYMOVE), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_mmap, memory + kPage, kPage, PROT_READ,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
              FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_pkey_mprotect, memory, kPage, PROT_READ, -1), Returns(0));
  EXPECT_EQ(fault_writing(memory).si_signo, SIGSEGV);
}

TEST(RemapFilePages, ShowsAnotherPartOfTheFile) {
  const int fd = make_file("file", std::string(kPage, 'a') + std::string(kPage, 'b'));
  char* memory = map_pages(2, PROT_READ, MAP_SHARED, fd);
  EXPECT_THAT(sys(SYS_remap_file_pages, memory, kPage, 0, 1, 0), Returns(0));
  EXPECT_EQ(memory[0], 'b');
  EXPECT_THAT(sys(SYS_remap_file_pages, map_pages(1), kPage, 0, 0, 0), FailsWith(EINVAL));
}

TEST(Smaps, GivesEachMappingsResidentSize) {
  char* memory = map_pages(5, PROT_NONE) + kPage;
  must(sys(SYS_mprotect, memory, 3 * kPage, PROT_READ | PROT_WRITE));
  must(sys(SYS_mlock, memory, 3 * kPage));
  char start[32];
  snprintf(start, sizeof start, "\n%lx-", reinterpret_cast<uintptr_t>(memory));
  const std::string all = read_file("/proc/self/smaps");
  const std::string own = all.substr(all.find(start));
  for (const char* label : {"\nSize:", "\nRss:", "\nLocked:"})
    EXPECT_EQ(std::stoi(own.substr(own.find(label) + strlen(label))), 12) << label;
}

TEST(MemoryPolicy, IsKeptAndChecked) {
  need_call(SYS_get_mempolicy);
  uint64_t nodes[16] = {};
  int policy = -1;
  must(sys(SYS_get_mempolicy, nullptr, nodes, 1025, nullptr, MPOL_F_MEMS_ALLOWED));
  ASSERT_THAT(sys(SYS_set_mempolicy, MPOL_INTERLEAVE, nodes, 1025), Returns(0));
  EXPECT_THAT(sys(SYS_get_mempolicy, &policy, nullptr, 0, nullptr, 0), Returns(0));
  EXPECT_EQ(policy, MPOL_INTERLEAVE);
  EXPECT_THAT(sys(SYS_set_mempolicy, MPOL_BIND, nullptr, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_mbind, map_pages(1), kPage, MPOL_BIND, nodes, 1025, 0), Returns(0));
  EXPECT_THAT(sys(SYS_mbind, kBadAddress, kPage, MPOL_BIND, nodes, 1025, 0), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_migrate_pages, kNoSuchPid, 1025, nodes, nodes), FailsWith(ESRCH));
}

TEST(SchedulingAttributes, AreThoseOfTheOlderCalls) {
  struct {
    uint32_t size = 48;
    uint32_t policy = SCHED_BATCH;
    uint64_t flags = 1;  // Reset on fork.
    int32_t nice = 19;
    uint32_t rest[7] = {};
  } wanted, found{.policy = 0, .nice = 0};
  ASSERT_THAT(sys(SYS_sched_setattr, 0, &wanted, 0), Returns(0));
  EXPECT_THAT(sys(SYS_sched_getscheduler, 0), Returns(SCHED_BATCH | SCHED_RESET_ON_FORK));
  in_child([] { EXPECT_THAT(sys(SYS_sched_getscheduler, 0), Returns(SCHED_BATCH)); });
  ASSERT_THAT(sys(SYS_sched_getattr, 0, &found, sizeof found, 0), Returns(0));
  EXPECT_EQ(found.policy, SCHED_BATCH);
  EXPECT_EQ(found.nice, 19);
  EXPECT_THAT(sys(SYS_sched_getattr, 0, &found, 40, 0), FailsWith(EINVAL));
}

TEST(IoPriority, IsKeptAndInherited) {
  constexpr int kProcess = 1;
  constexpr int kLowestBestEffort = 2 << 13 | 7;
  ASSERT_THAT(sys(SYS_ioprio_set, kProcess, 0, kLowestBestEffort), Returns(0));
  in_child([&] { EXPECT_THAT(sys(SYS_ioprio_get, kProcess, 0), Returns(kLowestBestEffort)); });
  drop_capabilities();
  EXPECT_THAT(sys(SYS_ioprio_set, kProcess, 0, 1 << 13), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_ioprio_get, 9, 0), FailsWith(EINVAL));
}

TEST(Adjtimex, TellsTheTimeAndRefusesAChange) {
  drop_capabilities();
  const int64_t before = now(CLOCK_REALTIME) / kSecond;
  timex state{};
  EXPECT_THAT(sys(SYS_adjtimex, &state), Succeeds());
  EXPECT_GE(state.time.tv_sec, before);
  state.modes = ADJ_TICK;
  EXPECT_THAT(sys(SYS_clock_adjtime, CLOCK_REALTIME, &state), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_clock_adjtime, CLOCK_MONOTONIC, &state), FailsWith(EOPNOTSUPP));
}

TEST(Syslog, IsNotForAnyoneToClear) {
  drop_capabilities();
  EXPECT_THAT(sys(SYS_syslog, 5, nullptr, 0), FailsWith(EPERM));
}

TEST(FileSystemTypes, AreListedByNameAndByIndex) {
  EXPECT_NE(read_file("/proc/filesystems").find("nodev\ttmpfs\n"), std::string::npos);
  need_call(SYS_sysfs);
  char name[64] = {};
  EXPECT_THAT(sys(SYS_sysfs, 2, must(sys(SYS_sysfs, 1, "proc")), name), Returns(0));
  EXPECT_STREQ(name, "proc");
  EXPECT_THAT(sys(SYS_sysfs, 2, must(sys(SYS_sysfs, 3)), name), FailsWith(EINVAL));
}

TEST(Ustat, KnowsOnlyMountedDevices) {
  char usage[32];
  EXPECT_THAT(sys(SYS_ustat, stat_of("/proc").st_dev, usage), Returns(0));
  EXPECT_THAT(sys(SYS_ustat, -1, usage), FailsWith(EINVAL));
}

TEST(Personality, Linux32ChangesTheMachinesName) {
  must(sys(SYS_personality, PER_LINUX32));
  utsname name{};
  must(sys(SYS_uname, &name));
  EXPECT_STREQ(name.machine, "i686");
}

}  // namespace
}  // namespace cordon::conformance
