// Sending, masking, queueing and waiting for signals, and the calls that they interrupt.

#include <sys/resource.h>
#include <sys/time.h>

#include "tests/syscalls/harness.h"

namespace cordon::conformance {
namespace {

constexpr int kRealtime = 40;
constexpr uint64_t kUnblockable = bit(SIGKILL) | bit(SIGSTOP);
constexpr uint64_t kRestorerFlag = 0x04000000;

// The kernel's layout, which is not libc's.
struct Action {
  void (*handler)(int);
  uint64_t flags;
  void (*restorer)();
  uint64_t mask;
};

Action action_of(int signal) {
  Action action{};
  must(sys(SYS_rt_sigaction, signal, nullptr, &action, 8));
  return action;
}

siginfo_t queued_info(int value, int code = SI_QUEUE) {
  siginfo_t info{};
  info.si_code = code;
  info.si_pid = 1234;
  info.si_int = value;
  return info;
}

long enqueue(int signal, int value) {
  const siginfo_t info = queued_info(value);
  return sys(SYS_rt_sigqueueinfo, getpid(), signal, &info);
}

long take_if_pending(uint64_t set, siginfo_t* info = nullptr) {
  const timespec zero{};
  return sys(SYS_rt_sigtimedwait, &set, info, &zero, 8);
}

// What handlers leave for their test to read.
std::vector<int> order;
uint64_t mask_in_handler;
int wake_fd;

void note_mask(int, siginfo_t*, void*) { mask_in_handler = blocked_signals(); }

TEST(Sigaction, StoresTheActionWithoutUnknownOrUnblockableBits) {
  constexpr uint64_t kUnsupportedFlag = 0x400;
  const Action action{exit, SA_RESTART | kRestorerFlag | kUnsupportedFlag, abort, ~uint64_t{0}};
  Action old{.handler = SIG_IGN};
  EXPECT_THAT(sys(SYS_rt_sigaction, 64, &action, &old, 8), Returns(0));
  EXPECT_EQ(old.handler, SIG_DFL);
  const Action stored = action_of(64);
  EXPECT_EQ(stored.handler, action.handler);
  EXPECT_EQ(stored.flags, SA_RESTART | kRestorerFlag);
  EXPECT_EQ(stored.restorer, action.restorer);
  EXPECT_EQ(stored.mask, ~kUnblockable);
}

TEST(Sigaction, Errors) {
  Action action{};
  for (const int signal : {0, -1, 65, SIGKILL, SIGSTOP}) {
    EXPECT_THAT(sys(SYS_rt_sigaction, signal, &action, nullptr, 8), FailsWith(EINVAL)) << signal;
  }
  EXPECT_THAT(sys(SYS_rt_sigaction, SIGKILL, nullptr, &action, 8), Returns(0));
  EXPECT_THAT(sys(SYS_rt_sigaction, SIGUSR1, &action, nullptr, 4), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_rt_sigaction, SIGUSR1, kBadAddress, nullptr, 8), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_rt_sigaction, SIGUSR1, nullptr, kBadAddress, 8), FailsWith(EFAULT));
}

TEST(Sigaction, DefaultActions) {
  const uint64_t harmless = bit(SIGCHLD) | bit(SIGCONT) | bit(SIGURG) | bit(SIGWINCH);
  const uint64_t stopping = bit(SIGSTOP) | bit(SIGTSTP) | bit(SIGTTIN) | bit(SIGTTOU);
  for (int signal = 1; signal <= 64; ++signal) {
    if ((stopping & bit(signal)) != 0) continue;
    const int status = status_of([&] {
      const Action default_action{};
      sys(SYS_rt_sigaction, signal, &default_action, nullptr, 8);
      sys(SYS_kill, getpid(), signal);
    });
    EXPECT_THAT(status, (harmless & bit(signal)) != 0 ? ExitsWith(0) : DiesOf(signal)) << signal;
  }
}

