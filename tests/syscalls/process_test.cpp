// Creating processes and threads, ending them, and waiting for them.

#include <sched.h>
#include <sys/resource.h>

#include <linux/sched.h>

#include "tests/syscalls/harness.h"

namespace cordon::conformance {
namespace {

constexpr long kThreadFlags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD;

// A clone that copies the address space, so that the child can run ordinary code.
pid_t clone_process(long flags, FunctionRef<void()> body, int* parent_tid = nullptr,
                    int* child_tid = nullptr) {
  const pid_t pid = must(sys(SYS_clone, flags, nullptr, parent_tid, child_tid, 0));
  if (pid == 0) {
    body();
    _exit(0);
  }
  return pid;
}

// A clone on a stack of its own. The entry shares its caller's thread-local data, so it makes only
// raw calls.
pid_t clone_on_stack(long flags, int (*entry)(void*), void* argument, int* tid = nullptr,
                     void* tls = nullptr) {
  const pid_t pid = clone(entry, map_pages(16) + 16 * kPage, flags, argument, tid, tls, tid);
  return must(pid < 0 ? -errno : pid);
}

void await_cleared(const volatile int& tid) {
  eventually([&] { return tid == 0; });
}

TEST(Syscall, UnknownNumberIsNotImplemented) {
  for (const long number : {400L, 1000L, 100000L, -1L, long{SYS_tuxcall}}) {
    EXPECT_THAT(sys(number), FailsWith(ENOSYS)) << number;
  }
}

TEST(Syscall, PreservesAllRegistersButThree) {
  uint64_t rdi = 1, rsi = 2, rdx = 3, rbx = 4;
  register uint64_t r8 asm("r8") = 8, r9 asm("r9") = 9, r10 asm("r10") = 10, r15 asm("r15") = 15;
  long result = SYS_getpid;
  bool carry = false;
  asm volatile("stc; syscall"
               : "+a"(result), "+D"(rdi), "+S"(rsi), "+d"(rdx), "+b"(rbx), "+r"(r8), "+r"(r9),
                 "+r"(r10), "+r"(r15), "=@ccc"(carry)
               :
               : "rcx", "r11", "memory");
  const uint64_t after[] = {rdi, rsi, rdx, rbx, r8, r9, r10, r15};
  const uint64_t before[] = {1, 2, 3, 4, 8, 9, 10, 15};
  EXPECT_EQ(memcmp(after, before, sizeof before), 0);
  EXPECT_TRUE(carry);
}

TEST(Syscall, IgnoresTheUpperHalfOfAnIntArgument) {
  const long fd = make_pipe().writer;
  EXPECT_THAT(sys(SYS_write, fd | 0x12345678L << 32, "x", 1), Returns(1));
}

TEST(Fork, ChildHasNewIdsAndKnowsItsParent) {
  const pid_t parent = sys(SYS_getpid);
  pid_t& seen = shared<pid_t>();
  const pid_t child = must(sys(SYS_fork));
  if (child == 0) {
    seen = sys(SYS_getpid);
    EXPECT_THAT(sys(SYS_getppid), Returns(parent));
    EXPECT_THAT(sys(SYS_gettid), Returns(seen));
    _exit(7);
  }
  EXPECT_THAT(wait_for(child), ExitsWith(7));
  EXPECT_EQ(seen, child);
  EXPECT_NE(child, parent);
}

TEST(Fork, PrivateMemoryIsCopied) {
  char* page = map_pages(1);
  page[0] = 'a';
  const Gate changed;
  const pid_t child = spawn([&] {
    changed.wait();
    EXPECT_EQ(page[0], 'a');
    page[1] = 'c';
  });
  page[0] = 'b';
  changed.open();
  EXPECT_THAT(wait_for(child), ExitsWith(0));
  EXPECT_STREQ(page, "b");
}

TEST(Fork, SharesOffsetsButNotTheDescriptorTable) {
  const int fd = make_file("file", "abcdef");
  in_child([&] {
    EXPECT_EQ(read_some(fd, 2), "ab");
    close(fd);
  });
  EXPECT_EQ(read_some(fd), "cdef");
}

TEST(Fork, InheritsHandlersAndMaskButNotPendingSignalsOrAlarms) {
  catch_signal(SIGUSR1);
  block_signals(bit(SIGUSR2));
  raise(SIGUSR2);
  alarm(1000);
  in_child([] {
    EXPECT_EQ(blocked_signals(), bit(SIGUSR2));
    EXPECT_EQ(pending_signals(), 0);
    EXPECT_THAT(sys(SYS_alarm, 0), Returns(0));
    raise(SIGUSR1);
    EXPECT_EQ(times_caught(SIGUSR1), 1);
  });
}

TEST(Fork, FromAThreadCopiesOnlyThatThread) {
  const pid_t parent = getpid();
  const Thread thread([&] {
    in_child([&] {
      EXPECT_EQ(getppid(), parent);
      EXPECT_EQ(gettid(), getpid());
      sys(SYS_exit, 0);  // Ends the process only if no other thread is there.
    });
  });
}

TEST(Fork, ManyChildrenAtOnce) {
  const Gate go;
  pid_t children[32];
  for (int i = 0; i < 32; ++i) {
    children[i] = spawn([&] {
      go.wait();
      _exit(i);
    });
  }
  for (int i = 0; i < 32; ++i) go.open();
  for (int i = 0; i < 32; ++i) EXPECT_THAT(wait_for(children[i]), ExitsWith(i));
}

TEST(Vfork, SharesMemoryAndSuspendsTheParent) {
  int written = 0;
  const timespec nap{0, 10 * kMillisecond};
  long child = SYS_vfork;
  // The child borrows this stack, so it must not call or return.
  asm volatile(R"(
      syscall
      test %%rax, %%rax
      jnz 1f
      mov %[nanosleep], %%eax
      syscall
      movl $1, %[written]
      mov %[exit], %%eax
      mov $5, %%edi
      syscall
    1:)"
               : "+a"(child), [written] "+m"(written)
               : "D"(&nap), "S"(0), [nanosleep] "i"(SYS_nanosleep), [exit] "i"(SYS_exit_group)
               : "rcx", "r11", "memory");
  EXPECT_EQ(written, 1);
  EXPECT_THAT(wait_for(must(child)), ExitsWith(5));
}

PROGRAM(AwaitByte) { EXPECT_EQ(read_some(std::stoi(args[0]), 1), "x"); }

TEST(Vfork, ExecReleasesTheParent) {
  const Pipe pipe = make_pipe();
  const std::string fd = std::to_string(pipe.reader);
  const char* argv[] = {own_path().c_str(), "--program=AwaitByte", fd.c_str(), nullptr};
  const auto entry = [](void* list) -> int {
    return sys(SYS_execve, *static_cast<char**>(list), list, nullptr);
  };
  const pid_t child = clone_on_stack(CLONE_VM | CLONE_VFORK | SIGCHLD, entry, argv);
  write_all(pipe.writer, "x");
  EXPECT_THAT(wait_for(child), ExitsWith(0));
}

TEST(Vfork, FatalSignalInTheChildSparesTheParent) {
  const auto entry = [](void*) -> int { return sys(SYS_kill, sys(SYS_getpid), SIGKILL); };
  EXPECT_THAT(wait_for(clone_on_stack(CLONE_VM | CLONE_VFORK | SIGCHLD, entry, nullptr)),
              DiesOf(SIGKILL));
}

TEST(Clone, RejectsContradictoryFlags) {
  EXPECT_THAT(sys(SYS_clone, CLONE_THREAD | CLONE_VM), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_clone, CLONE_SIGHAND), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_clone, CLONE_NEWNS | CLONE_FS), FailsWith(EINVAL));
}

