// TCP: connecting, listening and accepting.

#include <sys/resource.h>

#include "tests/syscalls/inet.h"

namespace cordon::conformance {
namespace {

int start_connecting(const InetAddress& peer, Where where = {}) {
  const int fd = must(sys(SYS_socket, peer.domain(), SOCK_STREAM | SOCK_NONBLOCK, 0), where);
  EXPECT_THAT(connect_at(fd, peer), FailsWith(EINPROGRESS));
  return fd;
}

long try_accept(int listener) { return sys(SYS_accept, listener, nullptr, nullptr); }

long try_peer(int fd) {
  InetAddress peer;
  return sys(SYS_getpeername, fd, &peer.v6, &peer.size);
}

IP_TEST(TcpConnect, CompletesBeforeAcceptAndBothEndsKnowTheNames) {
  const int listener = make_listener(ip.any);
  const InetAddress server(ip.loopback, local_of(listener).port());
  const int client = make_inet(ip, SOCK_STREAM);
  ASSERT_THAT(connect_at(client, server), Returns(0));
  EXPECT_EQ(readiness(client), POLLOUT);
  EXPECT_EQ(peer_of(client), server);
  EXPECT_EQ(local_of(client).host(), ip.loopback);
  write_all(client, "early");

  InetAddress caller;
  const int accepted = must(sys(SYS_accept, listener, &caller.v6, &caller.size));
  EXPECT_EQ(caller, local_of(client));
  EXPECT_EQ(peer_of(accepted), caller);
  EXPECT_EQ(local_of(accepted), server);
  EXPECT_EQ(local_of(listener).host(), ip.any);
  EXPECT_EQ(read_some(accepted), "early");
  EXPECT_THAT(connect_at(client, server), FailsWith(EISCONN));
  EXPECT_THAT(connect_at(accepted, server), FailsWith(EISCONN));
  EXPECT_THAT(connect_at(listener, server), FailsWith(EISCONN));
}

IP_TEST(TcpConnect, AnyStandsForLoopback) {
  const InetAddress server = local_of(make_listener(ip.loopback));
  EXPECT_EQ(peer_of(make_connected({ip.any, server.port()})), server);
}

IP_TEST(TcpConnect, KeepsThePortThatWasBound) {
  const int listener = make_listener(ip.loopback);
  const int client = make_bound(ip.any, SOCK_STREAM);
  const InetAddress source(ip.loopback, local_of(client).port());
  must(connect_at(client, local_of(listener)));
  EXPECT_EQ(local_of(client), source);
  EXPECT_EQ(peer_of(accept_one(listener)), source);
}

IP_TEST(TcpConnect, PicksThePortThatBindPutOff) {
  const int listener = make_listener(ip.loopback);
  const int client = make_inet(ip, SOCK_STREAM);
  turn_on(client, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT);
  const char* source = by_version(ip, "127.0.0.9", "::1");
  must(bind_at(client, source));
  EXPECT_EQ(local_of(client), InetAddress(source));
  must(connect_at(client, local_of(listener)));
  EXPECT_EQ(peer_of(accept_one(listener)), InetAddress(source, local_of(client).port()));
}

IP_TEST(TcpConnect, FastOpenConnectsAndSends) {
  need_privacy();  // A host may turn it off.
  const int listener = make_listener(ip.loopback);
  const int client = make_inet(ip, SOCK_STREAM);
  ASSERT_THAT(send_at(client, "first", local_of(listener), MSG_FASTOPEN), Returns(5));
  EXPECT_EQ(peer_of(client), local_of(listener));
  EXPECT_EQ(read_some(accept_one(listener)), "first");
}

IP_TEST(TcpConnect, SocketThatWasNeverConnectedIsHungUp) {
  const int fd = make_inet(ip, SOCK_STREAM);
  catch_signal(SIGPIPE);
  EXPECT_EQ(readiness(fd), POLLOUT | POLLHUP);
  EXPECT_EQ(state_of(fd), TCP_CLOSE);
  EXPECT_EQ(unread(fd), 0);
  EXPECT_THAT(try_receive(fd), FailsWith(ENOTCONN));
  EXPECT_THAT(send_bytes(fd, "x"), FailsWith(EPIPE));
  EXPECT_EQ(times_caught(SIGPIPE), 1);
  EXPECT_THAT(sys(SYS_shutdown, fd, SHUT_RDWR), FailsWith(ENOTCONN));
}

IP_TEST(TcpConnect, RefusedSocketMayTryAgain) {
  const int server = make_bound(ip.loopback, SOCK_STREAM);
  const int client = make_inet(ip, SOCK_STREAM);
  for (int i = 0; i < 2; ++i) {
    EXPECT_THAT(connect_at(client, local_of(server)), FailsWith(ECONNREFUSED));
    EXPECT_EQ(take_error(client), 0);
    EXPECT_EQ(readiness(client), POLLOUT | POLLHUP);
  }
  must(sys(SYS_listen, server, 1));
  ASSERT_THAT(connect_at(client, local_of(server)), Returns(0));
  write_all(client, "at last");
  EXPECT_EQ(read_some(accept_one(server)), "at last");
}

IP_TEST(TcpConnect, NonBlockingSuccessIsReportedOnce) {
  const InetAddress server = local_of(make_listener(ip.loopback));
  const int client = start_connecting(server);
  await_events(client, POLLOUT);
  EXPECT_EQ(readiness(client), POLLOUT);
  EXPECT_EQ(take_error(client), 0);
  EXPECT_EQ(peer_of(client), server);
  EXPECT_THAT(connect_at(client, server), Returns(0));
  EXPECT_THAT(connect_at(client, server), FailsWith(EISCONN));
}

IP_TEST(TcpConnect, NonBlockingRefusalComesBySoError) {
  const InetAddress server = refusing_address(ip, SOCK_STREAM);
  const int client = start_connecting(server);
  await_state(client, TCP_CLOSE);
  EXPECT_EQ(readiness(client), kEnded | POLLERR);
  EXPECT_THAT(try_peer(client), FailsWith(ENOTCONN));
  EXPECT_EQ(take_error(client), ECONNREFUSED);
  EXPECT_EQ(take_error(client), 0);
  EXPECT_EQ(readiness(client), kEnded);
  EXPECT_THAT(connect_at(client, server), FailsWith(ECONNABORTED));
  EXPECT_THAT(connect_at(client, server), FailsWith(EINPROGRESS));
}

IP_TEST(TcpConnect, NonBlockingRefusalComesByTheNextCall) {
  const InetAddress server = refusing_address(ip, SOCK_STREAM);
  const auto refused = [&] {
    const int fd = start_connecting(server);
    await_events(fd, POLLOUT);
    return fd;
  };
  EXPECT_THAT(connect_at(refused(), server), FailsWith(ECONNREFUSED));
  const int reader = refused();
  EXPECT_THAT(try_receive(reader), FailsWith(ECONNREFUSED));
  EXPECT_THAT(try_receive(reader), Returns(0));
  const int writer = refused();
  EXPECT_THAT(send_bytes(writer, "x"), FailsWith(ECONNREFUSED));
  EXPECT_THAT(send_bytes(writer, "x", MSG_NOSIGNAL), FailsWith(EPIPE));
}

IP_TEST(TcpConnect, ResetAfterANonBlockingSuccessIsNoRefusal) {
  const int listener = make_listener(ip.loopback);
  const int client = start_connecting(local_of(listener));
  close_with_reset(accept_one(listener));
  await_state(client, TCP_CLOSE);
  EXPECT_EQ(take_error(client), ECONNRESET);
}

IP_TEST(TcpConnect, OutsideIsUnreachableAtOnce) {
  need_privacy();
  for (const int flags : {0, int{SOCK_NONBLOCK}}) {
    const int fd = make_inet(ip, SOCK_STREAM | flags);
    EXPECT_THAT(connect_at(fd, {ip.outside, 80}), FailsWith(ENETUNREACH));
    EXPECT_EQ(take_error(fd), 0);
  }
}

IP_TEST(TcpConnect, NoAddressResetsTheConnectionAndFreesTheSocket) {
  const Pair pair = make_connection(ip);
  EXPECT_THAT(disconnect(pair.near), Returns(0));
  EXPECT_THAT(try_peer(pair.near), FailsWith(ENOTCONN));
  EXPECT_THAT(try_receive(pair.far), FailsWith(ECONNRESET));

  const int listener = make_listener(ip.loopback);
  ASSERT_THAT(connect_at(pair.near, local_of(listener)), Returns(0));
  write_all(pair.near, "again");
  EXPECT_EQ(read_some(accept_one(listener)), "again");
}

IP_TEST(TcpConnect, ManyShortConnectionsLeaveNothingInTheWay) {
  const int listener = make_listener(ip.loopback);
  const InetAddress server = local_of(listener);
  for (int i = 0; i < 300; ++i) {
    const Pair pair{make_connected(server), accept_one(listener)};
    const auto [closer, other] = i % 2 == 0 ? pair : Pair{pair.far, pair.near};
    write_all(closer, std::to_string(i));
    close(closer);
    ASSERT_EQ(read_exactly(other, 100), std::to_string(i));
    close(other);
  }
}

IP_TEST(TcpBacklog, HoldsOneMoreThanItSaysAndTheNextCallerWaits) {
  const int listener = make_full_listener(ip);
  const InetAddress server = local_of(listener);
  const int client = start_connecting(server);
  settle();
  EXPECT_EQ(state_of(client), TCP_SYN_SENT);
  EXPECT_EQ(readiness(client), 0);
  EXPECT_EQ(local_of(client).host(), ip.loopback);
  EXPECT_THAT(connect_at(client, server), FailsWith(EALREADY));
  EXPECT_THAT(try_peer(client), FailsWith(ENOTCONN));
  EXPECT_THAT(try_receive(client), FailsWith(EAGAIN));
  EXPECT_THAT(send_bytes(client, "x"), FailsWith(EAGAIN));
  EXPECT_THAT(sys(SYS_listen, client, 1), FailsWith(EINVAL));

  accept_one(listener);
  accept_one(listener);
  set_nonblocking(client, false);
  EXPECT_THAT(send_bytes(client, "waited"), Returns(6));
  EXPECT_EQ(read_some(accept_one(listener)), "waited");
}

DUAL_TEST(TcpBacklog, GrowsWithAnotherListen) {
  const int listener = make_full_listener(kIp4);
  const int client = start_connecting(local_of(listener));
  EXPECT_THAT(sys(SYS_listen, listener, 2), Returns(0));
  await_events(client, POLLOUT);
  EXPECT_EQ(take_error(client), 0);
  await_callers(listener, 3);
}

DUAL_TEST(TcpBacklog, MayBeLong) {
  need_privacy();  // A host may set a lower limit.
  constexpr int kCallers = 400;
  const int listener = make_listener(kIp4.loopback, -1);
  for (int i = 0; i < kCallers; ++i) make_connected(local_of(listener));
  await_callers(listener, kCallers);
}

DUAL_TEST(TcpBacklog, CallerThatWaitsIsRefusedWhenTheListenerGoes) {
  need_privacy();
  const int listener = make_full_listener(kIp4);
  const int client = start_connecting(local_of(listener));
  close(listener);
  await_events(client, POLLOUT);
  EXPECT_EQ(take_error(client), ECONNREFUSED);
}

DUAL_TEST(TcpBacklog, CallerThatGivesUpIsNeverAccepted) {
  const int listener = make_full_listener(kIp4);
  const int client = start_connecting(local_of(listener));
  settle();
  close(client);
  accept_one(listener);
  accept_one(listener);
  const int next = make_connected(local_of(listener));
  EXPECT_EQ(peer_of(accept_one(listener)), local_of(next));
}

DUAL_TEST(TcpBacklog, SignalEndsTheWaitButNotTheAttempt) {
  const int listener = make_full_listener(kIp4);
  const InetAddress server = local_of(listener);
  const int client = make_inet(kIp4, SOCK_STREAM);
  keep_interrupting();
  EXPECT_THAT(connect_at(client, server), FailsWith(EINTR));
  EXPECT_THAT(connect_at(client, server), FailsWith(EINTR));
  EXPECT_EQ(state_of(client), TCP_SYN_SENT);
  keep_interrupting(SA_RESTART);
  const Thread acceptor([&] {
    block_signals(bit(SIGALRM));
    settle();
    accept_one(listener);
  });
  EXPECT_THAT(connect_at(client, server), Returns(0));
}

IP_TEST(TcpBacklog, SendTimeoutEndsTheWaitButNotTheAttempt) {
  const InetAddress server = local_of(make_full_listener(ip));
  const int client = make_inet(ip, SOCK_STREAM);
  must(set_value(client, SOL_SOCKET, SO_SNDTIMEO, timeval{0, 20'000}));
  EXPECT_THAT(connect_at(client, server), FailsWith(EINPROGRESS));
  EXPECT_THAT(connect_at(client, server), FailsWith(EALREADY));
}

IP_TEST(TcpBacklog, ShutdownGivesUpTheAttempt) {
  const int client = start_connecting(local_of(make_full_listener(ip)));
  EXPECT_THAT(sys(SYS_shutdown, client, SHUT_RDWR), Returns(0));
  EXPECT_EQ(state_of(client), TCP_CLOSE);
  EXPECT_NE(readiness(client) & POLLHUP, 0);
}

IP_TEST(TcpListen, BindsAFreePortAndCarriesNoData) {
  const int fd = make_inet(ip, SOCK_STREAM);
  EXPECT_EQ(value_of(fd, SOL_SOCKET, SO_ACCEPTCONN), 0);
  EXPECT_THAT(sys(SYS_listen, fd, 5), Returns(0));
  EXPECT_EQ(value_of(fd, SOL_SOCKET, SO_ACCEPTCONN), 1);
  EXPECT_EQ(local_of(fd).host(), ip.any);
  EXPECT_EQ(readiness(fd), 0);
  EXPECT_THAT(try_receive(fd), FailsWith(ENOTCONN));
  EXPECT_THAT(send_bytes(fd, "x", MSG_NOSIGNAL), FailsWith(EPIPE));

  make_connected({ip.loopback, local_of(fd).port()});
  await_events(fd);
  EXPECT_EQ(readiness(fd), POLLIN);
  accept_one(fd);
  EXPECT_EQ(readiness(fd), 0);
}

IP_TEST(TcpListen, ClosingResetsThoseWaitingButNotThoseAccepted) {
  const int listener = make_listener(ip.loopback);
  const Pair served{make_connected(local_of(listener)), accept_one(listener)};
  const int waiting = make_connected(local_of(listener));
  await_callers(listener, 1);
  close(listener);
  EXPECT_THAT(try_receive(waiting), FailsWith(ECONNRESET));
  write_all(served.near, "still");
  EXPECT_EQ(read_some(served.far), "still");
}

IP_TEST(TcpListen, ShutdownForReadingEndsAcceptAndCanBeUndone) {
  const int listener = make_listener(ip.loopback);
  EXPECT_THAT(sys(SYS_shutdown, listener, SHUT_WR), Returns(0));
  EXPECT_EQ(state_of(listener), TCP_LISTEN);
  Thread acceptor([&] { EXPECT_THAT(try_accept(listener), FailsWith(EINVAL)); });
  settle();
  EXPECT_THAT(sys(SYS_shutdown, listener, SHUT_RD), Returns(0));
  acceptor.join();
  EXPECT_EQ(readiness(listener), POLLOUT | POLLHUP);

  ASSERT_THAT(sys(SYS_listen, listener, 1), Returns(0));
  const int client = make_connected(local_of(listener));
  EXPECT_EQ(peer_of(accept_one(listener)), local_of(client));
}

IP_TEST(TcpListen, Errors) {
  const Pair pair = make_connection(ip);
  const int udp = make_bound(ip.loopback, SOCK_DGRAM);
  EXPECT_THAT(sys(SYS_listen, pair.near, 1), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_listen, udp, 1), FailsWith(EOPNOTSUPP));
  EXPECT_THAT(bind_at(pair.near, ip.loopback), FailsWith(EINVAL));
  EXPECT_THAT(try_accept(pair.far), FailsWith(EINVAL));
  EXPECT_THAT(try_accept(make_inet(ip, SOCK_STREAM)), FailsWith(EINVAL));
  EXPECT_THAT(try_accept(udp), FailsWith(EOPNOTSUPP));
}

IP_TEST(TcpAccept, TakesCallersInOrderWithFlagsOfItsOwn) {
  const int listener = make_listener(ip.loopback);
  set_nonblocking(listener);
  EXPECT_THAT(try_accept(listener), FailsWith(EAGAIN));
  const int first = make_connected(local_of(listener));
  await_callers(listener, 1);
  const int second = make_connected(local_of(listener));
  await_callers(listener, 2);

  const int plain = accept_one(listener);
  EXPECT_EQ(peer_of(plain), local_of(first));
  EXPECT_THAT(sys(SYS_fcntl, plain, F_GETFL), Returns(O_RDWR));
  EXPECT_EQ(value_of(plain, SOL_SOCKET, SO_ACCEPTCONN), 0);
  const int flagged = must(sys(SYS_accept4, listener, 0, 0, SOCK_NONBLOCK | SOCK_CLOEXEC));
  EXPECT_EQ(peer_of(flagged), local_of(second));
  EXPECT_THAT(sys(SYS_fcntl, flagged, F_GETFL), Returns(O_RDWR | O_NONBLOCK));
  EXPECT_TRUE(closes_on_exec(flagged));
}

IP_TEST(TcpAccept, WaitsForACallerASignalOrTheTimeout) {
  const int listener = make_listener(ip.loopback);
  keep_interrupting();
  EXPECT_THAT(try_accept(listener), FailsWith(EINTR));
  keep_interrupting(SA_RESTART);
  spawn([&] {
    settle();
    make_connected(local_of(listener));
  });
  EXPECT_THAT(try_accept(listener), Succeeds());
  stop_interrupting();
  must(set_value(listener, SOL_SOCKET, SO_RCVTIMEO, timeval{0, 20'000}));
  EXPECT_THAT(try_accept(listener), FailsWith(EAGAIN));
}

IP_TEST(TcpAccept, CallerMayHaveLeftAlready) {
  const int listener = make_listener(ip.loopback);
  const int polite = make_connected(local_of(listener));
  write_all(polite, "bye");
  close(polite);
  EXPECT_EQ(read_exactly(accept_one(listener), 100), "bye");

  const int rude = make_connected(local_of(listener));
  const InetAddress address = local_of(rude);
  await_callers(listener, 1);
  close_with_reset(rude);
  InetAddress caller;
  const int accepted = must(sys(SYS_accept, listener, &caller.v6, &caller.size));
  EXPECT_EQ(caller, address);
  EXPECT_THAT(try_receive(accepted), FailsWith(ECONNRESET));
}

IP_TEST(TcpAccept, CallerStaysQueuedWhileNoDescriptorIsFree) {
  const int listener = make_listener(ip.loopback);
  const int client = make_connected(local_of(listener));
  const int spare = must(sys(SYS_dup, client));
  const rlimit limit{rlim_t(spare) + 1, rlim_t(spare) + 1};
  must(sys(SYS_setrlimit, RLIMIT_NOFILE, &limit));
  EXPECT_THAT(try_accept(listener), FailsWith(EMFILE));
  close(spare);
  EXPECT_EQ(peer_of(accept_one(listener)), local_of(client));
}

IP_TEST(TcpAccept, ForkedWorkersShareAListener) {
  constexpr int kWorkers = 4;
  const int listener = make_listener(ip.loopback);
  for (int i = 0; i < kWorkers; ++i) {
    spawn([&] { write_all(accept_one(listener), std::to_string(i)); });
  }
  int heard = 0;
  for (int i = 0; i < kWorkers; ++i) {
    heard |= 1 << std::stoi(read_exactly(make_connected(local_of(listener)), 100));
  }
  EXPECT_EQ(heard, (1 << kWorkers) - 1);
}

}  // namespace
}  // namespace cordon::conformance
