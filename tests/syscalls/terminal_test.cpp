// Pseudo-terminals and their line discipline.

#include <sys/epoll.h>
#include <sys/sysmacros.h>

#include "tests/syscalls/pty.h"

namespace cordon::conformance {
namespace {

TEST(Pty, SlaveIsLockedAtFirst) {
  const int master = open_file("/dev/ptmx", O_RDWR | O_NOCTTY);
  int number = -1;
  EXPECT_THAT(sys(SYS_ioctl, master, TIOCGPTN, &number), Returns(0));
  const std::string path = "/dev/pts/" + std::to_string(number);
  EXPECT_TRUE(S_ISCHR(stat_of(path).st_mode));
  EXPECT_EQ(stat_of(path).st_rdev, makedev(136, number));
  EXPECT_EQ(stat_of(path).st_uid, geteuid());
  EXPECT_THAT(sys(SYS_open, path, O_RDWR | O_NOCTTY), FailsWith(EIO));
}

TEST(Pty, SlaveCanBeOpenedFromTheMasterAndNamed) {
  const Pty pty;
  const int peer = must(sys(SYS_ioctl, pty.master, TIOCGPTPEER, O_RDWR | O_NOCTTY));
  EXPECT_STREQ(ttyname(peer), pty.path.c_str());
  EXPECT_NE(Pty().path, pty.path);
}

TEST(Pty, Errors) {
  const Pty pty;
  for (const long request : {TCGETS, TCSETS, TIOCGWINSZ, TIOCSWINSZ, FIONREAD}) {
    EXPECT_THAT(sys(SYS_ioctl, pty.slave, request, kBadAddress), FailsWith(EFAULT)) << request;
  }
  EXPECT_THAT(ask_for_pid(pty.slave, TIOCGPTN), FailsWith(ENOTTY));
  EXPECT_THAT(sys(SYS_ioctl, pty.slave, TCFLSH, 9), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_lseek, pty.slave, 0, SEEK_SET), FailsWith(ESPIPE));
  EXPECT_THAT(sys(SYS_write, pty.master, kBadAddress, 1), FailsWith(EFAULT));
}

TEST(Pty, MasterReadsAnErrorWhileNoSlaveIsOpen) {
  const Pty pty;
  write_all(pty.slave, "last");
  close(pty.slave);
  EXPECT_EQ(read_exactly(pty.master, 4), "last");
  char byte = 0;
  EXPECT_THAT(sys(SYS_read, pty.master, &byte, 1), FailsWith(EIO));
  EXPECT_EQ(readiness(pty.master), POLLOUT | POLLHUP);
  open_file(pty.path, O_RDWR | O_NOCTTY);
  EXPECT_EQ(readiness(pty.master), POLLOUT);
}

TEST(Pty, ClosingTheMasterHangsUpTheSlave) {
  const Pty pty;
  close(pty.master);
  EXPECT_NE(readiness(pty.slave) & POLLHUP, 0);
  EXPECT_EQ(read_some(pty.slave), "");
  EXPECT_THAT(sys(SYS_write, pty.slave, "x", 1), FailsWith(EIO));
  termios settings{};
  EXPECT_THAT(sys(SYS_ioctl, pty.slave, TCGETS, &settings), FailsWith(EIO));
}

TEST(Pty, ExclusiveSlaveRefusesFurtherOpens) {
  const Pty pty;
  drop_capabilities();
  must(sys(SYS_ioctl, pty.slave, TIOCEXCL));
  EXPECT_THAT(sys(SYS_open, pty.path, O_RDWR | O_NOCTTY), FailsWith(EBUSY));
  must(sys(SYS_ioctl, pty.slave, TIOCNXCL));
  EXPECT_THAT(sys(SYS_open, pty.path, O_RDWR | O_NOCTTY), Succeeds());
}

TEST(Pty, OwnerMayChangeTheSlavesMode) {
  const Pty pty;
  EXPECT_THAT(sys(SYS_chmod, pty.path, 0602), Returns(0));
  EXPECT_EQ(stat_of(pty.slave).st_mode, S_IFCHR | 0602);
}

TEST(Pty, PacketsCarryDataOrEvents) {
  const Pty pty;
  const int on = 1;
  must(sys(SYS_ioctl, pty.master, TIOCPKT, &on));
  write_all(pty.slave, "x");
  EXPECT_EQ(read_some(pty.master), std::string({TIOCPKT_DATA, 'x'}));
  must(sys(SYS_ioctl, pty.slave, TCFLSH, TCIFLUSH));
  await_events(pty.master, POLLPRI);
  EXPECT_EQ(read_some(pty.master), std::string({TIOCPKT_FLUSHREAD}));
}

TEST(Termios, SpeedsAreNumbersInTheSecondForm) {
  const Pty pty;
  termios2 wide{};
  must(sys(SYS_ioctl, pty.slave, TCGETS2, &wide));
  EXPECT_EQ(wide.c_ispeed, 38400);
  wide.c_cflag = (wide.c_cflag & ~CBAUD) | BOTHER;
  wide.c_ospeed = 12345;
  must(sys(SYS_ioctl, pty.slave, TCSETS2, &wide));
  must(sys(SYS_ioctl, pty.slave, TCGETS2, &wide));
  EXPECT_EQ(wide.c_ispeed, 12345);
  pty.change([](termios& old) { old.c_cflag = (old.c_cflag & ~CBAUD) | B115200; });
  must(sys(SYS_ioctl, pty.slave, TCGETS2, &wide));
  EXPECT_EQ(wide.c_ospeed, 115200);
}

TEST(Termios, TheShortFormLeavesTheRestAlone) {
  const Pty pty;
  pty.change([](termios& old) { old.c_cflag |= CRTSCTS; });
  uint16_t words[9]{};
  must(sys(SYS_ioctl, pty.slave, TCGETA, words));
  EXPECT_EQ(words[0], ICRNL | IXON);
  words[3] = ISIG;
  must(sys(SYS_ioctl, pty.slave, TCSETAF, words));
  const termios settings = pty.settings();
  EXPECT_EQ(settings.c_lflag, ISIG);
  EXPECT_NE(settings.c_cflag & CRTSCTS, 0);
  EXPECT_EQ(settings.c_cc[VSUSP], '\32');
}

TEST(Termios, NothingIsLockedAndLockingTakesPrivilege) {
  const Pty pty;
  termios locks = pty.settings();
  ASSERT_THAT(sys(SYS_ioctl, pty.slave, TIOCGLCKTRMIOS, &locks), Returns(0));
  EXPECT_EQ(locks.c_iflag | locks.c_oflag | locks.c_cflag | locks.c_lflag, 0);
  drop_capabilities();
  EXPECT_THAT(sys(SYS_ioctl, pty.slave, TIOCSLCKTRMIOS, &locks), FailsWith(EPERM));
}

TEST(Termios, Defaults) {
  const termios settings = Pty().settings();
  EXPECT_EQ(settings.c_iflag, ICRNL | IXON);
  EXPECT_EQ(settings.c_oflag, OPOST | ONLCR);
  EXPECT_EQ(settings.c_cflag, B38400 | CS8 | CREAD);
  EXPECT_EQ(settings.c_lflag, ISIG | ICANON | ECHO | ECHOE | ECHOK | ECHOCTL | ECHOKE | IEXTEN);
  const char characters[NCCS] = "\3\34\177\25\4\0\1\0\21\23\32\0\22\17\27\26";
  EXPECT_EQ(memcmp(settings.c_cc, characters, NCCS), 0);
}

TEST(Termios, MasterReachesTheSettingsOfTheSlave) {
  const Pty pty;
  termios settings = pty.settings();
  settings.c_cc[VINTR] = 'q';
  EXPECT_THAT(sys(SYS_ioctl, pty.master, TCSETSW, &settings), Returns(0));
  EXPECT_EQ(pty.settings().c_cc[VINTR], 'q');
  termios2 with_speeds{};
  EXPECT_THAT(sys(SYS_ioctl, pty.slave, TCGETS2, &with_speeds), Returns(0));
  EXPECT_EQ(with_speeds.c_ospeed, 38400);
}

TEST(Termios, FlushingDiscardsInput) {
  const Pty pty;
  pty.type("one\n");
  pty.await_unread(4);
  EXPECT_THAT(sys(SYS_ioctl, pty.slave, TCFLSH, TCIFLUSH), Returns(0));
  pty.type("three\n");
  pty.await_unread(6);
  const termios settings = pty.settings();
  EXPECT_THAT(sys(SYS_ioctl, pty.slave, TCSETSF, &settings), Returns(0));
  EXPECT_EQ(unread(pty.slave), 0);
  EXPECT_THAT(sys(SYS_ioctl, pty.slave, TCSBRK, 1), Returns(0)) << "this is tcdrain";
}

TEST(Canonical, ReadsOneLineAtATime) {
  const Pty pty;
  pty.type("one\rtwo\nthr");
  pty.await_unread(8);
  EXPECT_EQ(read_some(pty.slave), "one\n");
  EXPECT_EQ(read_some(pty.slave, 2), "tw");
  EXPECT_EQ(read_some(pty.slave), "o\n");
  EXPECT_EQ(readiness(pty.slave), POLLOUT);
  EXPECT_EQ(pty.line_after("ee\n"), "three\n");
  EXPECT_EQ(pty.screen(), "one\r\ntwo\r\nthree\r\n");
}

TEST(Canonical, EndOfFileEndsALineAndIsDropped) {
  const Pty pty;
  EXPECT_EQ(pty.line_after("ab\4"), "ab");
  EXPECT_EQ(pty.line_after("\4"), "");
  pty.change([](termios& settings) { settings.c_cc[VEOL] = ';'; });
  EXPECT_EQ(pty.line_after("cd;"), "cd;");
  EXPECT_EQ(pty.screen(), "abcd;");
}

TEST(Canonical, Editing) {
  const Pty pty;
  EXPECT_EQ(pty.line_after("\177abx\177c\n"), "abc\n");
  EXPECT_EQ(pty.screen(), "abx\b \bc\r\n");
  EXPECT_EQ(pty.line_after("xy\25z\n"), "z\n");
  EXPECT_EQ(pty.screen(), "xy\b \b\b \bz\r\n");
  EXPECT_EQ(pty.line_after("one two  \27three\n"), "one three\n");
  EXPECT_EQ(pty.line_after("\26\177\26\3\26\n\n"), "\177\3\n\n");
}

TEST(Canonical, ErasesWholeUtf8Characters) {
  const Pty pty;
  EXPECT_EQ(pty.line_after("a\xc3\xa9\177\n"), "a\xc3\n");
  pty.change([](termios& settings) { settings.c_iflag |= IUTF8; });
  EXPECT_EQ(pty.line_after("a\xc3\xa9\177\n"), "a\n");
}

TEST(Canonical, OverlongLineIsCutButStillEnds) {
  const Pty pty;
  pty.change([](termios& settings) { settings.c_lflag &= ~ECHO; });
  const std::string line = pty.line_after(std::string(5000, 'x') + "\n");
  EXPECT_EQ(line.size(), 4096);
  EXPECT_TRUE(line.ends_with('\n'));
}

TEST(Canonical, LeavingItReleasesAnUnfinishedLine) {
  const Pty pty;
  pty.type("abc");
  EXPECT_EQ(read_exactly(pty.master, 3), "abc");
  pty.make_raw();
  EXPECT_EQ(read_some(pty.slave), "abc");
}

TEST(Echo, ShowsControlCharactersOrNothing) {
  const Pty pty;
  EXPECT_EQ(pty.line_after("\1\t\33\n"), "\1\t\33\n");
  EXPECT_EQ(pty.screen(), "^A\t^[\r\n");
  pty.change([](termios& settings) { settings.c_lflag = ICANON | ECHONL; });
  EXPECT_EQ(pty.line_after("secret\n"), "secret\n");
  EXPECT_EQ(pty.screen(), "\r\n");
}

TEST(Translation, OfInput) {
  const Pty pty;
  pty.make_raw(2);
  const auto translate = [&](tcflag_t flags, const std::string& keys) {
    pty.change([&](termios& settings) { settings.c_iflag = flags; });
    return pty.line_after(keys);
  };
  EXPECT_EQ(translate(IGNCR, "a\rb"), "ab");
  EXPECT_EQ(translate(INLCR, "a\n"), "a\r");
  EXPECT_EQ(translate(ISTRIP, "\xe1\xe2"), "ab");
}

TEST(Translation, OfOutput) {
  const Pty pty;
  const auto translate = [&](tcflag_t flags, const std::string& text) {
    pty.change([&](termios& settings) { settings.c_oflag = flags; });
    EXPECT_THAT(sys(SYS_write, pty.slave, text, text.size()), Returns(text.size()));
    return pty.screen();
  };
  EXPECT_EQ(translate(OPOST | ONLCR | XTABS, "\nab\tc"), "\r\nab      c");
  EXPECT_EQ(translate(OPOST | OCRNL, "\r"), "\n");
  EXPECT_EQ(translate(ONLCR, "\n"), "\n");
}

TEST(Raw, PassesEveryByteInBulk) {
  const Pty pty;
  pty.make_raw();
  std::string bytes(200'000, '\0');
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(i + i / 256);
  const Thread typing([&] { pty.type(bytes); }), printing([&] { write_all(pty.slave, bytes); });
  EXPECT_TRUE(read_exactly(pty.slave, bytes.size()) == bytes);
  EXPECT_TRUE(read_exactly(pty.master, bytes.size()) == bytes);
}

TEST(Raw, MinimumIsAwaitedUnlessLessIsAsked) {
  const Pty pty;
  pty.make_raw(3);
  pty.type("ab");
  pty.await_unread(2);
  EXPECT_EQ(readiness(pty.slave), POLLOUT);
  EXPECT_EQ(read_some(pty.slave, 1), "a");
  const Thread reader([&] { EXPECT_EQ(read_some(pty.slave), "bcd"); });
  settle();
  pty.type("cd");
}

TEST(Raw, TimeoutsEndARead) {
  const Pty pty;
  pty.make_raw(0, 0);
  EXPECT_EQ(read_some(pty.slave), "");
  pty.make_raw(0, 1);
  const int64_t start = now();
  EXPECT_EQ(read_some(pty.slave), "");
  EXPECT_GE(now() - start, 50 * kMillisecond);
  pty.make_raw(5, 1);
  EXPECT_EQ(pty.line_after("a"), "a");
  set_nonblocking(pty.slave);
  char byte = 0;
  EXPECT_THAT(sys(SYS_read, pty.slave, &byte, 1), FailsWith(EAGAIN));
}

TEST(FlowControl, StopsAndRestartsOutput) {
  const Pty pty;
  EXPECT_EQ(pty.line_after("\23\n"), "\n");
  set_nonblocking(pty.slave);
  EXPECT_THAT(sys(SYS_write, pty.slave, "x", 1), FailsWith(EAGAIN));
  pty.type("\21");
  await_events(pty.slave, POLLOUT);
  EXPECT_THAT(sys(SYS_write, pty.slave, "x", 1), Returns(1));
}

TEST(FlowControl, ProgramSuspendsItsOutputAndAsksForAPause) {
  const Pty pty;
  set_nonblocking(pty.slave);
  must(sys(SYS_ioctl, pty.slave, TCXONC, TCOOFF));
  EXPECT_THAT(sys(SYS_write, pty.slave, "x", 1), FailsWith(EAGAIN));
  must(sys(SYS_ioctl, pty.slave, TCXONC, TCOON));
  must(sys(SYS_ioctl, pty.slave, TCXONC, TCIOFF));
  EXPECT_EQ(pty.screen(), "\23");
  EXPECT_THAT(sys(SYS_ioctl, pty.slave, TCXONC, 9), FailsWith(EINVAL));
}

TEST(WindowSize, ChangeSignalsTheForeground) {
  const Pty pty;
  pty.take_control();
  block_signals(bit(SIGWINCH));
  winsize size{24, 80};
  EXPECT_THAT(sys(SYS_ioctl, pty.master, TIOCSWINSZ, &size), Returns(0));
  EXPECT_EQ(take_signal(SIGWINCH).si_code, SI_KERNEL);
  size = {};
  EXPECT_THAT(sys(SYS_ioctl, pty.slave, TIOCGWINSZ, &size), Returns(0));
  EXPECT_EQ(size.ws_col, 80);
  must(sys(SYS_ioctl, pty.master, TIOCSWINSZ, &size));
  EXPECT_EQ(pending_signals(), 0);
}

TEST(TerminalEvents, OwnWritesAreNoNews) {
  block_signals(bit(SIGIO));
  const Pty pty;
  const long epoll = must(sys(SYS_epoll_create1, 0));
  epoll_event event{EPOLLIN | EPOLLET, {}};
  must(sys(SYS_epoll_ctl, epoll, EPOLL_CTL_ADD, pty.slave, &event));
  pty.type("a\n");
  EXPECT_THAT(sys(SYS_epoll_wait, epoll, &event, 1, -1), Returns(1));
  settle();
  must(sys(SYS_epoll_wait, epoll, &event, 1, 0));

  must(sys(SYS_fcntl, pty.slave, F_SETFL, O_ASYNC));
  write_all(pty.slave, "x");
  EXPECT_THAT(sys(SYS_epoll_wait, epoll, &event, 1, 0), Returns(0));
  EXPECT_EQ(pending_signals(), 0U);
  pty.type("b\n");
  EXPECT_THAT(sys(SYS_epoll_wait, epoll, &event, 1, -1), Returns(1));
  EXPECT_EQ(take_signal(SIGIO).si_code, SI_KERNEL);
}

TEST(TerminalEvents, GoToTheForegroundGroupUnlessThereIsAnOwner) {
  const Pty pty;
  in_child([&] {
    must(sys(SYS_setsid));
    pty.take_control();
    must(sys(SYS_fcntl, pty.slave, F_SETFL, O_ASYNC));
    f_owner_ex owner{};
    must(sys(SYS_fcntl, pty.slave, F_GETOWN_EX, &owner));
    EXPECT_EQ(owner.type, F_OWNER_PGRP);
    EXPECT_EQ(owner.pid, getpgrp());
  });
}

}  // namespace
}  // namespace cordon::conformance