TEST(Clone, WritesTheTidForParentAndChild) {
  int parent_tid = 0;
  int child_tid = 0;
  const pid_t child = clone_process(
      CLONE_PARENT_SETTID | CLONE_CHILD_SETTID | SIGCHLD,
      [&] {
        EXPECT_THAT(sys(SYS_gettid), Returns(child_tid));
        EXPECT_EQ(parent_tid, 0);
      },
      &parent_tid, &child_tid);
  EXPECT_THAT(wait_for(child), ExitsWith(0));
  EXPECT_EQ(parent_tid, child);
  EXPECT_EQ(child_tid, 0);
}

TEST(Clone, CanShareTheDescriptorTable) {
  const int fd = make_file("file");
  EXPECT_THAT(wait_for(clone_process(CLONE_FILES | SIGCHLD, [&] { dup2(fd, 50); })), ExitsWith(0));
  EXPECT_EQ(stat_of(50).st_ino, stat_of(fd).st_ino);
}

TEST(Clone, CanShareDirectoryAndUmask) {
  make_directory("inner");
  const std::string inner = current_directory() + "/inner";
  const auto move = [] {
    must(sys(SYS_chdir, "inner"));
    umask(077);
  };
  in_child(move);
  EXPECT_NE(current_directory(), inner);
  EXPECT_THAT(wait_for(clone_process(CLONE_FS | SIGCHLD, move)), ExitsWith(0));
  EXPECT_EQ(current_directory(), inner);
  EXPECT_THAT(sys(SYS_umask, 0), Returns(077));
}