TEST(Sigaction, HandlerRunsWithItsSignalAndMaskBlocked) {
  block_signals(bit(SIGHUP));
  handle_signal(SIGUSR1, note_mask, 0, bit(SIGTERM));
  raise(SIGUSR1);
  EXPECT_EQ(mask_in_handler, bit(SIGHUP) | bit(SIGUSR1) | bit(SIGTERM));
  EXPECT_EQ(blocked_signals(), bit(SIGHUP));
}

TEST(Sigaction, NoDeferLeavesTheSignalUnblocked) {
  handle_signal(SIGUSR1, note_mask, SA_NODEFER, bit(SIGTERM));
  raise(SIGUSR1);
  EXPECT_EQ(mask_in_handler, bit(SIGTERM));
}

TEST(Sigaction, ResetHandRunsOnce) {
  catch_signal(SIGUSR1, SA_RESETHAND);
  raise(SIGUSR1);
  EXPECT_EQ(times_caught(SIGUSR1), 1);
  EXPECT_EQ(action_of(SIGUSR1).handler, SIG_DFL);
}

TEST(Sigaction, IgnoringDiscardsWhatIsPending) {
  block_signals(bit(SIGUSR1) | bit(SIGWINCH));
  raise(SIGUSR1);
  kill(getpid(), SIGWINCH);
  EXPECT_EQ(pending_signals(), bit(SIGUSR1) | bit(SIGWINCH));
  signal(SIGUSR1, SIG_IGN);
  signal(SIGWINCH, SIG_DFL);
  EXPECT_EQ(pending_signals(), 0);
  raise(SIGUSR1);
  EXPECT_EQ(pending_signals(), bit(SIGUSR1)) << "a blocked signal is kept even if ignored";
}

TEST(Sigchld, DescribesTheExit) {
  block_signals(bit(SIGCHLD));
  const pid_t child = spawn([] { _exit(3); });
  const siginfo_t info = take_signal(SIGCHLD);
  EXPECT_EQ(info.si_code, CLD_EXITED);
  EXPECT_EQ(info.si_pid, child);
  EXPECT_EQ(info.si_uid, getuid());
  EXPECT_EQ(info.si_status, 3);
  EXPECT_THAT(sys(SYS_wait4, child, nullptr, WNOHANG), Returns(child));
}

TEST(Sigchld, IgnoringItLeavesNoZombies) {
  signal(SIGCHLD, SIG_IGN);
  spawn([] { settle(); });
  EXPECT_THAT(sys(SYS_wait4, -1, nullptr, 0), FailsWith(ECHILD));
}

TEST(Sigchld, NoCldWaitStillSignals) {
  catch_signal(SIGCHLD, SA_NOCLDWAIT | SA_RESTART);
  spawn([] {});
  EXPECT_THAT(sys(SYS_wait4, -1, nullptr, 0), FailsWith(ECHILD));
  eventually([] { return times_caught(SIGCHLD) == 1; });
}

TEST(Sigprocmask, BlocksUnblocksAndSets) {
  const auto change = [](int how, uint64_t set) {
    must(sys(SYS_rt_sigprocmask, how, &set, &set, 8));
    return set;
  };
  EXPECT_EQ(change(SIG_BLOCK, 0b0110), 0);
  EXPECT_EQ(change(SIG_UNBLOCK, 0b1100), 0b0110);
  EXPECT_EQ(change(SIG_SETMASK, ~uint64_t{0}), 0b0010);
  EXPECT_EQ(blocked_signals(), ~kUnblockable);
}

