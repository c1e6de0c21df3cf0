// Tracing another process, and looking into its memory.

#include <elf.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include <linux/kcmp.h>

#include "tests/syscalls/harness.h"

namespace cordon::conformance {
namespace {

long trace(long request, pid_t pid, Argument address = {}, Argument data = {}) {
  return sys(SYS_ptrace, request, pid, address, data);
}

// It has stopped itself, and runs `body` once it is resumed.
pid_t spawn_traced(FunctionRef<void()> body, int options = 0) {
  const pid_t child = spawn([&] {
    must(trace(PTRACE_TRACEME, 0));
    must(sys(SYS_kill, getpid(), SIGSTOP));
    body();
  });
  EXPECT_THAT(wait_for(child), StopsWith(SIGSTOP));
  must(trace(PTRACE_SETOPTIONS, child, 0, options));
  return child;
}

int resume(pid_t child, long request = PTRACE_CONT, int signal = 0) {
  must(trace(request, child, 0, signal));
  return wait_for(child, __WALL);
}

user_regs_struct registers_of(pid_t child) {
  user_regs_struct registers{};
  must(trace(PTRACE_GETREGS, child, 0, &registers));
  return registers;
}

long message_of(pid_t child) {
  long message = 0;
  must(trace(PTRACE_GETEVENTMSG, child, 0, &message));
  return message;
}

Expected TrapsWith(int event, int signal = SIGTRAP) { return StopsWith(signal | event << 8); }

[[gnu::noinline]] int doubled(int value) { return 2 * value; }

TEST(Ptrace, TheTracerDecidesWhatASignalDoes) {
  const pid_t child = spawn_traced([] {
    raise(SIGWINCH);
    raise(SIGTERM);
    raise(SIGUSR1);
  });
  EXPECT_THAT(resume(child), StopsWith(SIGWINCH));
  EXPECT_THAT(resume(child, PTRACE_CONT, SIGWINCH), StopsWith(SIGTERM));
  siginfo_t info{};
  must(trace(PTRACE_GETSIGINFO, child, 0, &info));
  EXPECT_EQ(info.si_pid, child);
  EXPECT_THAT(resume(child), StopsWith(SIGUSR1));
  EXPECT_THAT(resume(child, PTRACE_CONT, SIGUSR2), DiesOf(SIGUSR2));
}

TEST(Ptrace, StopsAtCallsAndCanChangeThem) {
  const pid_t child = spawn_traced(
      [] {
        const long first = sys(SYS_getppid, 11);
        _exit(static_cast<int>(first + sys(SYS_getppid)));
      },
      PTRACE_O_TRACESYSGOOD);
  EXPECT_THAT(resume(child, PTRACE_SYSCALL), StopsWith(SIGTRAP | 0x80));
  user_regs_struct registers = registers_of(child);
  EXPECT_EQ(registers.orig_rax, SYS_getppid);
  EXPECT_EQ(registers.rax, -ENOSYS);
  __ptrace_syscall_info call{};
  must(trace(PTRACE_GET_SYSCALL_INFO, child, sizeof call, &call));
  EXPECT_EQ(call.op, PTRACE_SYSCALL_INFO_ENTRY);
  EXPECT_EQ(call.entry.args[0], 11);

  must(trace(PTRACE_POKEUSER, child, offsetof(user_regs_struct, orig_rax), SYS_getpid));
  resume(child, PTRACE_SYSCALL);
  registers = registers_of(child);
  EXPECT_EQ(registers.rax, child);
  registers.rax = 40;
  must(trace(PTRACE_SETREGS, child, 0, &registers));

  resume(child, PTRACE_SYSEMU);
  must(trace(PTRACE_POKEUSER, child, offsetof(user_regs_struct, rax), 2));
  EXPECT_THAT(resume(child), ExitsWith(42));
}

TEST(Ptrace, ABreakpointInCodeIsHitAndSteppedPast) {
  const pid_t child = spawn_traced([] { _exit(doubled(4)); });
  const auto address = reinterpret_cast<uint64_t>(&doubled);
  uint64_t original = 0;
  must(trace(PTRACE_PEEKTEXT, child, address, &original));
  must(trace(PTRACE_POKETEXT, child, address, (original & ~0xffUL) | 0xcc));
  EXPECT_EQ(doubled(1), 2);
  ASSERT_THAT(resume(child), StopsWith(SIGTRAP));
  user_regs_struct registers = registers_of(child);
  EXPECT_EQ(registers.rip, address + 1);

  must(trace(PTRACE_POKETEXT, child, address, original));
  registers.rip = address;
  registers.rdi = 21;
  must(trace(PTRACE_SETREGS, child, 0, &registers));
  ASSERT_THAT(resume(child, PTRACE_SINGLESTEP), StopsWith(SIGTRAP));
  registers = registers_of(child);
  EXPECT_GT(registers.rip, address);
  EXPECT_LE(registers.rip, address + 4);
  EXPECT_EQ(registers.eflags & 0x100, 0);
  EXPECT_THAT(trace(PTRACE_PEEKDATA, child, kBadAddress, &original), FailsWith(EIO));
  EXPECT_THAT(resume(child), ExitsWith(42));
}

TEST(Ptrace, AStepOverACallEndsAfterIt) {
  const pid_t child = spawn_traced([] {
    asm volatile("mov $39, %%eax; int3; syscall; nop" ::: "rax", "rcx", "r11");
  });
  ASSERT_THAT(resume(child), StopsWith(SIGTRAP));
  const uint64_t before = registers_of(child).rip;
  ASSERT_THAT(resume(child, PTRACE_SINGLESTEP), StopsWith(SIGTRAP));
  EXPECT_EQ(registers_of(child).rip, before + 2);
  EXPECT_EQ(registers_of(child).rax, child);
}

TEST(Ptrace, ReadsAndWritesVectorRegisters) {
  const pid_t child = spawn_traced([] {
    long value = 7;
    asm volatile("movq %0, %%xmm3; int3; movq %%xmm3, %0" : "+r"(value) : : "xmm3");
    _exit(static_cast<int>(value));
  });
  ASSERT_THAT(resume(child), StopsWith(SIGTRAP));
  user_fpregs_struct state{};
  iovec buffer{&state, sizeof state};
  must(trace(PTRACE_GETREGSET, child, NT_PRFPREG, &buffer));
  EXPECT_EQ(state.xmm_space[3 * 4], 7);
  state.xmm_space[3 * 4] = 9;
  must(trace(PTRACE_SETFPREGS, child, 0, &state));
  EXPECT_THAT(resume(child), ExitsWith(9));
}

PROGRAM(exit_with_three) { _exit(3); }

TEST(Ptrace, FollowsForkExecAndExit) {
  const pid_t child = spawn_traced(
      [] {
        if (sys(SYS_fork) == 0) exec_program("exit_with_three");
        _exit(WEXITSTATUS(wait_for(-1)));
      },
      PTRACE_O_TRACEFORK | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT);
  ASSERT_THAT(resume(child), TrapsWith(PTRACE_EVENT_FORK));
  const auto grandchild = static_cast<pid_t>(message_of(child));
  EXPECT_THAT(wait_for(grandchild), StopsWith(SIGSTOP));
  EXPECT_THAT(resume(grandchild), TrapsWith(PTRACE_EVENT_EXEC));
  EXPECT_THAT(resume(grandchild), TrapsWith(PTRACE_EVENT_EXIT));
  EXPECT_THAT(message_of(grandchild), ExitsWith(3));
  EXPECT_THAT(resume(grandchild), ExitsWith(3));
  must(trace(PTRACE_DETACH, child));
  EXPECT_THAT(wait_for(child), ExitsWith(3));
}

TEST(Ptrace, AThreadsEndIsReportedBeforeItsLeaders) {
  const pid_t child =
      spawn_traced([] { Thread([] { sys(SYS_exit_group, 5); }).join(); }, PTRACE_O_TRACECLONE);
  ASSERT_THAT(resume(child), TrapsWith(PTRACE_EVENT_CLONE));
  const auto thread = static_cast<pid_t>(message_of(child));
  EXPECT_THAT(wait_for(thread, __WALL), StopsWith(SIGSTOP));
  must(trace(PTRACE_CONT, thread));
  int status = 0;
  EXPECT_THAT(sys(SYS_wait4, -1, &status, __WALL, nullptr), Returns(thread));
  EXPECT_THAT(status, ExitsWith(5));
  EXPECT_THAT(wait_for(child), ExitsWith(5));
}

TEST(Ptrace, SeizingInterruptsACallThatThenGoesOn) {
  const Pipe pipe = make_pipe();
  const pid_t child = spawn([&] { EXPECT_EQ(read_some(pipe.reader), "x"); });
  EXPECT_THAT(trace(PTRACE_CONT, child), FailsWith(ESRCH));
  must(trace(PTRACE_SEIZE, child));
  EXPECT_THAT(trace(PTRACE_ATTACH, child), FailsWith(EPERM));
  EXPECT_THAT(trace(PTRACE_CONT, child), FailsWith(ESRCH));
  settle();
  must(trace(PTRACE_INTERRUPT, child));
  EXPECT_THAT(wait_for(child), TrapsWith(PTRACE_EVENT_STOP));
  const std::string status = read_file("/proc/" + std::to_string(child) + "/status");
  EXPECT_NE(status.find("t (tracing stop)"), std::string::npos);
  EXPECT_NE(status.find("TracerPid:\t" + std::to_string(getpid())), std::string::npos);
  write_all(pipe.writer, "x");
  EXPECT_THAT(resume(child), ExitsWith(0));
}

TEST(Ptrace, AGroupStopIsListenedToUntilItIsContinued) {
  const pid_t child = spawn_idle();
  must(trace(PTRACE_SEIZE, child));
  must(sys(SYS_kill, child, SIGSTOP));
  ASSERT_THAT(wait_for(child), StopsWith(SIGSTOP));
  ASSERT_THAT(resume(child, PTRACE_CONT, SIGSTOP), TrapsWith(PTRACE_EVENT_STOP, SIGSTOP));
  must(trace(PTRACE_LISTEN, child));
  must(sys(SYS_kill, child, SIGCONT));
  EXPECT_THAT(wait_for(child), TrapsWith(PTRACE_EVENT_STOP));
  EXPECT_THAT(resume(child), StopsWith(SIGCONT));
}

TEST(Ptrace, ATracersExitFreesOrKillsItsTracee) {
  const pid_t child = spawn_idle();
  need(!exists("/proc/sys/kernel/yama") || (capabilities().effective >> CAP_SYS_PTRACE & 1) != 0,
       "leave to trace a sibling");
  in_child([&] {
    must(trace(PTRACE_ATTACH, child));
    EXPECT_THAT(wait_for(child), StopsWith(SIGSTOP));
  });
  in_child([&] { must(trace(PTRACE_SEIZE, child, 0, PTRACE_O_EXITKILL)); });
  EXPECT_THAT(wait_for(child), DiesOf(SIGKILL));
}

TEST(Ptrace, AProcessThatCannotBeDumpedIsClosed) {
  drop_capabilities();
  must(sys(SYS_prctl, PR_SET_DUMPABLE, 0));
  const pid_t child = spawn_idle();
  char byte = 0;
  const iovec place{&byte, 1};
  EXPECT_THAT(trace(PTRACE_ATTACH, child), FailsWith(EPERM));
  EXPECT_THAT(trace(PTRACE_ATTACH, getpid()), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_process_vm_readv, child, &place, 1, &place, 1, 0), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_open, "/proc/" + std::to_string(child) + "/mem", O_RDONLY),
              FailsWith(EACCES));
  EXPECT_THAT(sys(SYS_pidfd_getfd, must(sys(SYS_pidfd_open, child, 0)), 0, 0), FailsWith(EPERM));
}

