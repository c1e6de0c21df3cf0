// Per-process settings: prctl, arch_prctl, personality, sessions and process groups.

#include <sys/personality.h>
#include <sys/prctl.h>

#include <asm/prctl.h>

#include "tests/syscalls/harness.h"

namespace cordon::conformance {
namespace {

std::string thread_name() {
  char name[16];
  memset(name, 'x', sizeof name);
  must(sys(SYS_prctl, PR_GET_NAME, name));
  return {name, strnlen(name, sizeof name)};
}

int stored_setting(int option) {
  int value = -1;
  must(sys(SYS_prctl, option, &value));
  return value;
}

TEST(Prctl, UnknownOption) { EXPECT_THAT(sys(SYS_prctl, 9999), FailsWith(EINVAL)); }

TEST(Prctl, NameIsCutToFifteenBytes) {
  EXPECT_THAT(sys(SYS_prctl, PR_SET_NAME, "0123456789abcdefgh"), Returns(0));
  EXPECT_EQ(thread_name(), "0123456789abcde");
  EXPECT_THAT(sys(SYS_prctl, PR_SET_NAME, kBadAddress), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_prctl, PR_GET_NAME, kBadAddress), FailsWith(EFAULT));
}

TEST(Prctl, NameIsInheritedButBelongsToTheThread) {
  must(sys(SYS_prctl, PR_SET_NAME, "first"));
  Thread([] {
    EXPECT_EQ(thread_name(), "first");
    must(sys(SYS_prctl, PR_SET_NAME, "second"));
  }).join();
  EXPECT_EQ(thread_name(), "first");
}

TEST(Prctl, DeathSignalIsNotInherited) {
  EXPECT_THAT(sys(SYS_prctl, PR_SET_PDEATHSIG, 65), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_prctl, PR_GET_PDEATHSIG, kBadAddress), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_prctl, PR_SET_PDEATHSIG, SIGTERM), Returns(0));
  EXPECT_EQ(stored_setting(PR_GET_PDEATHSIG), SIGTERM);
  in_child([] { EXPECT_EQ(stored_setting(PR_GET_PDEATHSIG), 0); });
}

TEST(Prctl, DeathSignalComesWhenTheForkingThreadEnds) {
  const Gate armed;
  pid_t child = 0;
  Thread([&] {
    child = spawn([&] {
      must(sys(SYS_prctl, PR_SET_PDEATHSIG, SIGUSR1));
      armed.open();
      pause();
    });
    armed.wait();
  }).join();
  EXPECT_THAT(wait_for(child), DiesOf(SIGUSR1));
}

PROGRAM(CheckDumpable) { EXPECT_THAT(sys(SYS_prctl, PR_GET_DUMPABLE), Returns(1)); }

TEST(Prctl, DumpableLastsUntilExec) {
  EXPECT_THAT(sys(SYS_prctl, PR_GET_DUMPABLE), Returns(1));
  EXPECT_THAT(sys(SYS_prctl, PR_SET_DUMPABLE, 2), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_prctl, PR_SET_DUMPABLE, 0), Returns(0));
  in_child([] {
    EXPECT_THAT(sys(SYS_prctl, PR_GET_DUMPABLE), Returns(0));
    exec_program("CheckDumpable");
  });
}

PROGRAM(CheckNoNewPrivs) { EXPECT_THAT(sys(SYS_prctl, PR_GET_NO_NEW_PRIVS), Returns(1)); }

TEST(Prctl, NoNewPrivsIsForever) {
  EXPECT_THAT(sys(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 1), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_prctl, PR_GET_NO_NEW_PRIVS, 1), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1), Returns(0));
  EXPECT_THAT(sys(SYS_prctl, PR_SET_NO_NEW_PRIVS, 0), FailsWith(EINVAL));
  in_child([] { exec_program("CheckNoNewPrivs"); });
}

TEST(Prctl, SubreaperAdoptsOrphans) {
  EXPECT_EQ(stored_setting(PR_GET_CHILD_SUBREAPER), 0);
  EXPECT_THAT(sys(SYS_prctl, PR_SET_CHILD_SUBREAPER, 1), Returns(0));
  EXPECT_EQ(stored_setting(PR_GET_CHILD_SUBREAPER), 1);
  const pid_t reaper = getpid();
  const Gate orphaned;
  pid_t& orphan = shared<pid_t>();
  in_child([&] {
    EXPECT_EQ(stored_setting(PR_GET_CHILD_SUBREAPER), 0);
    orphan = spawn([&] {
      orphaned.wait();
      EXPECT_THAT(sys(SYS_getppid), Returns(reaper));
      _exit(8);
    });
  });
  orphaned.open();
  EXPECT_THAT(wait_for(orphan), ExitsWith(8));
}

TEST(Prctl, SubreaperAdoptsZombies) {
  must(sys(SYS_prctl, PR_SET_CHILD_SUBREAPER, 1));
  in_child([] { must(sys(SYS_waitid, P_PID, spawn([] { _exit(8); }), 0, WEXITED | WNOWAIT)); });
  EXPECT_THAT(wait_for(-1), ExitsWith(8));
}

TEST(ArchPrctl, ReadsTheFsBase) {
  uintptr_t base = 0;
  EXPECT_THAT(sys(SYS_arch_prctl, ARCH_GET_FS, &base), Returns(0));
  EXPECT_EQ(base, pthread_self());
}

