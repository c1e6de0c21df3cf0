// Users, groups and capabilities.

#include <sys/prctl.h>
#include <sys/resource.h>

#include "tests/syscalls/harness.h"

namespace cordon::conformance {
namespace {

constexpr uid_t kCarol = 61003;

constexpr uint64_t mask_of(int capability) { return uint64_t{1} << capability; }

// The calls for users and for groups follow the same rules.
struct IdCalls {
  long get_real, get_effective, get_all, set, set_two, set_all, set_filesystem;

  [[nodiscard]] std::vector<uid_t> all() const {
    std::vector<uid_t> ids(3);
    must(sys(get_all, &ids[0], &ids[1], &ids[2]));
    return ids;
  }
};
constexpr IdCalls kUser{SYS_getuid,   SYS_geteuid,   SYS_getresuid, SYS_setuid,
                        SYS_setreuid, SYS_setresuid, SYS_setfsuid};
constexpr IdCalls kGroup{SYS_getgid,   SYS_getegid,   SYS_getresgid, SYS_setgid,
                         SYS_setregid, SYS_setresgid, SYS_setfsgid};

std::vector<uid_t> ids(uid_t real, uid_t effective, uid_t saved) {
  return {real, effective, saved};
}

void for_users_and_groups(FunctionRef<void(const IdCalls&)> body) {
  for (const IdCalls* calls : {&kUser, &kGroup}) {
    SCOPED_TRACE(calls == &kUser ? "user ids" : "group ids");
    in_child([&] { body(*calls); });
  }
}

void need_root() {
  need(geteuid() == 0, "root");
  need_capability(CAP_SETUID);
  need_capability(CAP_SETGID);
}

// Leaves the process with three different ids and no privilege.
void take_three_ids(const IdCalls& calls) {
  must(sys(calls.set_all, kAlice, kBob, kCarol));
  drop_capabilities();
}

TEST(Ids, GettersAgree) {
  for_users_and_groups([](const IdCalls& calls) {
    EXPECT_THAT(sys(calls.get_real), Returns(calls.all()[0]));
    EXPECT_THAT(sys(calls.get_effective), Returns(calls.all()[1]));
    uid_t id = 0;
    EXPECT_THAT(sys(calls.get_all, &id, &id, kBadAddress), FailsWith(EFAULT));
    EXPECT_THAT(sys(calls.get_all, nullptr, &id, &id), FailsWith(EFAULT));
  });
}

TEST(Ids, WithoutPrivilegeOnlyOwnIdsCanBeSet) {
  drop_capabilities();
  for_users_and_groups([](const IdCalls& calls) {
    const uid_t own = sys(calls.get_real);
    EXPECT_THAT(sys(calls.set, own), Returns(0));
    EXPECT_THAT(sys(calls.set_two, own, own), Returns(0));
    EXPECT_THAT(sys(calls.set_all, -1, own, -1), Returns(0));
    EXPECT_THAT(sys(calls.set, -1), FailsWith(EINVAL));
    EXPECT_THAT(sys(calls.set, kAlice), FailsWith(EPERM));
    EXPECT_THAT(sys(calls.set_two, kAlice, -1), FailsWith(EPERM));
    EXPECT_THAT(sys(calls.set_two, -1, kAlice), FailsWith(EPERM));
    EXPECT_THAT(sys(calls.set_all, -1, -1, kAlice), FailsWith(EPERM));
    // These two return the old id whether or not they change it.
    EXPECT_THAT(sys(calls.set_filesystem, kAlice), Returns(own));
    EXPECT_THAT(sys(calls.set_filesystem, -1), Returns(own));
  });
}

TEST(Ids, PrivilegedSetChangesAllThree) {
  need_root();
  for_users_and_groups([](const IdCalls& calls) {
    EXPECT_THAT(sys(calls.set, kAlice), Returns(0));
    EXPECT_EQ(calls.all(), ids(kAlice, kAlice, kAlice));
  });
}

TEST(Ids, UnprivilegedSetChangesOnlyTheEffectiveId) {
  need_root();
  for_users_and_groups([](const IdCalls& calls) {
    take_three_ids(calls);
    EXPECT_THAT(sys(calls.set, kBob), FailsWith(EPERM));
    EXPECT_THAT(sys(calls.set, kCarol), Returns(0));
    EXPECT_EQ(calls.all(), ids(kAlice, kCarol, kCarol));
  });
}

TEST(Ids, SettingTwoMovesTheSavedIdUnlessItOnlyReturnsToTheRealOne) {
  need_root();
  for_users_and_groups([](const IdCalls& calls) {
    take_three_ids(calls);
    EXPECT_THAT(sys(calls.set_two, kCarol, -1), FailsWith(EPERM));
    EXPECT_THAT(sys(calls.set_two, kBob, kAlice), Returns(0));
    EXPECT_EQ(calls.all(), ids(kBob, kAlice, kAlice));
    EXPECT_THAT(sys(calls.set_two, -1, kBob), Returns(0));
    EXPECT_EQ(calls.all(), ids(kBob, kBob, kAlice));
  });
}

TEST(Ids, SettingAllPermutesFreelyAndCarriesTheFilesystemId) {
  need_root();
  for_users_and_groups([](const IdCalls& calls) {
    take_three_ids(calls);
    EXPECT_THAT(sys(calls.set_all, kCarol, kAlice, kBob), Returns(0));
    EXPECT_EQ(calls.all(), ids(kCarol, kAlice, kBob));
    EXPECT_THAT(sys(calls.set_filesystem, kBob), Returns(kAlice));
    EXPECT_THAT(sys(calls.set_filesystem, -1), Returns(kBob));
  });
}

TEST(Ids, BelongToTheThread) {
  need_root();
  Thread([] { EXPECT_THAT(sys(SYS_setuid, kAlice), Returns(0)); }).join();
  EXPECT_THAT(sys(SYS_getuid), Returns(0));
}

TEST(Groups, AreSortedAndCounted) {
  need_capability(CAP_SETGID);
  const gid_t given[] = {30, 10, 20};
  ASSERT_THAT(sys(SYS_setgroups, 3, given), Returns(0));
  std::vector<gid_t> got(3);
  EXPECT_THAT(sys(SYS_getgroups, 0, nullptr), Returns(3));
  EXPECT_THAT(sys(SYS_getgroups, 2, got.data()), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_getgroups, 3, kBadAddress), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_getgroups, 3, got.data()), Returns(3));
  EXPECT_EQ(got, ids(10, 20, 30));
  EXPECT_THAT(sys(SYS_setgroups, 65537, given), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_setgroups, 1, kBadAddress), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_setgroups, 0, nullptr), Returns(0));
  EXPECT_THAT(sys(SYS_getgroups, 0, nullptr), Returns(0));
}

