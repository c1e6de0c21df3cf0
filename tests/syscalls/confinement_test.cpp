// How a process confines itself: seccomp filters and Landlock.

#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>

#include "tests/syscalls/harness.h"
#include "tests/syscalls/namespaces.h"

namespace cordon::conformance {
namespace {

void give_up_privileges() { must(sys(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)); }

long install(std::vector<sock_filter> code, int flags = 0) {
  const sock_fprog program{static_cast<uint16_t>(code.size()), code.data()};
  return sys(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
}

// Answers getppid so, and allows the rest.
long filter_getppid(uint32_t answer, int flags = 0) {
  give_up_privileges();
  return install({BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
                  BPF_STMT(BPF_RET | BPF_K, answer), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)},
                 flags);
}

TEST(Seccomp, TheMostSevereAnswerWinsAndIsInherited) {
  must(filter_getppid(SECCOMP_RET_ERRNO | EROFS));
  must(filter_getppid(SECCOMP_RET_LOG));
  EXPECT_THAT(sys(SYS_getppid), FailsWith(EROFS));
  EXPECT_THAT(sys(SYS_prctl, PR_GET_SECCOMP), Returns(SECCOMP_MODE_FILTER));
  in_child([] { EXPECT_THAT(sys(SYS_getppid), FailsWith(EROFS)); });
  EXPECT_EQ(WTERMSIG(status_of([] {
              must(filter_getppid(SECCOMP_RET_KILL_PROCESS));
              sys(SYS_getppid);
            })),
            SIGSYS);
}

TEST(Seccomp, AProgramComputesFromTheArguments) {
  give_up_privileges();
  must(install(
      {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 1, 0),
       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
       BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[0])), BPF_STMT(BPF_ST, 3),
       BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[1])),
       BPF_STMT(BPF_LDX | BPF_MEM, 3), BPF_STMT(BPF_ALU | BPF_MUL | BPF_X, 0),
       BPF_STMT(BPF_ALU | BPF_OR | BPF_K, SECCOMP_RET_ERRNO), BPF_STMT(BPF_RET | BPF_A, 0)}));
  EXPECT_THAT(sys(SYS_getppid, 6, 7), FailsWith(42));
}

TEST(Seccomp, UnsafeProgramsAndCallersAreRefused) {
  const sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  drop_capabilities();
  if (sys(SYS_prctl, PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 0) {
    EXPECT_THAT(install({allow}), FailsWith(EACCES));
  }
  give_up_privileges();
  for (const sock_filter first : std::initializer_list<sock_filter>{
           BPF_STMT(BPF_JMP | BPF_JA, 1), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1),
           BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 64), BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 2),
           BPF_STMT(BPF_LD | BPF_B | BPF_ABS, 0), BPF_STMT(BPF_LD | BPF_MEM, 0),
           BPF_STMT(BPF_ST, 16), BPF_STMT(BPF_ALU | BPF_DIV | BPF_K, 0),
           BPF_STMT(BPF_ALU | BPF_LSH | BPF_K, 32)}) {
    EXPECT_THAT(install({first, allow}), FailsWith(EINVAL)) << first.code;
  }
  EXPECT_THAT(install({allow, BPF_STMT(BPF_LD | BPF_IMM, 0)}), FailsWith(EINVAL));
  EXPECT_THAT(install({}), FailsWith(EINVAL));
}

TEST(Seccomp, ATrapDescribesTheCall) {
  catch_signal(SIGSYS);
  must(filter_getppid(SECCOMP_RET_TRAP | 9));
  sys(SYS_getppid);
  ASSERT_EQ(times_caught(SIGSYS), 1);
  EXPECT_EQ(last_caught().si_errno, 9);
  EXPECT_EQ(last_caught().si_syscall, SYS_getppid);
  EXPECT_EQ(last_caught().si_arch, AUDIT_ARCH_X86_64);
}