TEST(ArchPrctl, GsBaseSurvivesCallsSignalsAndFork) {
  const uint64_t value = 0x1122334455667788;
  const auto through_gs = [] {
    uint64_t loaded = 0;
    asm volatile("mov %%gs:0, %0" : "=r"(loaded));
    return loaded;
  };
  ASSERT_THAT(sys(SYS_arch_prctl, ARCH_SET_GS, &value), Returns(0));
  catch_signal(SIGUSR1);
  raise(SIGUSR1);
  EXPECT_EQ(through_gs(), value);
  in_child([&] { EXPECT_EQ(through_gs(), value); });
  const void* base = nullptr;
  EXPECT_THAT(sys(SYS_arch_prctl, ARCH_GET_GS, &base), Returns(0));
  EXPECT_EQ(base, &value);
}

TEST(ArchPrctl, Errors) {
  EXPECT_THAT(sys(SYS_arch_prctl, 0, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_arch_prctl, ARCH_GET_FS, kBadAddress), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_arch_prctl, ARCH_SET_FS, 1UL << 63), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_arch_prctl, ARCH_SET_GS, 1UL << 63), FailsWith(EPERM));
}

PROGRAM(RecordLayout) {
  EXPECT_THAT(sys(SYS_personality, 0xffffffff), Returns(ADDR_NO_RANDOMIZE));
  const long addresses[] = {Argument(&args).value, Argument(map_pages(1)).value, sys(SYS_brk, 0)};
  write_file(args[0], testing::PrintToString(addresses));
}

TEST(Personality, NoRandomizeRepeatsTheLayout) {
  const long original = must(sys(SYS_personality, 0xffffffff));
  EXPECT_THAT(sys(SYS_personality, ADDR_NO_RANDOMIZE), Returns(original));
  in_child([] { exec_program("RecordLayout", {"1"}); });
  in_child([] { exec_program("RecordLayout", {"2"}); });
  EXPECT_EQ(read_file("1"), read_file("2"));
}

TEST(Session, SetsidMakesALeader) {
  const pid_t parent = getpid();
  in_child([&] {
    EXPECT_THAT(sys(SYS_getsid, 0), Returns(parent));
    EXPECT_THAT(sys(SYS_getpgrp), Returns(parent));
    EXPECT_THAT(sys(SYS_setsid), Returns(getpid()));
    EXPECT_THAT(sys(SYS_getsid, 0), Returns(getpid()));
    EXPECT_THAT(sys(SYS_getpgid, 0), Returns(getpid()));
    EXPECT_THAT(sys(SYS_getsid, parent), Returns(parent));
    EXPECT_THAT(sys(SYS_setsid), FailsWith(EPERM));
  });
  EXPECT_THAT(sys(SYS_getsid, kNoSuchPid), FailsWith(ESRCH));
}

TEST(Session, GroupLeaderCannotStartOne) {
  in_child([] {
    must(sys(SYS_setpgid, 0, 0));
    EXPECT_THAT(sys(SYS_setsid), FailsWith(EPERM));
    must(sys(SYS_setpgid, 0, getppid()));
    EXPECT_THAT(sys(SYS_setsid), Succeeds());
  });
}

TEST(ProcessGroup, ParentMovesItsChildren) {
  const pid_t leader = spawn_idle();
  const pid_t member = spawn_idle();
  EXPECT_THAT(sys(SYS_setpgid, member, leader), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_setpgid, leader, 0), Returns(0));
  EXPECT_THAT(sys(SYS_setpgid, member, leader), Returns(0));
  EXPECT_THAT(sys(SYS_getpgid, member), Returns(leader));
}

// A shell builds a pipeline whose first command may be over before the second starts.
TEST(ProcessGroup, CanBeJoinedWhileItsLeaderIsAZombieOrGone) {
  const pid_t leader = spawn([] { must(sys(SYS_setpgid, 0, 0)); });
  must(sys(SYS_waitid, P_PID, leader, nullptr, WEXITED | WNOWAIT));
  EXPECT_THAT(sys(SYS_getpgid, leader), Returns(leader));
  EXPECT_THAT(sys(SYS_setpgid, spawn_idle(), leader), Returns(0));
  wait_for(leader);
  EXPECT_THAT(sys(SYS_setpgid, spawn_idle(), leader), Returns(0));
}

TEST(ProcessGroup, Errors) {
  EXPECT_THAT(sys(SYS_setpgid, 0, 0), FailsWith(EPERM)) << "a session leader stays";
  EXPECT_THAT(sys(SYS_setpgid, 0, -1), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_setpgid, kNoSuchPid, 0), FailsWith(ESRCH));
  EXPECT_THAT(sys(SYS_getpgid, kNoSuchPid), FailsWith(ESRCH));
  in_child([] { EXPECT_THAT(sys(SYS_setpgid, getppid(), 0), FailsWith(ESRCH)); });
}

TEST(ProcessGroup, StaysWithinItsSession) {
  const pid_t stranger = spawn([] {
    must(sys(SYS_setsid));
    pause();
  });
  eventually([&] { return getsid(stranger) == stranger; });
  EXPECT_THAT(sys(SYS_setpgid, stranger, getpid()), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_setpgid, spawn_idle(), stranger), FailsWith(EPERM));
}

PROGRAM(SignalParentAndPause) {
  kill(getppid(), SIGUSR1);
  pause();
}

TEST(ProcessGroup, ChildCannotBeMovedAfterExec) {
  block_signals(bit(SIGUSR1));
  const pid_t child = spawn([] { exec_program("SignalParentAndPause"); });
  take_signal(SIGUSR1);
  EXPECT_THAT(sys(SYS_setpgid, child, child), FailsWith(EACCES));
}

}  // namespace
}  // namespace cordon::conformance