TEST(ProcessMemory, IsCopiedUpToAFault) {
  char* end = bytes_before_guard(4);
  const pid_t child = spawn_idle();
  char text[] = "abcdefgh";
  const iovec ours{text, 8};
  const iovec theirs{end, 8};
  EXPECT_THAT(sys(SYS_process_vm_writev, child, &ours, 1, &theirs, 1, 0), Returns(4));
  EXPECT_EQ(end[0], 0);
  memset(text, '-', 8);
  EXPECT_THAT(sys(SYS_process_vm_readv, child, &ours, 1, &theirs, 1, 0), Returns(4));
  EXPECT_STREQ(text, "abcd----");
  EXPECT_THAT(sys(SYS_process_vm_readv, kNoSuchPid, &ours, 1, &theirs, 1, 0), FailsWith(ESRCH));
}

TEST(ProcessMemory, ItsFileWritesThroughProtectionButNotToAFile) {
  const int file = make_file("file", "same");
  char* own = map_pages(1, PROT_READ, MAP_PRIVATE, file);
  char* common = map_pages(1, PROT_READ, MAP_SHARED, file);
  const int memory = open_file("/proc/self/mem", O_RDWR);
  EXPECT_THAT(sys(SYS_pwrite64, memory, "l", 1, own), Returns(1));
  EXPECT_STREQ(own, "lame");
  EXPECT_EQ(fault_writing(own).si_signo, SIGSEGV);
  EXPECT_THAT(sys(SYS_pwrite64, memory, "l", 1, common), FailsWith(EIO));
  EXPECT_EQ(read_file("file"), "same");
}