TEST(Groups, NeedPrivilegeToChange) {
  drop_capabilities();
  EXPECT_THAT(sys(SYS_setgroups, 0, nullptr), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_getgroups, 0, nullptr), Succeeds());
  EXPECT_THAT(sys(SYS_getgroups, -1, nullptr), FailsWith(EINVAL));
}

TEST(Capabilities, UnknownVersionIsAnsweredWithTheCurrentOne) {
  __user_cap_data_struct data[2] = {};
  __user_cap_header_struct header{};
  EXPECT_THAT(sys(SYS_capget, &header, nullptr), Returns(0));
  EXPECT_EQ(header.version, _LINUX_CAPABILITY_VERSION_3);
  for (const long call : {SYS_capget, SYS_capset}) {
    header = {};
    EXPECT_THAT(sys(call, &header, data), FailsWith(EINVAL));
    EXPECT_EQ(header.version, _LINUX_CAPABILITY_VERSION_3);
  }
}

TEST(Capabilities, FirstVersionWritesOneWord) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_1, 0};
  EXPECT_THAT(sys(SYS_capget, &header, bytes_before_guard(12)), Returns(0));
}

TEST(Capabilities, Errors) {
  __user_cap_data_struct data[2] = {};
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  EXPECT_THAT(sys(SYS_capget, kBadAddress, data), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_capget, &header, kBadAddress), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_capset, &header, kBadAddress), FailsWith(EFAULT));
  header.pid = -1;
  EXPECT_THAT(sys(SYS_capget, &header, data), FailsWith(EINVAL));
  header.pid = kNoSuchPid;
  EXPECT_THAT(sys(SYS_capget, &header, data), FailsWith(ESRCH));
  header.pid = spawn_idle();
  EXPECT_THAT(sys(SYS_capget, &header, data), Returns(0));
  EXPECT_THAT(sys(SYS_capset, &header, data), FailsWith(EPERM));
}

