// A terminal's part in job control.

#include "tests/syscalls/pty.h"

namespace cordon::conformance {
namespace {

long open_own_terminal() { return sys(SYS_open, "/dev/tty", O_RDWR); }

pid_t spawn_job(FunctionRef<void()> body, Where where = {}) {
  const pid_t job = spawn(
      [&] {
        must(sys(SYS_setpgid, 0, 0));
        body();
      },
      where);
  setpgid(job, job);
  return job;
}

TEST(ControllingTerminal, IsAcquiredByALeaderThatOpensIt) {
  const Pty pty;
  EXPECT_THAT(open_own_terminal(), FailsWith(ENXIO));
  EXPECT_THAT(ask_for_pid(pty.slave, TIOCGPGRP), FailsWith(ENOTTY));
  in_child([&] {
    open_file(pty.path, O_RDWR);
    EXPECT_THAT(sys(SYS_ioctl, pty.slave, TIOCSCTTY, 0), FailsWith(EPERM));
    EXPECT_THAT(open_own_terminal(), FailsWith(ENXIO));
  });
  open_file(pty.path, O_RDWR);
  EXPECT_THAT(ask_for_pid(pty.slave, TIOCGSID), Returns(getpid()));
  EXPECT_THAT(ask_for_pid(pty.master, TIOCGPGRP), Returns(getpid()));
  in_child([] { write_all(must(open_own_terminal()), "hello"); });
  EXPECT_EQ(pty.screen(), "hello");
}

TEST(ControllingTerminal, BelongsToOneSession) {
  const Pty pty, other;
  pty.take_control();
  EXPECT_THAT(sys(SYS_ioctl, pty.slave, TIOCSCTTY, 0), Returns(0));
  EXPECT_THAT(sys(SYS_ioctl, other.slave, TIOCSCTTY, 0), FailsWith(EPERM));
  in_child([&] {
    must(sys(SYS_setsid));
    EXPECT_THAT(open_own_terminal(), FailsWith(ENXIO));
    EXPECT_THAT(sys(SYS_ioctl, pty.slave, TIOCSCTTY, 0), FailsWith(EPERM));
  });
}

TEST(ControllingTerminal, CanBeGivenUp) {
  const Pty pty;
  pty.take_control();
  block_signals(bit(SIGHUP));
  in_child([&] {
    EXPECT_THAT(sys(SYS_ioctl, pty.slave, TIOCNOTTY), Returns(0));
    EXPECT_THAT(open_own_terminal(), FailsWith(ENXIO));
  });
  EXPECT_EQ(pending_signals(), 0);
  EXPECT_THAT(sys(SYS_ioctl, pty.slave, TIOCNOTTY), Returns(0));
  EXPECT_EQ(pending_signals(), bit(SIGHUP));
  EXPECT_THAT(sys(SYS_ioctl, pty.slave, TIOCNOTTY), FailsWith(ENOTTY));
}

TEST(ControllingTerminal, HangUpSignalsTheLeader) {
  const Pty pty;
  pty.take_control();
  block_signals(bit(SIGHUP) | bit(SIGCONT));
  close(pty.master);
  EXPECT_EQ(take_signal(SIGHUP).si_code, SI_KERNEL);
  EXPECT_EQ(take_signal(SIGCONT).si_code, SI_KERNEL);
  EXPECT_THAT(open_own_terminal(), FailsWith(ENXIO));
}

TEST(ControllingTerminal, ExitOfTheLeaderHangsUpTheForeground) {
  const Pty pty;
  const Gate hung_up;
  in_child([&] {
    must(sys(SYS_setsid));
    pty.take_control();
    block_signals(bit(SIGHUP));
    must(pty.set_foreground(spawn_job([&] {
      take_signal(SIGHUP);
      hung_up.open();
    })));
  });
  hung_up.wait();
  EXPECT_THAT(sys(SYS_ioctl, pty.slave, TIOCSCTTY, 0), Returns(0)) << "it is free again";
}

TEST(Foreground, GetsTheSignalKeys) {
  const Pty pty;
  pty.take_control();
  const struct {
    const char* key;
    Expected outcome;
  } cases[] = {{"\3", DiesOf(SIGINT)}, {"\34", DiesOf(SIGQUIT)}, {"\32", StopsWith(SIGTSTP)}};
  signal(SIGTTOU, SIG_IGN);
  for (const auto& [key, outcome] : cases) {
    const pid_t job = spawn_job([] { pause(); });
    EXPECT_THAT(pty.set_foreground(job), Returns(0));
    EXPECT_THAT(ask_for_pid(pty.slave, TIOCGPGRP), Returns(job));
    pty.type(key);
    EXPECT_THAT(wait_for(job, WUNTRACED), outcome);
  }
}

TEST(Foreground, SignalKeyDiscardsInputUnlessToldNotTo) {
  const Pty pty;
  EXPECT_EQ(pty.line_after("lost\3kept\n"), "kept\n");
  EXPECT_TRUE(pty.screen().ends_with("^Ckept\r\n"));
  pty.change([](termios& settings) { settings.c_lflag |= NOFLSH; });
  EXPECT_EQ(pty.line_after("a\3b\n"), "ab\n");
  pty.change([](termios& settings) { settings.c_lflag &= ~ISIG; });
  EXPECT_EQ(pty.line_after("a\3b\n"), "a\3b\n");
}

TEST(Foreground, MustBeAGroupOfTheSession) {
  const Pty pty;
  EXPECT_THAT(pty.set_foreground(getpid()), FailsWith(ENOTTY));
  pty.take_control();
  const pid_t stranger = spawn([] {
    setsid();
    pause();
  });
  eventually([&] { return getsid(stranger) == stranger; });
  EXPECT_THAT(pty.set_foreground(stranger), FailsWith(EPERM));
  EXPECT_THAT(pty.set_foreground(kNoSuchPid), FailsWith(ESRCH));
  EXPECT_THAT(pty.set_foreground(-1), FailsWith(EINVAL));
}

TEST(Background, ReadStopsTheJobUntilItIsBroughtForward) {
  const Pty pty;
  pty.take_control();
  const pid_t job = spawn_job([&] { EXPECT_EQ(read_some(pty.slave), "line\n"); });
  EXPECT_THAT(wait_for(job, WUNTRACED), StopsWith(SIGTTIN));
  kill(job, SIGCONT);
  EXPECT_THAT(wait_for(job, WUNTRACED), StopsWith(SIGTTIN));
  must(pty.set_foreground(job));
  kill(job, SIGCONT);
  pty.type("line\n");
  EXPECT_THAT(wait_for(job, WUNTRACED), ExitsWith(0));
}

TEST(Background, ReadFailsIfTheJobCannotBeStopped) {
  const Pty pty;
  pty.take_control();
  char byte = 0;
  const pid_t job = spawn_job([&] {
    signal(SIGTTIN, SIG_IGN);
    EXPECT_THAT(sys(SYS_read, pty.slave, &byte, 1), FailsWith(EIO));
  });
  EXPECT_THAT(wait_for(job, WUNTRACED), ExitsWith(0));
  must(pty.set_foreground(spawn_job([] { pause(); })));
  EXPECT_THAT(sys(SYS_read, pty.slave, &byte, 1), FailsWith(EIO)) << "our group is orphaned";
}

TEST(Background, WriteStopsTheJobOnlyWithTostopButChangesAlwaysDo) {
  const Pty pty;
  pty.take_control();
  const auto outcome = [](FunctionRef<void()> body) {
    return wait_for(spawn_job(body), WUNTRACED);
  };
  const auto print = [&] { write_all(pty.slave, "x"); };
  EXPECT_THAT(outcome(print), ExitsWith(0));
  EXPECT_THAT(outcome([&] { pty.make_raw(); }), StopsWith(SIGTTOU));
  EXPECT_THAT(outcome([&] { must(pty.set_foreground(getpid())); }), StopsWith(SIGTTOU));
  pty.change([](termios& settings) { settings.c_lflag |= TOSTOP; });
  EXPECT_THAT(outcome(print), StopsWith(SIGTTOU));
  block_signals(bit(SIGTTOU));
  EXPECT_THAT(outcome(print), ExitsWith(0));
}

TEST(Background, AThreadTakesTheSignalThatItCausedIfTheFirstCannot) {
  const Pty pty;
  pty.take_control();
  const pid_t job = spawn_job([&] {
    catch_signal(SIGTTOU);
    const Gate is_held, is_done;
    const Thread other([&] {
      is_held.wait();
      EXPECT_THAT(sys(SYS_ioctl, pty.slave, TCXONC, TCOON), FailsWith(EINTR));
      is_done.open();
    });
    if (sys(SYS_clone, CLONE_VFORK | SIGCHLD) != 0) return;
    is_held.open();
    is_done.wait();
    _exit(0);
  });
  EXPECT_THAT(wait_for(job), ExitsWith(0));
}

}  // namespace
}  // namespace cordon::conformance