TEST(Pidfd, StandsForAProcessUntilItIsReaped) {
  const Pipe pipe = make_pipe();
  const pid_t child = spawn_idle();
  const int pidfd = must(sys(SYS_pidfd_open, child, O_NONBLOCK));
  EXPECT_TRUE(closes_on_exec(pidfd));
  EXPECT_EQ(readiness(pidfd), 0);
  siginfo_t info{};
  EXPECT_THAT(sys(SYS_waitid, P_PIDFD, pidfd, &info, WEXITED, nullptr), FailsWith(EAGAIN));

  const long copy = must(sys(SYS_pidfd_getfd, pidfd, pipe.reader, 0));
  if (const long same = sys(SYS_kcmp, getpid(), child, KCMP_FILE, copy, pipe.reader);
      same != -ENOSYS) {
    EXPECT_EQ(same, 0);
    EXPECT_GT(sys(SYS_kcmp, getpid(), child, KCMP_VM, 0, 0), 0);
  }
  EXPECT_THAT(sys(SYS_pidfd_send_signal, pipe.reader, SIGTERM, nullptr, 0), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_pidfd_send_signal, pidfd, SIGTERM, nullptr, 0), Returns(0));
  await_events(pidfd);
  EXPECT_THAT(sys(SYS_waitid, P_PIDFD, pidfd, &info, WEXITED, nullptr), Returns(0));
  EXPECT_EQ(info.si_status, SIGTERM);
  EXPECT_THAT(sys(SYS_pidfd_send_signal, pidfd, 0, nullptr, 0), FailsWith(ESRCH));
}