TEST(Seccomp, SynchronizingReachesOtherThreads) {
  const Gate gate;
  Thread thread([&] {
    gate.wait();
    EXPECT_THAT(sys(SYS_getppid), FailsWith(EROFS));
    EXPECT_THAT(sys(SYS_prctl, PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0), Returns(1));
  });
  EXPECT_THAT(filter_getppid(SECCOMP_RET_ERRNO | EROFS, SECCOMP_FILTER_FLAG_TSYNC), Returns(0));
  gate.open();
}

TEST(Seccomp, ATracerIsAskedIfThereIsOne) {
  const pid_t child = spawn([] {
    must(filter_getppid(SECCOMP_RET_TRACE | 5));
    EXPECT_THAT(sys(SYS_getppid), FailsWith(ENOSYS));
    must(sys(SYS_ptrace, PTRACE_TRACEME, 0, 0, 0));
    raise(SIGSTOP);
    EXPECT_THAT(sys(SYS_getppid), Succeeds());
  });
  ASSERT_THAT(wait_for(child), StopsWith(SIGSTOP));
  must(sys(SYS_ptrace, PTRACE_SETOPTIONS, child, 0, PTRACE_O_TRACESECCOMP));
  must(sys(SYS_ptrace, PTRACE_CONT, child, 0, 0));
  ASSERT_THAT(wait_for(child), StopsWith(SIGTRAP | PTRACE_EVENT_SECCOMP << 8));
  must(sys(SYS_ptrace, PTRACE_CONT, child, 0, 0));
  EXPECT_THAT(wait_for(child), ExitsWith(0));
}

TEST(Seccomp, StrictModeLeavesFourCalls) {
  need(sys(SYS_prctl, PR_GET_SECCOMP) == 0, "no filter to begin with");
  const Pipe pipe = make_pipe();
  EXPECT_THAT(status_of([&] {
                must(sys(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_STRICT, 0, 0, 0));
                sys(SYS_write, pipe.writer, "x", 1);
                sys(SYS_getppid);
              }),
              DiesOf(SIGKILL));
  EXPECT_EQ(read_some(pipe.reader), "x");
}

constexpr uint64_t kRead = LANDLOCK_ACCESS_FS_READ_FILE;
constexpr uint64_t kWrite = LANDLOCK_ACCESS_FS_WRITE_FILE;
constexpr uint64_t kMake = LANDLOCK_ACCESS_FS_MAKE_REG;
constexpr uint64_t kRemove = LANDLOCK_ACCESS_FS_REMOVE_FILE;
constexpr uint64_t kRefer = 1 << 13;
constexpr uint64_t kTruncate = 1 << 14;

class Ruleset {
 public:
  Ruleset(long version, uint64_t files, uint64_t ports = 0, uint64_t scopes = 0) {
    need(sys(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION) >= version,
         "a newer Landlock");
    const uint64_t handled[] = {files, ports, scopes};
    fd_ = must(sys(SYS_landlock_create_ruleset, handled, sizeof handled, 0));
  }