TEST(Clone, CanShareMemoryBetweenProcesses) {
  long seen = 0;
  const auto entry = [](void* out) {
    *static_cast<long*>(out) = sys(SYS_getpid);
    return 3;
  };
  const pid_t child = clone_on_stack(CLONE_VM | SIGCHLD, entry, &seen);
  EXPECT_THAT(wait_for(child), ExitsWith(3));
  EXPECT_EQ(seen, child);
}

TEST(Clone, CanMakeASibling) {
  const pid_t grandparent = getpid();
  pid_t& sibling = shared<pid_t>();
  in_child([&] {
    sibling = clone_process(CLONE_PARENT | SIGCHLD, [&] { EXPECT_EQ(getppid(), grandparent); });
    EXPECT_THAT(sys(SYS_wait4, sibling, nullptr, __WALL), FailsWith(ECHILD));
  });
  EXPECT_THAT(wait_for(sibling), ExitsWith(0));
}

TEST(Clone, OtherExitSignalNeedsWclone) {
  block_signals(bit(SIGUSR1) | bit(SIGCHLD));
  const pid_t child = clone_process(SIGUSR1, [] {});
  EXPECT_EQ(take_signal(SIGUSR1).si_pid, child);
  EXPECT_THAT(sys(SYS_wait4, child, nullptr, 0), FailsWith(ECHILD));
  EXPECT_THAT(sys(SYS_wait4, child, nullptr, __WCLONE), Returns(child));
  EXPECT_THAT(wait_for(clone_process(0, [] {}), __WALL), ExitsWith(0));
  EXPECT_EQ(pending_signals(), 0);
}

TEST(Clone, ThreadGetsItsTlsAndClearsItsTid) {
  struct Block {
    Block* self = this;
    long pid = 0;
    long tid = 0;
    char room_for_canary[64] = {};
  } block;
  const auto entry = [](void*) {
    Block* own = nullptr;
    asm volatile("mov %%fs:0, %0" : "=r"(own));
    own->pid = sys(SYS_getpid);
    own->tid = sys(SYS_gettid);
    return 0;
  };
  int tid = -1;
  const pid_t thread =
      clone_on_stack(kThreadFlags | CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID,
                     entry, nullptr, &tid, &block);
  await_cleared(tid);
  EXPECT_EQ(block.pid, getpid());
  EXPECT_EQ(block.tid, thread);
  EXPECT_THAT(sys(SYS_wait4, thread, nullptr, __WALL), FailsWith(ECHILD));
}

TEST(Clone, ThreadHasNothingOfOneThatHasJustEnded) {
  constexpr int64_t kWork = 100 * kMillisecond;
  constexpr uint32_t kRoundsDown = 0x3f80;
  const uint32_t own = __builtin_ia32_stmxcsr();
  const int64_t before = now(CLOCK_PROCESS_CPUTIME_ID);
  Thread([] {
    __builtin_ia32_ldmxcsr(kRoundsDown);
    burn_cpu(kWork);
  }).join();
  const Thread next([&] {
    EXPECT_EQ(__builtin_ia32_stmxcsr(), own);
    EXPECT_LT(now(CLOCK_THREAD_CPUTIME_ID), kWork / 2);
    EXPECT_GE(now(CLOCK_PROCESS_CPUTIME_ID) - before, kWork);
    EXPECT_LT(now(CLOCK_PROCESS_CPUTIME_ID) - before, 2 * kWork);
  });
}

TEST(SetTidAddress, ReturnsTheTidAndIsClearedAtExit) {
  int word = -1;
  const auto entry = [](void* address) {
    if (sys(SYS_set_tid_address, address) != sys(SYS_gettid)) sys(SYS_exit_group, 1);
    return 0;
  };
  clone_on_stack(kThreadFlags, entry, &word);
  await_cleared(word);
  int unused = 0;
  EXPECT_THAT(sys(SYS_set_tid_address, &unused), Returns(gettid()));
}

TEST(Clone3, ForksAndWritesTheTid) {
  int tid = 0;
  clone_args args{.flags = CLONE_PARENT_SETTID,
                  .parent_tid = reinterpret_cast<uintptr_t>(&tid),
                  .exit_signal = SIGCHLD};
  const pid_t child = must(sys(SYS_clone3, &args, CLONE_ARGS_SIZE_VER0));
  if (child == 0) _exit(9);
  EXPECT_EQ(tid, child);
  EXPECT_THAT(wait_for(child), ExitsWith(9));
}