TEST(Pidfd, ComesFromClone) {
  int pidfd = -1;
  const long child = must(sys(SYS_clone, CLONE_PIDFD | SIGCHLD, 0, &pidfd, 0, 0));
  if (child == 0) _exit(pidfd == -1 ? 7 : 1);
  EXPECT_NE(read_file("/proc/self/fdinfo/" + std::to_string(pidfd))
                .find("Pid:\t" + std::to_string(child)),
            std::string::npos);
  await_events(pidfd);
  EXPECT_THAT(wait_for(child), ExitsWith(7));
}

TEST(Ptrace, AnOldReportDoesNotReapAProcessWithATracedThread) {
  auto& tid = shared<std::atomic<pid_t>>();
  auto& may_end = shared<std::atomic<bool>>();
  const auto end_alone = [&] {
    eventually([&] { return may_end.load(); });
    sys(SYS_exit, 0);
  };
  const pid_t child = spawn([&] {
    const Thread second([&] {
      tid = gettid();
      end_alone();
    });
    end_alone();
  });
  eventually([&] { return tid != 0; });
  must(sys(SYS_kill, child, SIGSTOP));
  EXPECT_THAT(wait_for(child, WUNTRACED), StopsWith(SIGSTOP));
  must(sys(SYS_kill, child, SIGCONT));
  const auto has_state = [&](pid_t thread, const char* state) {
    return read_file("/proc/" + std::to_string(thread) + "/status").find(state) !=
           std::string::npos;
  };
  eventually([&] { return has_state(child, "State:\tS") && has_state(tid, "State:\tS"); });
  must(trace(PTRACE_SEIZE, tid));
  may_end = true;
  eventually([&] { return has_state(child, "State:\tZ") && has_state(tid, "State:\tZ"); });
  must(sys(SYS_wait4, child, nullptr, WCONTINUED | WNOHANG, nullptr));
  EXPECT_THAT(wait_for(tid, __WALL), ExitsWith(0));
  EXPECT_THAT(wait_for(child), ExitsWith(0));
}

}  // namespace
}  // namespace cordon::conformance