TEST(Sigprocmask, Errors) {
  uint64_t set = 0;
  EXPECT_THAT(sys(SYS_rt_sigprocmask, 3, &set, nullptr, 8), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_rt_sigprocmask, 3, nullptr, &set, 8), Returns(0));
  EXPECT_THAT(sys(SYS_rt_sigprocmask, SIG_BLOCK, &set, nullptr, 16), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_rt_sigprocmask, SIG_BLOCK, kBadAddress, nullptr, 8), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_rt_sigprocmask, SIG_BLOCK, nullptr, kBadAddress, 8), FailsWith(EFAULT));
  // libunwind probes memory this way: the address is checked before the operation.
  EXPECT_THAT(sys(SYS_rt_sigprocmask, -1, kBadAddress, nullptr, 8), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_rt_sigpending, kBadAddress, 8), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_rt_sigpending, &set, 9), FailsWith(EINVAL));
}

TEST(Sigprocmask, UnblockingDeliversBeforeReturning) {
  catch_signal(SIGUSR1);
  block_signals(bit(SIGUSR1));
  raise(SIGUSR1);
  EXPECT_EQ(times_caught(SIGUSR1), 0);
  unblock_signals(bit(SIGUSR1));
  EXPECT_EQ(times_caught(SIGUSR1), 1);
}

TEST(Kill, NamesTheSender) {
  catch_signal(SIGUSR1);
  EXPECT_THAT(sys(SYS_kill, getpid(), SIGUSR1), Returns(0));
  EXPECT_EQ(last_caught().si_signo, SIGUSR1);
  EXPECT_EQ(last_caught().si_code, SI_USER);
  EXPECT_EQ(last_caught().si_pid, getpid());
  EXPECT_EQ(last_caught().si_uid, getuid());
  EXPECT_THAT(sys(SYS_tkill, gettid(), SIGUSR1), Returns(0));
  EXPECT_EQ(last_caught().si_code, SI_TKILL);
  EXPECT_THAT(sys(SYS_tgkill, getpid(), gettid(), SIGUSR1), Returns(0));
  EXPECT_EQ(last_caught().si_code, SI_TKILL);
  EXPECT_EQ(last_caught().si_pid, getpid());
  EXPECT_EQ(times_caught(SIGUSR1), 3);
}

TEST(Kill, Errors) {
  EXPECT_THAT(sys(SYS_kill, getpid(), 65), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_kill, getpid(), -1), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_kill, kNoSuchPid, 0), FailsWith(ESRCH));
  EXPECT_THAT(sys(SYS_kill, -kNoSuchPid, 0), FailsWith(ESRCH));
  EXPECT_THAT(sys(SYS_kill, INT_MIN, 0), FailsWith(ESRCH));
  EXPECT_THAT(sys(SYS_tkill, 0, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_tkill, kNoSuchPid, 0), FailsWith(ESRCH));
  EXPECT_THAT(sys(SYS_tgkill, -1, gettid(), 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_tgkill, getpid(), gettid(), 65), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_tgkill, getpid(), spawn_idle(), 0), FailsWith(ESRCH));
}

TEST(Kill, ReachesAWholeGroupAndNoOther) {
  const pid_t leader = spawn_idle(), member = spawn_idle(), neighbour = spawn_idle();
  must(sys(SYS_setpgid, leader, leader));
  must(sys(SYS_setpgid, member, leader));
  catch_signal(SIGUSR2);
  EXPECT_THAT(sys(SYS_kill, 0, SIGUSR2), Returns(0));
  EXPECT_EQ(times_caught(SIGUSR2), 1);
  EXPECT_THAT(wait_for(neighbour), DiesOf(SIGUSR2));
  EXPECT_THAT(sys(SYS_kill, -leader, SIGTERM), Returns(0));
  EXPECT_THAT(wait_for(leader), DiesOf(SIGTERM));
  EXPECT_THAT(wait_for(member), DiesOf(SIGTERM));
}

TEST(Kill, GoesToAThreadThatDoesNotBlockIt) {
  static std::atomic<pid_t> receiver;
  handle_signal(SIGUSR1, [](int, siginfo_t*, void*) { receiver = gettid(); });
  const Thread thread([] { eventually([] { return receiver != 0; }); });
  block_signals(bit(SIGUSR1));
  kill(getpid(), SIGUSR1);
  eventually([] { return receiver != 0; });
  EXPECT_EQ(receiver, thread.tid());
}