TEST(Clone3, CanClearHandlers) {
  catch_signal(SIGUSR1);
  signal(SIGUSR2, SIG_IGN);
  clone_args args{.flags = CLONE_CLEAR_SIGHAND, .exit_signal = SIGCHLD};
  const pid_t child = must(sys(SYS_clone3, &args, sizeof args));
  if (child == 0) {
    kill(getpid(), SIGUSR2);
    kill(getpid(), SIGUSR1);
    _exit(0);
  }
  EXPECT_THAT(wait_for(child), DiesOf(SIGUSR1));
}

TEST(Clone3, ChecksItsArguments) {
  const auto attempt = [](clone_args args) { return sys(SYS_clone3, &args, sizeof args); };
  EXPECT_THAT(attempt({.flags = SIGCHLD}), FailsWith(EINVAL));
  EXPECT_THAT(attempt({.flags = 1ULL << 62}), FailsWith(EINVAL));
  EXPECT_THAT(attempt({.exit_signal = 65}), FailsWith(EINVAL));
  EXPECT_THAT(attempt({.flags = kThreadFlags, .exit_signal = SIGCHLD}), FailsWith(EINVAL));
  EXPECT_THAT(attempt({.stack = kBadAddress}), FailsWith(EINVAL));
  EXPECT_THAT(attempt({.stack_size = kPage}), FailsWith(EINVAL));

  char* large = map_pages(2);
  large[kPage - 1] = 1;
  EXPECT_THAT(sys(SYS_clone3, large, CLONE_ARGS_SIZE_VER0 - 8), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_clone3, large, kPage), FailsWith(E2BIG));
  EXPECT_THAT(sys(SYS_clone3, large, kPage + 8), FailsWith(E2BIG));
  EXPECT_THAT(sys(SYS_clone3, kBadAddress, sizeof(clone_args)), FailsWith(EFAULT));
}

TEST(Exit, KeepsTheLowEightBits) {
  EXPECT_THAT(status_of([] { sys(SYS_exit, 0x1ab); }), ExitsWith(0xab));
  EXPECT_THAT(status_of([] { sys(SYS_exit_group, -1); }), ExitsWith(255));
}

TEST(Exit, GroupEndsBlockedAndSpinningThreads) {
  const auto body = [] {
    const Thread blocked([] { Gate().wait(); });
    const Thread spinning([] {
      for (;;) asm volatile("");
    });
    const Thread ending([] { sys(SYS_exit_group, 4); });
  };
  EXPECT_THAT(status_of(body), ExitsWith(4));
}

TEST(Exit, ProcessOutlivesItsFirstThread) {
  const Gate finish;
  const pid_t child = spawn([&] {
    new Thread([finish] {
      finish.wait();
      _exit(6);
    });
    sys(SYS_exit, 1);
  });
  settle();
  EXPECT_THAT(sys(SYS_wait4, child, nullptr, WNOHANG), Returns(0));
  finish.open();
  EXPECT_THAT(wait_for(child), ExitsWith(6));
}

TEST(Exit, ClosesDescriptorsBeforeBeingReaped) {
  const Pipe pipe = make_pipe();
  const pid_t child = spawn([] {});
  close(pipe.writer);
  EXPECT_EQ(read_some(pipe.reader), "");
  EXPECT_THAT(sys(SYS_kill, child, 0), Succeeds());
  EXPECT_THAT(wait_for(child), ExitsWith(0));
  EXPECT_THAT(sys(SYS_kill, child, 0), FailsWith(ESRCH));
}

TEST(Wait4, Errors) {
  EXPECT_THAT(sys(SYS_wait4, -1, nullptr, 0), FailsWith(ECHILD));
  EXPECT_THAT(sys(SYS_wait4, -1, nullptr, WNOHANG), FailsWith(ECHILD));
  EXPECT_THAT(sys(SYS_wait4, getpid(), nullptr, 0), FailsWith(ECHILD));
  EXPECT_THAT(sys(SYS_wait4, -1, nullptr, WNOWAIT), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_wait4, INT_MIN, nullptr, 0), FailsWith(ESRCH));
}

TEST(Wait4, BadAddressStillReaps) {
  EXPECT_THAT(sys(SYS_wait4, spawn([] {}), kBadAddress, 0), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_wait4, spawn([] {}), nullptr, 0, kBadAddress), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_wait4, -1, nullptr, 0), FailsWith(ECHILD));
}