TEST(Capabilities, DroppedOnesCannotComeBack) {
  drop_capabilities();
  const uint64_t one = mask_of(CAP_CHOWN);
  EXPECT_THAT(set_capabilities({.effective = one}), FailsWith(EPERM));
  EXPECT_THAT(set_capabilities({.permitted = one}), FailsWith(EPERM));
  EXPECT_THAT(set_capabilities({.inheritable = one}), FailsWith(EPERM));
}

TEST(Capabilities, OnlyEffectiveOnesCount) {
  need_capability(CAP_SETGID);
  const uint64_t one = mask_of(CAP_SETGID);
  must(set_capabilities({.permitted = one}));
  EXPECT_THAT(sys(SYS_setgroups, 0, nullptr), FailsWith(EPERM));
  must(set_capabilities({.effective = one, .permitted = one}));
  EXPECT_THAT(sys(SYS_setgroups, 0, nullptr), Returns(0));
}

TEST(Capabilities, FollowTheUserIds) {
  need_root();
  const uint64_t all = capabilities().permitted;
  must(sys(SYS_setfsuid, kAlice));
  EXPECT_EQ(capabilities().effective & (mask_of(CAP_DAC_OVERRIDE) | mask_of(CAP_SETUID)),
            mask_of(CAP_SETUID));
  must(sys(SYS_setresuid, -1, kAlice, -1));
  EXPECT_EQ(capabilities().effective, 0);
  EXPECT_EQ(capabilities().permitted, all);
  must(sys(SYS_setresuid, -1, 0, -1));
  EXPECT_EQ(capabilities().effective, all);
  must(sys(SYS_setuid, kAlice));
  EXPECT_EQ(capabilities().permitted, 0);
  EXPECT_THAT(sys(SYS_setuid, 0), FailsWith(EPERM));
}

TEST(Capabilities, KeepCapsIsAFlag) {
  EXPECT_THAT(sys(SYS_prctl, PR_GET_KEEPCAPS), Returns(0));
  EXPECT_THAT(sys(SYS_prctl, PR_SET_KEEPCAPS, 2), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_prctl, PR_SET_KEEPCAPS, 1), Returns(0));
  EXPECT_THAT(sys(SYS_prctl, PR_GET_KEEPCAPS), Returns(1));
}

TEST(Capabilities, KeepCapsSavesThePermittedSet) {
  need_root();
  const uint64_t all = capabilities().permitted;
  must(sys(SYS_prctl, PR_SET_KEEPCAPS, 1));
  must(sys(SYS_setuid, kAlice));
  EXPECT_EQ(capabilities().permitted, all);
  EXPECT_EQ(capabilities().effective, 0);
}

TEST(Capabilities, BoundingSetNeedsPrivilegeToShrink) {
  drop_capabilities();
  EXPECT_THAT(sys(SYS_prctl, PR_CAPBSET_READ, CAP_CHOWN), Succeeds());
  EXPECT_THAT(sys(SYS_prctl, PR_CAPBSET_READ, 64), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_prctl, PR_CAPBSET_DROP, CAP_CHOWN), FailsWith(EPERM));
}