TEST(Kill, ThreadSignalIsPendingOnlyThere) {
  block_signals(bit(SIGUSR1) | bit(SIGUSR2));
  const Gate sent;
  Thread thread([&] {
    sent.wait();
    EXPECT_EQ(pending_signals(), bit(SIGUSR1) | bit(SIGUSR2));
  });
  must(sys(SYS_tgkill, getpid(), thread.tid(), SIGUSR1));
  must(sys(SYS_kill, getpid(), SIGUSR2));
  sent.open();
  thread.join();
  EXPECT_EQ(pending_signals(), bit(SIGUSR2));
}

TEST(Kill, FatalSignalToOneThreadEndsThemAll) {
  const auto body = [] {
    const Thread thread([] { Gate().wait(); });
    sys(SYS_tgkill, getpid(), thread.tid(), SIGTERM);
    Gate().wait();
  };
  EXPECT_THAT(status_of(body), DiesOf(SIGTERM));
}

TEST(Queue, StandardSignalsMergeAndKeepTheFirstInfo) {
  block_signals(bit(SIGUSR1));
  EXPECT_THAT(enqueue(SIGUSR1, 1), Returns(0));
  EXPECT_THAT(enqueue(SIGUSR1, 2), Returns(0));
  const siginfo_t info = take_signal(SIGUSR1);
  EXPECT_EQ(info.si_int, 1);
  EXPECT_EQ(info.si_code, SI_QUEUE);
  EXPECT_EQ(info.si_pid, 1234);
  EXPECT_EQ(pending_signals(), 0);
}

TEST(Queue, LowestNumberFirstThenFirstSent) {
  block_signals(~uint64_t{0});
  enqueue(kRealtime + 1, 5);
  enqueue(kRealtime, 3);
  enqueue(SIGTERM, 2);
  enqueue(kRealtime, 4);
  enqueue(SIGHUP, 1);
  for (int expected = 1; expected <= 5; ++expected) {
    siginfo_t info{};
    must(take_if_pending(~uint64_t{0}, &info));
    EXPECT_EQ(info.si_int, expected);
  }
}

TEST(Queue, ThreadSignalsAndFaultSignalsGoFirst) {
  block_signals(~uint64_t{0});
  kill(getpid(), SIGHUP);
  kill(getpid(), SIGSEGV);
  raise(SIGTERM);
  for (const int expected : {SIGTERM, SIGSEGV, SIGHUP}) {
    EXPECT_THAT(take_if_pending(~uint64_t{0}), Returns(expected));
  }
}

// Each delivery pushes a frame before any handler runs.
TEST(Queue, HandlersUnblockedTogetherRunInReverse) {
  for (const int signal : {SIGHUP, SIGUSR1, kRealtime}) {
    handle_signal(signal, [](int number, siginfo_t*, void*) { order.push_back(number); });
    block_signals(bit(signal));
    raise(signal);
  }
  unblock_signals(~uint64_t{0});
  EXPECT_EQ(order, (std::vector{kRealtime, SIGUSR1, SIGHUP}));
}

TEST(Queue, IsBoundedByTheLimit) {
  const rlimit none{0, 0};
  must(sys(SYS_setrlimit, RLIMIT_SIGPENDING, &none));
  block_signals(bit(kRealtime) | bit(SIGUSR1));
  EXPECT_THAT(enqueue(kRealtime, 1), FailsWith(EAGAIN));
  EXPECT_THAT(sys(SYS_kill, getpid(), SIGUSR1), Returns(0));
  EXPECT_EQ(pending_signals(), bit(SIGUSR1));
}

