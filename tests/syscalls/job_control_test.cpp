// Stopping and continuing processes, and orphaned process groups.

#include <sys/prctl.h>

#include "tests/syscalls/harness.h"

namespace cordon::conformance {
namespace {

void stop(pid_t child, Where where = {}) {
  must(sys(SYS_kill, child, SIGSTOP), where);
  EXPECT_THAT(wait_for(child, WUNTRACED, where), StopsWith(SIGSTOP));
}

TEST(Stop, EachChangeIsReportedOnceAndOnlyIfAsked) {
  const pid_t child = spawn_idle();
  kill(child, SIGSTOP);
  must(sys(SYS_waitid, P_PID, child, nullptr, WSTOPPED | WNOWAIT));
  EXPECT_THAT(sys(SYS_wait4, child, nullptr, WNOHANG), Returns(0));
  EXPECT_THAT(wait_for(child, WUNTRACED), StopsWith(SIGSTOP));
  EXPECT_THAT(sys(SYS_wait4, child, nullptr, WNOHANG | WUNTRACED), Returns(0));
  kill(child, SIGCONT);
  EXPECT_THAT(sys(SYS_wait4, child, nullptr, WNOHANG | WUNTRACED), Returns(0));
  EXPECT_THAT(wait_for(child, WCONTINUED), Continues());
  kill(child, SIGCONT);
  EXPECT_THAT(sys(SYS_wait4, child, nullptr, WNOHANG | WCONTINUED), Returns(0));
}

TEST(Stop, HaltsEveryThread) {
  auto& counter = shared<std::atomic<long>>();
  const pid_t child = spawn([&] {
    const Thread spinner([&] {
      for (;;) ++counter;
    });
  });
  eventually([&] { return counter > 0; });
  stop(child);
  const long at_stop = counter;
  settle();
  EXPECT_EQ(counter, at_stop);
  kill(child, SIGCONT);
  eventually([&] { return counter > at_stop; });
}

TEST(Stop, OnlyKillActsOnAStoppedProcess) {
  const pid_t patient = spawn_idle(), killed = spawn_idle();
  stop(patient);
  stop(killed);
  kill(patient, SIGTERM);
  kill(killed, SIGKILL);
  EXPECT_THAT(wait_for(killed), DiesOf(SIGKILL));
  settle();
  EXPECT_THAT(sys(SYS_wait4, patient, nullptr, WNOHANG), Returns(0));
  kill(patient, SIGCONT);
  EXPECT_THAT(wait_for(patient), DiesOf(SIGTERM));
}

TEST(Stop, ContinueWorksEvenIfBlocked) {
  block_signals(bit(SIGCONT));
  const pid_t child = spawn([] {
    raise(SIGSTOP);
    EXPECT_EQ(pending_signals(), bit(SIGCONT));
  });
  EXPECT_THAT(wait_for(child, WUNTRACED), StopsWith(SIGSTOP));
  kill(child, SIGCONT);
  EXPECT_THAT(wait_for(child), ExitsWith(0));
}

TEST(Stop, StopAndContinueSignalsCancelEachOther) {
  block_signals(bit(SIGCONT) | bit(SIGTSTP) | bit(SIGTTIN));
  raise(SIGTSTP);
  kill(getpid(), SIGTTIN);
  raise(SIGCONT);
  EXPECT_EQ(pending_signals(), bit(SIGCONT));
  kill(getpid(), SIGTSTP);
  EXPECT_EQ(pending_signals(), bit(SIGTSTP));
}

TEST(Stop, SignalsTheParent) {
  block_signals(bit(SIGCHLD));
  const pid_t child = spawn_idle();
  kill(child, SIGSTOP);
  siginfo_t info = take_signal(SIGCHLD);
  EXPECT_EQ(info.si_code, CLD_STOPPED);
  EXPECT_EQ(info.si_status, SIGSTOP);
  kill(child, SIGCONT);
  info = take_signal(SIGCHLD);
  EXPECT_EQ(info.si_code, CLD_CONTINUED);
  EXPECT_EQ(info.si_pid, child);
}

TEST(Stop, NoCldStopSilencesTheSignal) {
  catch_signal(SIGCHLD, SA_NOCLDSTOP);
  block_signals(bit(SIGCHLD));
  const pid_t child = spawn_idle();
  stop(child);
  kill(child, SIGKILL);
  EXPECT_EQ(take_signal(SIGCHLD).si_code, CLD_KILLED);
}

TEST(Stop, IsInvisibleToSleepsAndReads) {
  const Pipe pipe = make_pipe();
  const Gate started;
  const pid_t child = spawn([&] {
    const Thread reading([&] { EXPECT_EQ(read_some(pipe.reader, 1), "x"); });
    const Thread polling([] { EXPECT_THAT(sys(SYS_poll, nullptr, 0, 60), Returns(0)); });
    const timespec nap{0, 60 * kMillisecond};
    started.open();
    const int64_t start = now();
    EXPECT_THAT(sys(SYS_nanosleep, &nap, nullptr), Returns(0));
    EXPECT_GE(now() - start, nanoseconds(nap));
  });
  started.wait();
  settle();
  stop(child);
  kill(child, SIGCONT);
  write_all(pipe.writer, "x");
  EXPECT_THAT(wait_for(child), ExitsWith(0));
}

TEST(Stop, TerminalSignalsStopAJob) {
  for (const int signal : {SIGTSTP, SIGTTIN, SIGTTOU}) {
    const pid_t job = spawn_idle();
    must(sys(SYS_setpgid, job, job));
    kill(job, signal);
    EXPECT_THAT(wait_for(job, WUNTRACED), StopsWith(signal));
  }
}

// The test's own group is orphaned: no member has a parent elsewhere in the session.
TEST(OrphanedGroup, DiscardsTerminalStops) {
  const pid_t child = spawn([] {
    for (const int signal : {SIGTSTP, SIGTTIN, SIGTTOU}) raise(signal);
  });
  EXPECT_THAT(wait_for(child, WUNTRACED), ExitsWith(0));
}

// Runs a shell in a new session, which starts a job and exits. Returns the job, now our child.
pid_t abandon_job(bool stopped) {
  must(sys(SYS_prctl, PR_SET_CHILD_SUBREAPER, 1));
  pid_t& job = shared<pid_t>();
  in_child([&] {
    must(sys(SYS_setsid));
    job = spawn_idle();
    must(sys(SYS_setpgid, job, job));
    if (stopped) stop(job);
  });
  return job;
}

TEST(OrphanedGroup, IsHungUpIfAMemberIsStopped) {
  EXPECT_THAT(wait_for(abandon_job(true)), DiesOf(SIGHUP));
}

TEST(OrphanedGroup, IsLeftAloneIfRunning) {
  const pid_t job = abandon_job(false);
  kill(job, SIGTERM);
  EXPECT_THAT(wait_for(job), DiesOf(SIGTERM));
}

}  // namespace
}  // namespace cordon::conformance