PROGRAM(CheckRootAfterExec) {
  const uint64_t both = mask_of(CAP_SETUID) | mask_of(CAP_SETGID);
  EXPECT_EQ(capabilities().effective & both, mask_of(CAP_SETUID));
  EXPECT_THAT(sys(SYS_prctl, PR_GET_KEEPCAPS), Returns(0));
}

TEST(Capabilities, ExecGivesRootItsBoundingSet) {
  need_root();
  need_capability(CAP_SETPCAP);
  EXPECT_THAT(sys(SYS_prctl, PR_CAPBSET_DROP, CAP_SETGID), Returns(0));
  EXPECT_THAT(sys(SYS_prctl, PR_CAPBSET_READ, CAP_SETGID), Returns(0));
  EXPECT_THAT(sys(SYS_prctl, PR_CAPBSET_READ, CAP_SETUID), Returns(1));
  must(sys(SYS_prctl, PR_SET_KEEPCAPS, 1));
  must(set_capabilities({.permitted = capabilities().permitted}));
  in_child([] { exec_program("CheckRootAfterExec"); });
}

long ambient(int operation, int capability) {
  return sys(SYS_prctl, PR_CAP_AMBIENT, operation, capability);
}

TEST(Capabilities, AmbientOnesMustBeHeld) {
  drop_capabilities();
  EXPECT_THAT(ambient(PR_CAP_AMBIENT_IS_SET, CAP_CHOWN), Returns(0));
  EXPECT_THAT(ambient(PR_CAP_AMBIENT_RAISE, CAP_CHOWN), FailsWith(EPERM));
  EXPECT_THAT(ambient(PR_CAP_AMBIENT_IS_SET, 64), FailsWith(EINVAL));
  EXPECT_THAT(ambient(PR_CAP_AMBIENT_CLEAR_ALL, 0), Returns(0));
  EXPECT_THAT(ambient(99, 0), FailsWith(EINVAL));
}

PROGRAM(CheckAmbient) { EXPECT_THAT(ambient(PR_CAP_AMBIENT_IS_SET, CAP_CHOWN), Returns(1)); }

TEST(Capabilities, AmbientOnesSurviveExecWhileInheritable) {
  need_capability(CAP_CHOWN);
  Capabilities held = capabilities();
  held.inheritable = mask_of(CAP_CHOWN);
  must(set_capabilities(held));
  EXPECT_THAT(ambient(PR_CAP_AMBIENT_RAISE, CAP_CHOWN), Returns(0));
  in_child([] { exec_program("CheckAmbient"); });
  held.inheritable = 0;
  must(set_capabilities(held));
  EXPECT_THAT(ambient(PR_CAP_AMBIENT_IS_SET, CAP_CHOWN), Returns(0));
}

TEST(OtherUser, CannotTouchOurProcesses) {
  need_root();
  const pid_t target = spawn_idle();
  become(kAlice);
  rlimit limit{};
  EXPECT_THAT(sys(SYS_kill, target, 0), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_tgkill, target, target, SIGTERM), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_kill, target, SIGCONT), Returns(0)) << "allowed within a session";
  EXPECT_THAT(sys(SYS_prlimit64, target, RLIMIT_NOFILE, nullptr, &limit), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_setpriority, PRIO_PROCESS, target, 19), FailsWith(EPERM));
}

TEST(OtherUser, IsNotDumpableAndHasNoDeathSignal) {
  must(sys(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL));
  become(kAlice);
  int death_signal = -1;
  must(sys(SYS_prctl, PR_GET_PDEATHSIG, &death_signal));
  EXPECT_EQ(death_signal, 0);
  // The value is that of fs.suid_dumpable, which distributions set to 0 or 2.
  EXPECT_NE(must(sys(SYS_prctl, PR_GET_DUMPABLE)), 1);
}

}  // namespace
}  // namespace cordon::conformance