TEST(Queue, SenderCannotPoseAsTheKernel) {
  const pid_t child = spawn_idle();
  for (const int code : {int{SI_USER}, int{SI_TKILL}, int{SI_KERNEL}}) {
    const siginfo_t info = queued_info(0, code);
    EXPECT_THAT(sys(SYS_rt_sigqueueinfo, child, SIGURG, &info), FailsWith(EPERM));
    EXPECT_THAT(sys(SYS_rt_tgsigqueueinfo, child, child, SIGURG, &info), FailsWith(EPERM));
    EXPECT_THAT(sys(SYS_rt_sigqueueinfo, getpid(), SIGURG, &info), Returns(0));
  }
}

TEST(Queue, ToOneThread) {
  block_signals(bit(kRealtime));
  const Thread thread([] { EXPECT_EQ(take_signal(kRealtime).si_int, 77); });
  const siginfo_t info = queued_info(77);
  EXPECT_THAT(sys(SYS_rt_tgsigqueueinfo, getpid(), thread.tid(), kRealtime, &info), Returns(0));
  EXPECT_EQ(pending_signals(), 0);
}

TEST(Queue, Errors) {
  const siginfo_t info = queued_info(0);
  const pid_t self = getpid();
  EXPECT_THAT(enqueue(65, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_rt_sigqueueinfo, kNoSuchPid, SIGURG, &info), FailsWith(ESRCH));
  EXPECT_THAT(sys(SYS_rt_sigqueueinfo, self, SIGURG, kBadAddress), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_rt_tgsigqueueinfo, self, 0, SIGURG, &info), FailsWith(EINVAL));
  const siginfo_t forged = queued_info(0, SI_USER);
  EXPECT_THAT(sys(SYS_rt_tgsigqueueinfo, 0, kNoSuchPid, SIGURG, &forged), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_rt_tgsigqueueinfo, self, kNoSuchPid, SIGURG, &info), FailsWith(ESRCH));
  EXPECT_THAT(sys(SYS_rt_tgsigqueueinfo, self, self, SIGURG, kBadAddress), FailsWith(EFAULT));
}

TEST(Sigtimedwait, TakesTheSignalInsteadOfItsHandler) {
  catch_signal(SIGUSR1);
  block_signals(bit(SIGUSR1));
  const pid_t sender = spawn([] {
    settle();
    kill(getppid(), SIGUSR1);
  });
  EXPECT_EQ(take_signal(SIGUSR1).si_pid, sender);
  EXPECT_EQ(times_caught(SIGUSR1), 0);
  EXPECT_EQ(blocked_signals(), bit(SIGUSR1));
}

TEST(Sigtimedwait, TimesOut) {
  const uint64_t set = bit(SIGUSR1);
  const timespec brief{0, 10 * kMillisecond};
  const int64_t start = now();
  EXPECT_THAT(sys(SYS_rt_sigtimedwait, &set, nullptr, &brief, 8), FailsWith(EAGAIN));
  EXPECT_GE(now() - start, nanoseconds(brief));
}

TEST(Sigtimedwait, Errors) {
  const uint64_t set = bit(SIGUSR1);
  const timespec invalid{0, -1};
  EXPECT_THAT(sys(SYS_rt_sigtimedwait, &set, nullptr, &invalid, 8), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_rt_sigtimedwait, &set, nullptr, nullptr, 7), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_rt_sigtimedwait, kBadAddress, nullptr, nullptr, 8), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_rt_sigtimedwait, &set, nullptr, kBadAddress, 8), FailsWith(EFAULT));
  block_signals(set);
  raise(SIGUSR1);
  EXPECT_THAT(sys(SYS_rt_sigtimedwait, &set, kBadAddress, nullptr, 8), FailsWith(EFAULT));
  keep_interrupting(SA_RESTART);
  EXPECT_THAT(sys(SYS_rt_sigtimedwait, &set, nullptr, nullptr, 8), FailsWith(EINTR));
}