TEST(Wait4, NoHangLeavesTheStatusAlone) {
  spawn_idle();
  int status = 123;
  EXPECT_THAT(sys(SYS_wait4, -1, &status, WNOHANG), Returns(0));
  EXPECT_EQ(status, 123);
}

TEST(Wait4, SelectsByProcessGroup) {
  const pid_t apart = spawn_idle();
  must(sys(SYS_setpgid, apart, apart));
  kill(apart, SIGKILL);
  const pid_t near = spawn([] {});
  EXPECT_THAT(sys(SYS_wait4, 0, nullptr, 0), Returns(near));
  EXPECT_THAT(sys(SYS_wait4, 0, nullptr, 0), FailsWith(ECHILD));
  EXPECT_THAT(sys(SYS_wait4, -apart, nullptr, 0), Returns(apart));
}

TEST(Wait4, SeesTheChildrenOfOtherThreads) {
  const pid_t child = spawn([] { _exit(2); });
  const Thread thread([&] {
    EXPECT_THAT(sys(SYS_wait4, child, nullptr, __WNOTHREAD), FailsWith(ECHILD));
    EXPECT_THAT(wait_for(child), ExitsWith(2));
  });
}

TEST(Wait4, ReportsTheChildsCpuTime) {
  rusage usage{};
  const pid_t child = spawn([] { burn_cpu(40 * kMillisecond); });
  ASSERT_THAT(sys(SYS_wait4, child, nullptr, 0, &usage), Returns(child));
  const long seconds = usage.ru_utime.tv_sec + usage.ru_stime.tv_sec;
  EXPECT_GE(seconds * 1'000'000 + usage.ru_utime.tv_usec + usage.ru_stime.tv_usec, 20'000);
}

TEST(Wait4, IsInterrupted) {
  const pid_t child = spawn_idle();
  keep_interrupting();
  EXPECT_THAT(sys(SYS_wait4, child, nullptr, 0), FailsWith(EINTR));
}

TEST(Waitid, DescribesAnExitAndCanLeaveTheZombie) {
  const pid_t child = spawn([] { _exit(42); });
  siginfo_t info{};
  ASSERT_THAT(sys(SYS_waitid, P_PID, child, &info, WEXITED | WNOWAIT), Returns(0));
  EXPECT_EQ(info.si_signo, SIGCHLD);
  EXPECT_EQ(info.si_code, CLD_EXITED);
  EXPECT_EQ(info.si_pid, child);
  EXPECT_EQ(info.si_uid, getuid());
  EXPECT_EQ(info.si_status, 42);
  EXPECT_THAT(sys(SYS_waitid, P_PGID, getpgrp(), nullptr, WEXITED), Returns(0));
  EXPECT_THAT(sys(SYS_waitid, P_ALL, 0, &info, WEXITED), FailsWith(ECHILD));
}

TEST(Waitid, DescribesStopContinueAndKill) {
  const pid_t child = spawn_idle();
  const struct {
    int signal, option, code;
  } steps[] = {{SIGSTOP, WSTOPPED, CLD_STOPPED},
               {SIGCONT, WCONTINUED, CLD_CONTINUED},
               {SIGKILL, WEXITED, CLD_KILLED}};
  for (const auto& step : steps) {
    kill(child, step.signal);
    siginfo_t info{};
    ASSERT_THAT(sys(SYS_waitid, P_ALL, 0, &info, step.option), Returns(0));
    EXPECT_EQ(info.si_code, step.code);
    EXPECT_EQ(info.si_status, step.signal);
  }
}

TEST(Waitid, NoHangZeroesThePid) {
  spawn_idle();
  siginfo_t info;
  memset(&info, 0xff, sizeof info);
  EXPECT_THAT(sys(SYS_waitid, P_ALL, 0, &info, WEXITED | WNOHANG), Returns(0));
  EXPECT_EQ(info.si_pid, 0);
  EXPECT_EQ(info.si_signo, 0);
}

TEST(Waitid, Errors) {
  const pid_t child = spawn([] {});
  siginfo_t info{};
  EXPECT_THAT(sys(SYS_waitid, P_ALL, 0, &info, WNOHANG), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_waitid, 99, 0, &info, WEXITED), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_waitid, P_PID, 0, &info, WEXITED), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_waitid, P_PID, kNoSuchPid, &info, WEXITED), FailsWith(ECHILD));
  EXPECT_THAT(sys(SYS_waitid, P_PID, child, kBadAddress, WEXITED), FailsWith(EFAULT));
}

}  // namespace
}  // namespace cordon::conformance
