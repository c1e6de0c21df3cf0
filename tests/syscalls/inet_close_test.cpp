// TCP: half-close, closing, resets and lingering.

#include "tests/syscalls/inet.h"

namespace cordon::conformance {
namespace {

long shut(int fd, int how) { return sys(SYS_shutdown, fd, how); }

IP_TEST(TcpShutdown, WritingLeavesTheOtherDirectionOpen) {
  const Pair pair = make_connection(ip);
  write_all(pair.near, "request");
  EXPECT_THAT(shut(pair.near, SHUT_WR), Returns(0));
  EXPECT_THAT(shut(pair.near, SHUT_WR), Returns(0));
  EXPECT_THAT(send_bytes(pair.near, "x", MSG_NOSIGNAL), FailsWith(EPIPE));
  await_state(pair.near, TCP_FIN_WAIT2);
  await_state(pair.far, TCP_CLOSE_WAIT);
  EXPECT_EQ(readiness(pair.near), POLLOUT);
  EXPECT_EQ(readiness(pair.far), POLLIN | POLLOUT | POLLRDHUP);
  EXPECT_EQ(unread(pair.far), 7);
  EXPECT_EQ(read_some(pair.far), "request");
  EXPECT_EQ(read_some(pair.far), "");
  EXPECT_EQ(readiness(pair.far), POLLIN | POLLOUT | POLLRDHUP);
  EXPECT_EQ(peer_of(pair.far), local_of(pair.near));

  const std::string answer = pattern(2 << 20);
  const Thread writer([&] {
    write_all(pair.far, answer);
    close(pair.far);
  });
  EXPECT_TRUE(read_exactly(pair.near, SIZE_MAX) == answer);
}

IP_TEST(TcpShutdown, ByBothEndsHangsUpButKeepsUnreadData) {
  const Pair pair = make_connection(ip);
  const InetAddress server = peer_of(pair.near);
  for (const int fd : {pair.near, pair.far}) {
    write_all(fd, "last");
    must(shut(fd, SHUT_WR));
  }
  for (const int fd : {pair.near, pair.far}) {
    await_state(fd, TCP_CLOSE);
    EXPECT_EQ(readiness(fd), kEnded);
    EXPECT_EQ(read_exactly(fd, 100), "last");
    EXPECT_EQ(take_error(fd), 0);
    EXPECT_THAT(shut(fd, SHUT_RDWR), FailsWith(ENOTCONN));
    EXPECT_THAT(connect_at(fd, server), FailsWith(EISCONN));
    InetAddress peer;
    EXPECT_THAT(sys(SYS_getpeername, fd, &peer.v6, &peer.size), FailsWith(ENOTCONN));
  }
  EXPECT_EQ(local_of(pair.far), server);
}

IP_TEST(TcpShutdown, EndComesAfterAllThatWasQueued) {
  const Congested pair = make_congested(ip);
  EXPECT_THAT(shut(pair.near, SHUT_WR), Returns(0));
  EXPECT_EQ(readiness(pair.near), POLLOUT) << "a write would fail at once";
  settle();
  EXPECT_EQ(readiness(pair.far) & POLLRDHUP, 0);
  EXPECT_EQ(read_exactly(pair.far, SIZE_MAX).size(), pair.size);
}

IP_TEST(TcpShutdown, ByBothEndsWithBothDirectionsFullLosesNothing) {
  const Pair pair = make_connection(ip);
  const long outward = fill(pair.near);
  const long inward = fill(pair.far);
  for (const int fd : {pair.near, pair.far}) {
    set_nonblocking(fd, false);
    must(shut(fd, SHUT_WR));
  }
  EXPECT_EQ(read_exactly(pair.far, SIZE_MAX).size(), outward);
  close(pair.far);
  EXPECT_EQ(read_exactly(pair.near, SIZE_MAX).size(), inward);
}

IP_TEST(TcpShutdown, ReadingWakesAReaderAndTellsThePeerNothing) {
  const Pair pair = make_connection(ip);
  Thread reader([&] { EXPECT_THAT(try_receive(pair.near), Returns(0)); });
  settle();
  EXPECT_THAT(shut(pair.near, SHUT_RD), Returns(0));
  reader.join();
  EXPECT_EQ(readiness(pair.near), POLLIN | POLLOUT | POLLRDHUP);
  EXPECT_EQ(readiness(pair.far), POLLOUT);

  write_all(pair.far, "late");
  await_unread(pair.near, 4);
  EXPECT_EQ(read_exactly(pair.near, 100), "late");
  write_all(pair.near, "out");
  EXPECT_EQ(read_some(pair.far), "out");
}

IP_TEST(TcpShutdown, WritingWakesAWriter) {
  const Congested pair = make_congested(ip);
  const Thread writer([&] {
    const std::string bytes(kFlood, 'x');
    long result = 0;
    while (result >= 0) result = send_bytes(pair.near, bytes, MSG_NOSIGNAL);
    EXPECT_THAT(result, FailsWith(EPIPE));
  });
  settle();
  must(shut(pair.near, SHUT_WR));
}

IP_TEST(TcpShutdown, BothDirectionsHangsUpAtOnce) {
  const Pair pair = make_connection(ip);
  EXPECT_THAT(shut(pair.near, 3), FailsWith(EINVAL));
  EXPECT_THAT(shut(must(sys(SYS_dup, pair.near)), SHUT_RDWR), Returns(0));
  EXPECT_EQ(readiness(pair.near), kEnded);
  EXPECT_EQ(read_some(pair.near), "");
  EXPECT_EQ(read_some(pair.far), "");
}

// Otherwise a peer that goes on writing would wait until the descriptor is closed.
IP_TEST(TcpShutdown, BothDirectionsResetsAPeerThatSendsMore) {
  const Pair pair = make_connection(ip);
  must(shut(pair.near, SHUT_RDWR));
  await_state(pair.near, TCP_FIN_WAIT2);
  write_all(pair.far, "x");
  await_state(pair.far, TCP_CLOSE);
  EXPECT_THAT(send_bytes(pair.far, "x", MSG_NOSIGNAL), FailsWith(EPIPE));
}

IP_TEST(TcpClose, WaitsForTheLastDescriptor) {
  const Pair pair = make_connection(ip);
  const pid_t holder = spawn_idle();
  close(pair.near);
  settle();
  EXPECT_EQ(readiness(pair.far), POLLOUT);
  must(sys(SYS_kill, holder, SIGKILL));
  EXPECT_EQ(read_some(pair.far), "");
}

IP_TEST(TcpClose, QueuedDataOutlivesTheProcess) {
  const int listener = make_listener(ip.loopback);
  long& size = shared<long>();
  in_child([&] { size = fill(make_connected(local_of(listener))); });
  EXPECT_EQ(read_exactly(accept_one(listener), SIZE_MAX).size(), size);
}

IP_TEST(TcpClose, FirstWriteToAClosedPeerSucceedsAndTheNextBreaks) {
  const Pair pair = make_connection(ip);
  catch_signal(SIGPIPE);
  close(pair.far);
  EXPECT_EQ(read_some(pair.near), "");
  EXPECT_EQ(readiness(pair.near), POLLIN | POLLOUT | POLLRDHUP);
  EXPECT_THAT(send_bytes(pair.near, "x"), Returns(1));
  await_state(pair.near, TCP_CLOSE);
  EXPECT_EQ(readiness(pair.near), kEnded | POLLERR);
  EXPECT_THAT(try_receive(pair.near), Returns(0));
  EXPECT_THAT(send_bytes(pair.near, "x", MSG_NOSIGNAL), FailsWith(EPIPE));
  EXPECT_EQ(times_caught(SIGPIPE), 0);
  EXPECT_EQ(readiness(pair.near), kEnded);
  EXPECT_THAT(sys(SYS_write, pair.near, "x", 1), FailsWith(EPIPE));
  EXPECT_EQ(times_caught(SIGPIPE), 1);
}

IP_TEST(TcpClose, PeerThatWritesLosesWhatWasStillQueued) {
  const Congested pair = make_congested(ip);
  close(pair.near);
  write_all(pair.far, "x");
  await_state(pair.far, TCP_CLOSE);
  EXPECT_EQ(take_error(pair.far), ECONNRESET);
  EXPECT_LT(read_exactly(pair.far, SIZE_MAX).size(), pair.size);
}

IP_TEST(TcpReset, FollowsACloseWithUnreadDataAndIsReportedOnce) {
  const Pair pair = make_connection(ip);
  write_all(pair.near, "unread");
  await_events(pair.far);
  close(pair.far);
  await_state(pair.near, TCP_CLOSE);
  EXPECT_EQ(readiness(pair.near), kEnded | POLLERR);
  EXPECT_THAT(try_receive(pair.near), FailsWith(ECONNRESET));
  EXPECT_EQ(readiness(pair.near), kEnded);
  EXPECT_THAT(try_receive(pair.near), Returns(0));
  EXPECT_THAT(send_bytes(pair.near, "x", MSG_NOSIGNAL), FailsWith(EPIPE));
  EXPECT_THAT(shut(pair.near, SHUT_WR), FailsWith(ENOTCONN));
}

IP_TEST(TcpReset, ComesAfterTheDataThatHadArrived) {
  const Pair pair = make_connection(ip);
  write_all(pair.far, "sorry");
  await_unread(pair.near, 5);
  close_with_reset(pair.far);
  await_state(pair.near, TCP_CLOSE);
  EXPECT_EQ(read_some(pair.near, 2), "so");
  EXPECT_EQ(receive_from(pair.near, MSG_WAITALL).bytes, "rry");
  EXPECT_THAT(try_receive(pair.near), FailsWith(ECONNRESET));
}

IP_TEST(TcpReset, ReachesAWriterWithoutASignalTheFirstTime) {
  const Pair pair = make_connection(ip);
  catch_signal(SIGPIPE);
  close_with_reset(pair.far);
  await_state(pair.near, TCP_CLOSE);
  EXPECT_THAT(send_bytes(pair.near, "x"), FailsWith(ECONNRESET));
  EXPECT_EQ(times_caught(SIGPIPE), 0);
  EXPECT_THAT(send_bytes(pair.near, "x"), FailsWith(EPIPE));
  EXPECT_EQ(times_caught(SIGPIPE), 1);
}

IP_TEST(TcpReset, AfterTheEndIsABrokenPipe) {
  const Pair pair = make_connection(ip);
  must(shut(pair.far, SHUT_WR));
  await_state(pair.near, TCP_CLOSE_WAIT);
  close_with_reset(pair.far);
  await_state(pair.near, TCP_CLOSE);
  EXPECT_EQ(take_error(pair.near), EPIPE);
}

IP_TEST(TcpReset, WakesAReader) {
  const Pair pair = make_connection(ip);
  const Thread reader([&] { EXPECT_THAT(try_receive(pair.near), FailsWith(ECONNRESET)); });
  settle();
  close_with_reset(pair.far);
}

IP_TEST(TcpReset, WakesAWriterWhoLearnsTheCountAndThenTheError) {
  const Pair pair = make_connection(ip);
  const Thread closer([&] {
    await_events(pair.far);
    settle();
    close(pair.far);
  });
  const long sent = send_bytes(pair.near, std::string(kFlood, 'x'), MSG_NOSIGNAL);
  EXPECT_GT(sent, 0);
  EXPECT_LT(sent, kFlood);
  EXPECT_THAT(send_bytes(pair.near, "x", MSG_NOSIGNAL), FailsWith(ECONNRESET));
}

IP_TEST(TcpReset, FreesBothEndsWhenBothDirectionsAreFull) {
  const Pair pair = make_connection(ip);
  fill(pair.near);
  fill(pair.far);
  await_events(pair.far);
  close(pair.far);
  await_state(pair.near, TCP_CLOSE);
  EXPECT_EQ(take_error(pair.near), ECONNRESET);
}

IP_TEST(TcpLinger, ZeroDropsWhatWasNotSent) {
  const Congested pair = make_congested(ip);
  close_with_reset(pair.near);
  long total = 0;
  long result = 0;
  while ((result = try_receive(pair.far, 0, 65536)) > 0) total += result;
  EXPECT_THAT(result, FailsWith(ECONNRESET));
  EXPECT_LT(total, pair.size);
}

IP_TEST(TcpLinger, CloseWaitsUntilThePeerHasEverything) {
  const Congested pair = make_congested(ip);
  must(set_value(pair.near, SOL_SOCKET, SO_LINGER, linger{1, 1000}));
  std::atomic<bool> reading = false;
  const Thread reader([&] {
    settle();
    reading = true;
    EXPECT_EQ(read_exactly(pair.far, SIZE_MAX).size(), pair.size);
  });
  EXPECT_THAT(sys(SYS_close, pair.near), Returns(0));
  EXPECT_TRUE(reading);
}

DUAL_TEST(TcpLinger, CloseGivesUpWaitingButTheDataStillGoes) {
  const Congested pair = make_congested(kIp4);
  must(set_value(pair.near, SOL_SOCKET, SO_LINGER, linger{1, 1}));
  const int64_t start = now();
  EXPECT_THAT(sys(SYS_close, pair.near), Returns(0));
  EXPECT_GE(now() - start, 900 * kMillisecond);
  EXPECT_EQ(read_exactly(pair.far, SIZE_MAX).size(), pair.size);
}

IP_TEST(TcpLinger, SignalEndsTheWait) {
  const Congested pair = make_congested(ip);
  must(set_value(pair.near, SOL_SOCKET, SO_LINGER, linger{1, 1000}));
  keep_interrupting();
  EXPECT_THAT(sys(SYS_close, pair.near), Returns(0));
  stop_interrupting();
  EXPECT_EQ(read_exactly(pair.far, SIZE_MAX).size(), pair.size);
}

IP_TEST(TcpLinger, ExitDoesNotWait) {
  const int listener = make_listener(ip.loopback);
  long& size = shared<long>();
  in_child([&] {
    const int fd = make_connected(local_of(listener));
    must(set_value(fd, SOL_SOCKET, SO_LINGER, linger{1, 1000}));
    size = fill(fd);
  });
  EXPECT_EQ(read_exactly(accept_one(listener), SIZE_MAX).size(), size);
}

}  // namespace
}  // namespace cordon::conformance