TEST(Sigsuspend, HandlerSeesTheTemporaryMask) {
  handle_signal(SIGUSR1, note_mask, SA_RESTART);
  block_signals(bit(SIGUSR1) | bit(SIGHUP));
  raise(SIGUSR1);
  const uint64_t temporary = bit(SIGTERM);
  EXPECT_THAT(sys(SYS_rt_sigsuspend, &temporary, 8), FailsWith(EINTR));
  EXPECT_EQ(mask_in_handler, bit(SIGTERM) | bit(SIGUSR1));
  EXPECT_EQ(blocked_signals(), bit(SIGUSR1) | bit(SIGHUP));
}

TEST(Sigsuspend, OutlastsSignalsThatRunNoHandler) {
  block_signals(bit(SIGWINCH) | bit(SIGALRM));
  raise(SIGWINCH);
  keep_interrupting();
  const uint64_t none = 0;
  EXPECT_THAT(sys(SYS_rt_sigsuspend, &none, 8), FailsWith(EINTR));
  EXPECT_EQ(times_caught(SIGALRM), 1);
  EXPECT_EQ(blocked_signals(), bit(SIGWINCH) | bit(SIGALRM));
}

TEST(Sigsuspend, Errors) {
  const uint64_t none = 0;
  EXPECT_THAT(sys(SYS_rt_sigsuspend, &none, 4), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_rt_sigsuspend, kBadAddress, 8), FailsWith(EFAULT));
}

TEST(Restart, WaitsForTimeOrEventsNeverRestartAfterAHandler) {
  keep_interrupting(SA_RESTART);
  const timespec long_time{1000, 0};
  EXPECT_THAT(sys(SYS_pause), FailsWith(EINTR));
  EXPECT_THAT(sys(SYS_nanosleep, &long_time, nullptr), FailsWith(EINTR));
  EXPECT_THAT(sys(SYS_poll, nullptr, 0, -1), FailsWith(EINTR));
  EXPECT_THAT(sys(SYS_select, 0, nullptr, nullptr, nullptr, nullptr), FailsWith(EINTR));
}

TEST(Restart, ReadRestartsOnlyIfAsked) {
  const Pipe pipe = make_pipe();
  char byte = 0;
  keep_interrupting();
  EXPECT_THAT(sys(SYS_read, pipe.reader, &byte, 1), FailsWith(EINTR));
  wake_fd = pipe.writer;
  const auto write_on_third = [](int, siginfo_t*, void*) {
    static int count = 0;
    if (++count == 3) sys(SYS_write, wake_fd, "x", 1);
  };
  handle_signal(SIGALRM, write_on_third, SA_RESTART);
  EXPECT_THAT(sys(SYS_read, pipe.reader, &byte, 1), Returns(1));
}

TEST(Restart, WaitRestarts) {
  const pid_t child = spawn([] {
    for (int i = 0; i < 3; ++i) settle();
  });
  keep_interrupting(SA_RESTART);
  EXPECT_THAT(sys(SYS_wait4, child, nullptr, 0), Returns(child));
}

TEST(Restart, PartialWriteReturnsItsCount) {
  const Pipe pipe = make_pipe();
  const long capacity = must(sys(SYS_fcntl, pipe.writer, F_GETPIPE_SZ));
  const std::string bytes = pattern(2 * capacity);
  keep_interrupting(SA_RESTART);
  EXPECT_THAT(sys(SYS_write, pipe.writer, bytes, bytes.size()), Returns(capacity));
}

TEST(Restart, IgnoredSignalsDoNotInterrupt) {
  keep_interrupting();
  signal(SIGALRM, SIG_IGN);
  spawn([] {});
  EXPECT_THAT(sys(SYS_poll, nullptr, 0, 30), Returns(0));
}

TEST(Restart, RestartSyscallWithNothingToRestartIsInterrupted) {
  // Returning from a handler forgets any earlier call.
  catch_signal(SIGUSR1);
  raise(SIGUSR1);
  EXPECT_THAT(sys(SYS_restart_syscall), FailsWith(EINTR));
}

}  // namespace
}  // namespace cordon::conformance