  long allow(const std::string& path, uint64_t rights) const {
    const landlock_path_beneath_attr rule{rights, open_file(path, O_PATH)};
    return sys(SYS_landlock_add_rule, fd_, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
  }

  void allow_port(uint64_t port, uint64_t rights) const {
    const uint64_t rule[] = {rights, port};
    must(sys(SYS_landlock_add_rule, fd_, 2, rule, 0));
  }

  void enforce() const {
    give_up_privileges();
    must(sys(SYS_landlock_restrict_self, fd_, 0));
  }

 private:
  long fd_;
};

TEST(Landlock, AllowsOnlyWhatLiesBeneathARuleOfEveryLayer) {
  for (const char* directory : {"open", "open/inner", "shut"}) make_directory(directory);
  for (const char* file : {"open/file", "open/inner/file", "shut/file"}) write_file(file);
  const int earlier = open_file("shut/file", O_WRONLY);
  const Ruleset first(1, kWrite | kMake | kRemove);
  EXPECT_THAT(first.allow("open", kRead), FailsWith(EINVAL));
  EXPECT_THAT(first.allow("open/file", kMake), FailsWith(EINVAL));
  must(first.allow("open", kWrite | kMake));
  first.enforce();
  EXPECT_THAT(sys(SYS_open, "open/inner/new", O_WRONLY | O_CREAT, 0600), Succeeds());
  EXPECT_THAT(sys(SYS_unlink, "open/file"), FailsWith(EACCES));
  EXPECT_THAT(sys(SYS_open, "shut/file", O_WRONLY), FailsWith(EACCES));
  EXPECT_THAT(sys(SYS_open, "/proc/self/fd/" + std::to_string(earlier), O_WRONLY),
              FailsWith(EACCES));
  EXPECT_THAT(sys(SYS_open, "shut/file", O_RDONLY), Succeeds());
  EXPECT_THAT(sys(SYS_write, earlier, "x", 1), Returns(1));

  const Ruleset second(1, kWrite);
  must(second.allow("open/inner", kWrite));
  must(second.allow("shut", kWrite));
  second.enforce();
  EXPECT_THAT(sys(SYS_open, "open/inner/file", O_WRONLY), Succeeds());
  EXPECT_THAT(sys(SYS_open, "open/file", O_WRONLY), FailsWith(EACCES));
  EXPECT_THAT(sys(SYS_open, "shut/file", O_WRONLY), FailsWith(EACCES));
}

TEST(Landlock, AFileCannotMoveToWhereItWouldGainRights) {
  make_directory("wide");
  make_directory("narrow");
  write_file("wide/a");
  write_file("narrow/b");
  const Ruleset rules(2, kWrite | kMake | kRemove | kRefer);
  must(rules.allow(".", kMake | kRemove | kRefer));
  must(rules.allow("wide", kWrite));
  rules.enforce();
  EXPECT_THAT(sys(SYS_rename, "narrow/b", "wide/b"), FailsWith(EXDEV));
  EXPECT_THAT(sys(SYS_link, "narrow/b", "wide/b"), FailsWith(EXDEV));
  EXPECT_THAT(sys(SYS_rename, "wide/a", "narrow/a"), Returns(0));
}

TEST(Landlock, TheRightToTruncateIsFixedAtOpen) {
  const int earlier = make_file("file", "text");
  Ruleset(3, kTruncate).enforce();
  EXPECT_THAT(sys(SYS_truncate, "file", 0), FailsWith(EACCES));
  EXPECT_THAT(sys(SYS_open, "file", O_RDONLY | O_TRUNC), FailsWith(EACCES));
  EXPECT_THAT(sys(SYS_ftruncate, open_file("file", O_WRONLY), 0), FailsWith(EACCES));
  EXPECT_EQ(read_file("file"), "text");
  EXPECT_THAT(sys(SYS_ftruncate, earlier, 0), Returns(0));
}

TEST(Landlock, LimitsTcpPorts) {
  enter_namespaces(CLONE_NEWNET);
  const Ruleset rules(4, 0, 3);
  rules.allow_port(8000, 1);
  rules.enforce();
  const auto use = [](long call, int type, uint16_t port) {
    const sockaddr_in address{AF_INET, htons(port)};
    return sys(call, must(sys(SYS_socket, AF_INET, type, 0)), &address, sizeof address);
  };
  EXPECT_THAT(use(SYS_bind, SOCK_STREAM, 8000), Returns(0));
  EXPECT_THAT(use(SYS_bind, SOCK_STREAM, 8001), FailsWith(EACCES));
  EXPECT_THAT(use(SYS_connect, SOCK_STREAM, 8000), FailsWith(EACCES));
  EXPECT_THAT(use(SYS_bind, SOCK_DGRAM, 8001), Returns(0));
}

TEST(Landlock, KeepsAProcessFromThoseOutsideItsDomain) {
  const pid_t outside = spawn_idle();
  Ruleset(6, 0, 0, 2).enforce();
  EXPECT_THAT(sys(SYS_kill, outside, 0), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_ptrace, PTRACE_SEIZE, outside, 0, 0), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_kill, spawn_idle(), SIGKILL), Returns(0));
}

}  // namespace
}  // namespace cordon::conformance
