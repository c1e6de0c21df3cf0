// TCP: sending and receiving, back-pressure, and waits that end early.

#include <sys/ioctl.h>

#include <linux/sockios.h>

#include "tests/syscalls/inet.h"

namespace cordon::conformance {
namespace {

int unacknowledged(int fd, Where where = {}) {
  int count = -1;
  must(sys(SYS_ioctl, fd, SIOCOUTQ, &count), where);
  return count;
}

IP_TEST(TcpStream, CarriesDataBothWaysWithNoBoundaries) {
  const Pair pair = make_connection(ip);
  EXPECT_EQ(readiness(pair.far), POLLOUT);
  EXPECT_THAT(try_receive(pair.far, MSG_DONTWAIT), FailsWith(EAGAIN));
  EXPECT_THAT(send_bytes(pair.near, "one"), Returns(3));
  EXPECT_THAT(send_bytes(pair.near, "two"), Returns(3));
  await_unread(pair.far, 6);
  EXPECT_EQ(readiness(pair.far), POLLIN | POLLOUT);
  EXPECT_EQ(read_some(pair.far, 4), "onet");
  EXPECT_EQ(read_some(pair.far), "wo");
  EXPECT_EQ(readiness(pair.far), POLLOUT);

  const Thread reader([&] { EXPECT_EQ(read_some(pair.near), "back"); });
  settle();
  write_all(pair.far, "back");
}

IP_TEST(TcpStream, HasNoUseForAddresses) {
  const Pair pair = make_connection(ip);
  EXPECT_THAT(send_at(pair.near, "x", refusing_address(ip, SOCK_STREAM)), Returns(1));
  const Received received = receive_from(pair.far);
  EXPECT_EQ(received.bytes, "x");
  EXPECT_EQ(received.sender.size, 0);
  EXPECT_EQ(received.flags, 0);
  EXPECT_EQ(received.controls, "");
}

IP_TEST(TcpStream, NothingIsSentOrReadAtOnce) {
  const Pair pair = make_connection(ip);
  EXPECT_THAT(send_bytes(pair.near, ""), Returns(0));
  EXPECT_THAT(sys(SYS_read, pair.far, nullptr, 0), Returns(0));
  EXPECT_EQ(readiness(pair.far), POLLOUT);
}

IP_TEST(TcpStream, GathersAndScatters) {
  const Pair pair = make_connection(ip);
  char first[] = "ab", second[] = "cde";
  const iovec out[] = {{first, 2}, {nullptr, 0}, {second, 3}}, in[] = {{second, 3}, {first, 2}};
  EXPECT_THAT(sys(SYS_writev, pair.near, out, 3), Returns(5));
  await_unread(pair.far, 5);
  EXPECT_THAT(sys(SYS_readv, pair.far, in, 2), Returns(5));
  EXPECT_EQ(std::string(second) + first, "abcde");
}

IP_TEST(TcpStream, PeekLeavesAndTruncDiscards) {
  const Pair pair = make_connection(ip);
  write_all(pair.near, "abcdef");
  await_unread(pair.far, 6);
  EXPECT_EQ(receive_from(pair.far, MSG_PEEK, 2).bytes, "ab");
  EXPECT_EQ(receive_from(pair.far, MSG_PEEK).bytes, "abcdef");
  EXPECT_THAT(try_receive(pair.far, MSG_PEEK | MSG_TRUNC), Returns(6));

  char untouched[] = "..";
  EXPECT_THAT(sys(SYS_recvfrom, pair.far, untouched, 2, MSG_TRUNC, 0, 0), Returns(2));
  EXPECT_STREQ(untouched, "..");
  EXPECT_THAT(sys(SYS_recvfrom, pair.far, nullptr, 1, MSG_TRUNC, 0, 0), Returns(1));
  EXPECT_EQ(read_some(pair.far), "def");
}

IP_TEST(TcpStream, WaitAllWaitsForTheRestOrTheEnd) {
  const Pair pair = make_connection(ip);
  write_all(pair.near, "ab");
  await_unread(pair.far, 2);
  EXPECT_THAT(try_receive(pair.far, MSG_WAITALL | MSG_DONTWAIT | MSG_PEEK), Returns(2));
  const Thread writer([&] {
    for (const char* more : {"cd", "ef", "gh"}) {
      settle();
      write_all(pair.near, more);
    }
    close(pair.near);
  });
  EXPECT_EQ(receive_from(pair.far, MSG_WAITALL | MSG_PEEK, 3).bytes, "abc");
  EXPECT_EQ(receive_from(pair.far, MSG_WAITALL, 5).bytes, "abcde");
  EXPECT_EQ(receive_from(pair.far, MSG_WAITALL, 100).bytes, "fgh");
}

IP_TEST(TcpStream, LowWaterMarkHoldsBackReadiness) {
  const Pair pair = make_connection(ip);
  must(set_option(pair.far, SO_RCVLOWAT, 4));
  write_all(pair.near, "abc");
  await_unread(pair.far, 3);
  EXPECT_EQ(readiness(pair.far), POLLOUT);
  write_all(pair.near, "d");
  await_events(pair.far);
  EXPECT_EQ(read_some(pair.far), "abcd");
}

IP_TEST(TcpStream, LowWaterMarkHoldsBackARead) {
  const Pair pair = make_connection(ip);
  must(set_option(pair.far, SO_RCVLOWAT, 4));
  const Thread writer([&] {
    settle();
    write_all(pair.near, "ab");
    settle();
    write_all(pair.near, "cd");
    close(pair.near);  // Linux does not wake a reader that came between the two.
  });
  EXPECT_EQ(read_some(pair.far), "abcd");
}

IP_TEST(TcpStream, LowWaterMarkIsReachedAfterASmallRead) {
  const int listener = make_listener(ip.loopback);
  must(set_option(listener, SO_RCVBUF, 32768));
  const int near = make_connected(local_of(listener));
  const int far = accept_one(listener);
  write_all(near, std::string(200'000, 'x'));
  read_exactly(far, 14'000);
  must(set_option(far, SO_RCVLOWAT, 60'000));
  pollfd request{.fd = far, .events = POLLIN};
  EXPECT_THAT(sys(SYS_poll, &request, 1, -1), Returns(1));
}

IP_TEST(TcpStream, AMegabyteCanBeSentBeforeAnyIsRead) {
  const Pair pair = make_connection(ip);
  const std::string data(1 << 20, 'x');
  write_all(pair.near, data);
  EXPECT_TRUE(read_exactly(pair.far, data.size()) == data);
}

IP_TEST(TcpStream, CorkedDataLeavesInTheEnd) {
  const Pair pair = make_connection(ip);
  turn_on(pair.near, IPPROTO_TCP, TCP_CORK);
  write_all(pair.near, "head");
  must(set_value(pair.near, IPPROTO_TCP, TCP_CORK, 0));
  EXPECT_EQ(read_exactly(pair.far, 4), "head");
  EXPECT_THAT(send_bytes(pair.near, "bo", MSG_MORE), Returns(2));
  EXPECT_THAT(send_bytes(pair.near, "dy"), Returns(2));
  EXPECT_EQ(read_exactly(pair.far, 4), "body");
  EXPECT_THAT(send_bytes(pair.near, "tail", MSG_MORE), Returns(4));
  close(pair.near);
  EXPECT_EQ(read_exactly(pair.far, 100), "tail");
}

IP_TEST(TcpStream, BadBufferLosesNoData) {
  const Pair pair = make_connection(ip);
  EXPECT_THAT(sys(SYS_write, pair.near, kBadAddress, 4), FailsWith(EFAULT));
  write_all(pair.near, "kept");
  await_unread(pair.far, 4);
  EXPECT_THAT(sys(SYS_read, pair.far, kBadAddress, 4), FailsWith(EFAULT));
  EXPECT_EQ(read_some(pair.far), "kept");
}

IP_TEST(TcpStream, GoesInBatches) {
  const Pair pair = make_connection(ip);
  char first[] = "ab", second[] = "cde";
  iovec parts[] = {{first, 2}, {second, 3}};
  mmsghdr batch[] = {{{.msg_iov = &parts[0], .msg_iovlen = 1}},
                     {{.msg_iov = &parts[1], .msg_iovlen = 1}}};
  EXPECT_THAT(sys(SYS_sendmmsg, pair.near, batch, 2, 0), Returns(2));
  await_unread(pair.far, 5);
  std::swap(parts[0], parts[1]);
  EXPECT_THAT(sys(SYS_recvmmsg, pair.far, batch, 2, 0, nullptr), Returns(2));
  EXPECT_EQ(batch[0].msg_len, 3);
  EXPECT_EQ(std::string(second) + first, "abcde");
}

// Node's cluster module hands connections to its workers this way.
IP_TEST(TcpStream, GoesOnInAProcessThatIsSentTheSocket) {
  const Pair channel = make_sockets();
  spawn([&] {
    const int fd = receive_from(channel.far).control<int>(SOL_SOCKET, SCM_RIGHTS);
    write_all(fd, read_some(fd) + " back");
  });
  const Pair pair = make_connection(ip);
  write_all(pair.near, "there");
  InetAddress none;
  none.size = 0;
  must(send_with(channel.near, "x", none, make_control(SOL_SOCKET, SCM_RIGHTS, pair.far)));
  close(pair.far);
  EXPECT_EQ(read_exactly(pair.near, 100), "there back");
}

IP_TEST(TcpStream, SeveralWritersAndReadersLoseAndRepeatNothing) {
  constexpr size_t kEach = 2 << 20;
  const Pair pair = make_connection(ip);
  std::string heard[2];
  {
    const Thread first([&] { heard[0] = read_exactly(pair.far, SIZE_MAX); });
    const Thread second([&] { heard[1] = read_exactly(pair.far, SIZE_MAX); });
    Thread writer([&] { write_all(pair.near, std::string(kEach, 'a')); });
    write_all(pair.near, std::string(kEach, 'b'));
    writer.join();
    close(pair.near);
  }
  size_t counts[256] = {};
  for (const unsigned char letter : heard[0] + heard[1]) ++counts[letter];
  EXPECT_EQ(counts['a'], kEach);
  EXPECT_EQ(counts['b'], kEach);
}

IP_TEST(TcpStream, OneCallMovesALargeTransferIntact) {
  const Pair pair = make_connection(ip);
  const std::string bytes = pattern(kFlood);
  const Thread writer([&] { EXPECT_THAT(send_bytes(pair.near, bytes), Returns(kFlood)); });
  EXPECT_TRUE(receive_from(pair.far, MSG_WAITALL, kFlood).bytes == bytes);
}

IP_TEST(TcpStream, PiecesOfEverySizeComeBackIntact) {
  const Pair pair = make_connection(ip);
  spawn([&] {
    for (size_t size = 1;; size = size * 5 % 100'003) {
      const std::string piece = read_some(pair.far, size);
      if (piece.empty()) break;
      write_all(pair.far, piece);
    }
  });
  close(pair.far);
  const std::string bytes = pattern(4 << 20);
  const Thread writer([&] {
    for (size_t done = 0, size = 1; done < bytes.size(); done += size, size = size * 3 % 150'001) {
      write_all(pair.near, bytes.substr(done, size));
    }
    must(sys(SYS_shutdown, pair.near, SHUT_WR));
  });
  EXPECT_TRUE(read_exactly(pair.near, SIZE_MAX) == bytes);
}

IP_TEST(TcpBackPressure, HoldsTheWriterBackUntilThePeerReads) {
  const Congested pair = make_congested(ip);
  EXPECT_EQ(readiness(pair.near), 0);
  EXPECT_GT(unacknowledged(pair.near), 0);
  const std::string more = pattern(1 << 20);
  Thread writer([&] { EXPECT_THAT(send_bytes(pair.near, more), Returns(more.size())); });
  settle();
  EXPECT_TRUE(read_exactly(pair.far, pair.size) == std::string(pair.size, 'f'));
  EXPECT_TRUE(read_exactly(pair.far, more.size()) == more);
  writer.join();
  eventually([&] { return unacknowledged(pair.near) == 0; });
  EXPECT_EQ(readiness(pair.near), POLLOUT);
}

IP_TEST(TcpBackPressure, NonBlockingWriteTakesWhatFits) {
  const Pair pair = make_connection(ip);
  const std::string bytes = pattern(kFlood);
  const size_t taken = must(send_bytes(pair.near, bytes, MSG_DONTWAIT));
  EXPECT_GT(taken, 0);
  EXPECT_LT(taken, kFlood);
  close(pair.near);
  EXPECT_TRUE(read_exactly(pair.far, SIZE_MAX) == bytes.substr(0, taken));
}

// Programs that pair select with a blocking write count on this.
IP_TEST(TcpBackPressure, WritableMeansThatASmallWriteFits) {
  const Pair pair = make_connection(ip);
  const std::string bytes(4000, 'x');
  while ((readiness(pair.near) & POLLOUT) != 0) {
    ASSERT_THAT(send_bytes(pair.near, bytes, MSG_DONTWAIT), Returns(bytes.size()));
  }
}

IP_TEST(TcpBackPressure, EachDirectionDrainsWhileTheOtherIsFull) {
  const Pair pair = make_connection(ip);
  const long outward = fill(pair.near);
  const long inward = fill(pair.far);
  set_nonblocking(pair.near, false);
  set_nonblocking(pair.far, false);
  EXPECT_EQ(read_exactly(pair.far, outward).size(), outward);
  const std::string more = pattern(1 << 20);
  const Thread writer([&] { write_all(pair.near, more); });
  EXPECT_TRUE(read_exactly(pair.far, more.size()) == more);
  EXPECT_EQ(read_exactly(pair.near, inward).size(), inward);
}

IP_TEST(TcpBackPressure, BothEndsFloodEachOtherAtOnce) {
  const Pair pair = make_connection(ip);
  const std::string bytes = pattern(kFlood);
  const Thread outward([&] { write_all(pair.near, bytes); });
  const Thread inward([&] { write_all(pair.far, bytes); });
  settle();
  const Thread reader([&] { EXPECT_TRUE(read_exactly(pair.far, kFlood) == bytes); });
  EXPECT_TRUE(read_exactly(pair.near, kFlood) == bytes);
}

IP_TEST(TcpBackPressure, TinyWritesFillUpAndLoseNothing) {
  const Congested pair = make_congested(ip);
  read_exactly(pair.far, pair.size);
  turn_on(pair.near, IPPROTO_TCP, TCP_NODELAY);
  const std::string bytes = pattern(4 << 20);
  size_t sent = 0;
  for (long result = 0; result != -EAGAIN;) {
    sent += must(result);
    ASSERT_LT(sent, bytes.size());
    result = send_bytes(pair.near, bytes.substr(sent, 37), MSG_DONTWAIT);
  }
  EXPECT_TRUE(read_exactly(pair.far, sent) == bytes.substr(0, sent));
}

IP_TEST(TcpBackPressure, StalledConnectionHoldsUpNoOther) {
  make_congested(ip);
  const Pair pair = make_connection(ip);
  const std::string bytes = pattern(1 << 20);
  const Thread writer([&] { write_all(pair.near, bytes); });
  EXPECT_TRUE(read_exactly(pair.far, bytes.size()) == bytes);
}

IP_TEST(TcpWait, SignalEndsAReadOrCutsItShort) {
  const Pair pair = make_connection(ip);
  write_all(pair.near, "ab");
  await_unread(pair.far, 2);
  keep_interrupting();
  EXPECT_THAT(try_receive(pair.near), FailsWith(EINTR));
  keep_interrupting(SA_RESTART);
  EXPECT_THAT(try_receive(pair.far, MSG_WAITALL), Returns(2));
  spawn([&] {
    settle();
    write_all(pair.near, "c");
  });
  EXPECT_THAT(try_receive(pair.far), Returns(1));
}

IP_TEST(TcpWait, SignalCutsAWriteShortAndTheCountIsRight) {
  const Pair pair = make_connection(ip);
  const std::string bytes(kFlood, 'x');
  keep_interrupting();
  size_t sent = 0;
  for (long result = 0; result != -EINTR || sent == 0; result = send_bytes(pair.near, bytes)) {
    if (result != -EINTR) sent += must(result);
  }
  stop_interrupting();
  EXPECT_LT(sent, kFlood);
  close(pair.near);
  EXPECT_EQ(read_exactly(pair.far, SIZE_MAX).size(), sent);
}

IP_TEST(TcpWait, ReceiveTimeoutEndsAReadOrCutsItShort) {
  const Pair pair = make_connection(ip);
  must(set_value(pair.far, SOL_SOCKET, SO_RCVTIMEO, timeval{0, 40'000}));
  const int64_t start = now();
  EXPECT_THAT(try_receive(pair.far), FailsWith(EAGAIN));
  EXPECT_GE(now() - start, 30 * kMillisecond) << "Linux may be one tick early";
  write_all(pair.near, "ab");
  await_unread(pair.far, 2);
  EXPECT_THAT(try_receive(pair.far, MSG_WAITALL), Returns(2));
}

IP_TEST(TcpWait, SendTimeoutEndsAWriteOrCutsItShort) {
  const Pair pair = make_connection(ip);
  must(set_value(pair.near, SOL_SOCKET, SO_SNDTIMEO, timeval{0, 20'000}));
  const std::string bytes(kFlood, 'x');
  long result = send_bytes(pair.near, bytes);
  EXPECT_GT(result, 0);
  for (; result > 0; result = send_bytes(pair.near, bytes)) ASSERT_LT(result, kFlood);
  EXPECT_THAT(result, FailsWith(EAGAIN));
}

IP_TEST(TcpWait, CallWithATimeoutIsNeverRestarted) {
  const Pair pair = make_connection(ip);
  must(set_value(pair.far, SOL_SOCKET, SO_RCVTIMEO, timeval{1000, 0}));
  keep_interrupting(SA_RESTART);
  EXPECT_THAT(try_receive(pair.far), FailsWith(EINTR));
}

IP_TEST(TcpSendfile, SendsAWholeFileAndMovesTheRightOffset) {
  const Pair pair = make_connection(ip);
  const std::string bytes = pattern(3 << 20);
  const int file = make_file("file", bytes);
  const Thread reader(
      [&] { EXPECT_TRUE(read_exactly(pair.far, SIZE_MAX) == bytes.substr(100, 5) + bytes); });
  off_t offset = 100;
  EXPECT_THAT(sys(SYS_sendfile, pair.near, file, &offset, 5), Returns(5));
  EXPECT_EQ(offset, 105);
  while (must(sys(SYS_sendfile, pair.near, file, nullptr, kFlood)) > 0) {
  }
  EXPECT_THAT(sys(SYS_lseek, file, 0, SEEK_CUR), Returns(bytes.size()));
  close(pair.near);
}

IP_TEST(TcpSendfile, StopsAtAFullSocketAndGoesOnFromThere) {
  const Congested pair = make_congested(ip);
  read_exactly(pair.far, pair.size);
  const std::string bytes = pattern(2 << 20);
  const int file = make_file("file", bytes);
  set_nonblocking(pair.near);
  off_t offset = 0;
  const auto send_what_fits = [&] {
    long result = 0;
    do {
      result = sys(SYS_sendfile, pair.near, file, &offset, kFlood);
    } while (result > 0);
    return result;
  };
  EXPECT_THAT(send_what_fits(), FailsWith(EAGAIN));
  const Thread reader([&] { EXPECT_TRUE(read_exactly(pair.far, SIZE_MAX) == bytes); });
  while (send_what_fits() == -EAGAIN) await_events(pair.near, POLLOUT);
  close(pair.near);
}

IP_TEST(TcpSendfile, BrokenConnectionRaisesSigpipe) {
  const Pair pair = make_connection(ip);
  catch_signal(SIGPIPE);
  must(sys(SYS_shutdown, pair.near, SHUT_WR));
  EXPECT_THAT(sys(SYS_sendfile, pair.near, make_file("file", "x"), nullptr, 1), FailsWith(EPIPE));
  EXPECT_EQ(times_caught(SIGPIPE), 1);
}

}  // namespace
}  // namespace cordon::conformance
