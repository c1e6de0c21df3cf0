// O_ASYNC, and the commands of fcntl that say who gets its signals.
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <array>

#include "tests/syscalls/harness.h"

namespace cordon::conformance {
namespace {

bool is_async(int fd) { return (must(sys(SYS_fcntl, fd, F_GETFL)) & O_ASYNC) != 0; }

void signal_me(int fd) {
  must(sys(SYS_fcntl, fd, F_SETOWN, getpid()));
  must(sys(SYS_fcntl, fd, F_SETFL, O_ASYNC));
}

TEST(FileOwner, IsAProcessAGroupOrAThread) {
  const int fd = make_pipe().reader;
  EXPECT_THAT(sys(SYS_fcntl, fd, F_GETOWN), Returns(0));
  must(sys(SYS_fcntl, fd, F_SETOWN, getpid()));
  EXPECT_THAT(sys(SYS_fcntl, fd, F_GETOWN), Returns(getpid()));

  f_owner_ex owner{};
  must(sys(SYS_fcntl, fd, F_SETOWN, -getpgrp()));
  must(sys(SYS_fcntl, fd, F_GETOWN_EX, &owner));
  EXPECT_EQ(owner.type, F_OWNER_PGRP);
  EXPECT_EQ(owner.pid, getpgrp());

  owner = {F_OWNER_TID, gettid()};
  must(sys(SYS_fcntl, fd, F_SETOWN_EX, &owner));
  EXPECT_THAT(sys(SYS_fcntl, fd, F_GETOWN), Returns(gettid()));
}

TEST(FileOwner, Errors) {
  const int fd = make_pipe().reader;
  const std::array<int, 2> unknown_kind{3, getpid()};
  EXPECT_THAT(sys(SYS_fcntl, fd, F_SETOWN, kNoSuchPid), FailsWith(ESRCH));
  EXPECT_THAT(sys(SYS_fcntl, fd, F_SETOWN_EX, &unknown_kind), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_fcntl, fd, F_SETOWN_EX, kBadAddress), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_fcntl, fd, F_GETOWN_EX, kBadAddress), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_fcntl, fd, F_SETSIG, 65), FailsWith(EINVAL));
}

TEST(Async, SignalsArrivingDataUntilSwitchedOff) {
  block_signals(bit(SIGIO));
  const Pipe pipe = make_pipe();
  signal_me(pipe.reader);
  EXPECT_TRUE(is_async(pipe.reader));
  write_all(pipe.writer, "x");
  EXPECT_EQ(take_signal(SIGIO).si_code, SI_KERNEL);

  const int off = 0;
  must(sys(SYS_ioctl, pipe.reader, FIOASYNC, &off));
  EXPECT_FALSE(is_async(pipe.reader));
  write_all(pipe.writer, "x");
  EXPECT_EQ(pending_signals(), 0U);
}

TEST(Async, AChosenSignalNamesTheDescriptor) {
  block_signals(bit(SIGRTMIN));
  std::array<int, 2> sockets{};
  must(sys(SYS_socketpair, AF_UNIX, SOCK_STREAM, 0, &sockets));
  must(sys(SYS_fcntl, sockets[0], F_SETSIG, SIGRTMIN));
  EXPECT_THAT(sys(SYS_fcntl, sockets[0], F_GETSIG), Returns(SIGRTMIN));
  signal_me(sockets[0]);

  write_all(sockets[1], "x");
  const siginfo_t info = take_signal(SIGRTMIN);
  EXPECT_EQ(info.si_code, POLL_IN);
  EXPECT_EQ(info.si_fd, sockets[0]);
  EXPECT_EQ(info.si_band, POLLIN | POLLRDNORM);
}

TEST(Async, ClosingSignalsTheOtherEndOnly) {
  block_signals(bit(SIGIO));
  const Pipe quiet = make_pipe();
  signal_me(quiet.reader);
  must(sys(SYS_close, quiet.reader));
  EXPECT_EQ(pending_signals(), 0U);

  const Pipe pipe = make_pipe();
  signal_me(pipe.reader);
  must(sys(SYS_close, pipe.writer));
  EXPECT_EQ(pending_signals(), bit(SIGIO));
}

TEST(Async, IsNotForRegularFiles) {
  const int fd = make_file("file");
  const int on = 1;
  EXPECT_THAT(sys(SYS_ioctl, fd, FIOASYNC, &on), FailsWith(ENOTTY));
  EXPECT_THAT(sys(SYS_fcntl, fd, F_SETFL, O_ASYNC), Succeeds());
  EXPECT_FALSE(is_async(fd));
}

TEST(Async, ASocketSignalsRoomOnlyAfterRefusingAWrite) {
  block_signals(bit(SIGIO));
  std::array<int, 2> sockets{};
  must(sys(SYS_socketpair, AF_UNIX, SOCK_STREAM, 0, &sockets));
  signal_me(sockets[0]);
  write_all(sockets[0], "x");
  EXPECT_EQ(read_some(sockets[1]), "x");
  EXPECT_EQ(pending_signals(), 0U);

  read_exactly(sockets[1], static_cast<size_t>(fill(sockets[0])));
  EXPECT_EQ(pending_signals(), bit(SIGIO));
}

TEST(FileOwner, OfASocketIsAlsoSetByIoctl) {
  const long fd = must(sys(SYS_socket, AF_UNIX, SOCK_STREAM, 0));
  const int process = getpid();
  const int group = -getpgrp();
  int owner = 0;
  must(sys(SYS_ioctl, fd, FIOSETOWN, &process));
  must(sys(SYS_ioctl, fd, SIOCGPGRP, &owner));
  EXPECT_EQ(owner, process);
  must(sys(SYS_ioctl, fd, SIOCSPGRP, &group));
  must(sys(SYS_ioctl, fd, FIOGETOWN, &owner));
  EXPECT_EQ(owner, group);
  EXPECT_THAT(sys(SYS_ioctl, make_pipe().reader, FIOSETOWN, &process), FailsWith(ENOTTY));
}

}  // namespace
}  // namespace cordon::conformance
