// UDP: sending, receiving, connecting and batches.

#include <netinet/udp.h>

#include "tests/syscalls/inet.h"

namespace cordon::conformance {
namespace {

// Messages for sendmmsg and recvmmsg.
struct Batch {
  static constexpr int kSize = 3;

  explicit Batch(const Strings& contents) {
    for (int i = 0; i < kSize; ++i) {
      bytes[i] = contents[i];
      data[i] = {bytes[i].data(), bytes[i].size()};
      headers[i].msg_hdr = {&addresses[i].v6, addresses[i].size, &data[i], 1};
    }
  }
  void aim(int index, const InetAddress& address) {
    addresses[index] = address;
    headers[index].msg_hdr.msg_namelen = address.size;
  }

  std::string bytes[kSize];
  InetAddress addresses[kSize];
  iovec data[kSize] = {};
  mmsghdr headers[kSize] = {};
};

IP_TEST(Udp, SendingBindsAPortAndNamesTheSender) {
  const int server = make_bound(ip.any, SOCK_DGRAM);
  const InetAddress address(ip.loopback, local_of(server).port());
  const int client = make_inet(ip, SOCK_DGRAM);
  EXPECT_EQ(readiness(client), POLLOUT);
  EXPECT_THAT(try_receive(client, MSG_DONTWAIT), FailsWith(EAGAIN));
  EXPECT_THAT(send_at(client, "ask", address), Returns(3));
  EXPECT_EQ(local_of(client).host(), ip.any);

  await_events(server);
  EXPECT_EQ(readiness(server), POLLIN | POLLOUT);
  const Received question = receive_from(server);
  EXPECT_EQ(question.bytes, "ask");
  EXPECT_EQ(question.sender, InetAddress(ip.loopback, local_of(client).port()));
  EXPECT_EQ(question.flags, 0);
  EXPECT_EQ(question.controls, "");
  must(send_at(server, "answer", question.sender));
  EXPECT_EQ(receive_from(client).sender, address);
}

IP_TEST(Udp, KeepsBoundariesAndLosesWhatDoesNotFit) {
  const Pair pair = make_udp_pair(ip);
  for (const char* bytes : {"first", "second", "third"}) write_all(pair.near, bytes);
  EXPECT_THAT(try_receive(pair.far, MSG_PEEK | MSG_TRUNC, 0), Returns(5));
  EXPECT_EQ(unread(pair.far), 5);
  EXPECT_EQ(receive_from(pair.far, MSG_PEEK, 2).flags, MSG_TRUNC);
  const Received cut = receive_from(pair.far, 0, 3);
  EXPECT_EQ(cut.bytes, "fir");
  EXPECT_EQ(cut.flags, MSG_TRUNC);
  EXPECT_THAT(try_receive(pair.far, MSG_TRUNC, 1), Returns(6));
  EXPECT_EQ(receive_from(pair.far, MSG_WAITALL).bytes, "third");
  EXPECT_EQ(readiness(pair.far), POLLOUT);
}

IP_TEST(Udp, EmptyDatagramIsStillOne) {
  const Pair pair = make_udp_pair(ip);
  EXPECT_THAT(send_bytes(pair.near, ""), Returns(0));
  await_events(pair.far);
  EXPECT_EQ(unread(pair.far), 0);
  const Received empty = receive_from(pair.far);
  EXPECT_EQ(empty.bytes, "");
  EXPECT_EQ(empty.sender, local_of(pair.near));
  EXPECT_EQ(readiness(pair.far), POLLOUT);
}

IP_TEST(Udp, GathersIntoOneDatagram) {
  const Pair pair = make_udp_pair(ip);
  char first[] = "ab", second[] = "cde";
  const iovec parts[] = {{first, 2}, {second, 3}};
  EXPECT_THAT(sys(SYS_writev, pair.near, parts, 2), Returns(5));
  EXPECT_EQ(read_some(pair.far), "abcde");
}

IP_TEST(Udp, MoreAndCorkJoinWritesIntoOneDatagram) {
  const Pair pair = make_udp_pair(ip);
  EXPECT_THAT(send_bytes(pair.near, "ab", MSG_MORE), Returns(2));
  write_all(pair.near, "cd");
  EXPECT_EQ(read_some(pair.far), "abcd");
  turn_on(pair.near, IPPROTO_UDP, UDP_CORK);
  write_all(pair.near, "ef");
  write_all(pair.near, "gh");
  EXPECT_EQ(readiness(pair.far), POLLOUT);
  must(set_value(pair.near, IPPROTO_UDP, UDP_CORK, 0));
  EXPECT_EQ(read_some(pair.far), "efgh");
}

IP_TEST(Udp, BurstWaitsInOrder) {
  constexpr int kCount = 100;
  const Pair pair = make_udp_pair(ip);
  for (int i = 0; i < kCount; ++i) write_all(pair.near, std::to_string(i));
  for (int i = 0; i < kCount; ++i) ASSERT_EQ(read_some(pair.far), std::to_string(i));
}

IP_TEST(Udp, SendsToItselfByAny) {
  const int fd = make_bound(ip.any, SOCK_DGRAM);
  ASSERT_THAT(send_at(fd, "me", local_of(fd)), Returns(2));
  EXPECT_EQ(receive_from(fd).sender, InetAddress(ip.loopback, local_of(fd).port()));
}

IP_TEST(Udp, LargestDatagramArrivesWhole) {
  const Pair pair = make_udp_pair(ip);
  const std::string bytes = pattern(by_version(ip, 65507, 65487));
  EXPECT_THAT(send_bytes(pair.near, bytes), Returns(bytes.size()));
  EXPECT_TRUE(read_some(pair.far) == bytes);
  for (const size_t size : {by_version<size_t>(ip, 65508, 65528), size_t{65536}, kFlood}) {
    EXPECT_THAT(send_bytes(pair.near, std::string(size, 'x')), FailsWith(EMSGSIZE)) << size;
  }
}

IP_TEST(Udp, FullReceiverLosesTheNewestAndNeverHoldsTheSenderBack) {
  constexpr int kCount = 500;
  const Pair pair = make_udp_pair(ip);
  must(set_option(pair.far, SO_RCVBUF, 16 << 10));
  for (int i = 0; i < kCount; ++i) {
    const std::string bytes = std::to_string(i) + std::string(1000, ' ');
    ASSERT_THAT(send_bytes(pair.near, bytes), Returns(bytes.size()));
  }
  EXPECT_EQ(std::stoi(read_some(pair.far)), 0);
  int kept = 1;
  while (try_receive(pair.far, MSG_DONTWAIT) > 0) ++kept;
  EXPECT_GT(kept, 1);
  EXPECT_LT(kept, kCount);
  EXPECT_EQ(take_error(pair.near), 0);
}

IP_TEST(Udp, ReadWaitsForADatagramASignalOrTheTimeout) {
  const Pair pair = make_udp_pair(ip);
  keep_interrupting();
  EXPECT_THAT(try_receive(pair.far), FailsWith(EINTR));
  keep_interrupting(SA_RESTART);
  spawn([&] {
    settle();
    write_all(pair.near, "x");
  });
  EXPECT_THAT(try_receive(pair.far), Returns(1));
  stop_interrupting();
  must(set_value(pair.far, SOL_SOCKET, SO_RCVTIMEO, timeval{0, 20'000}));
  EXPECT_THAT(try_receive(pair.far), FailsWith(EAGAIN));
}

IP_TEST(Udp, ShutdownBreaksWritingWithoutASignal) {
  const Pair pair = make_udp_pair(ip);
  EXPECT_THAT(sys(SYS_shutdown, pair.near, SHUT_WR), Returns(0));
  EXPECT_THAT(send_bytes(pair.near, "x"), FailsWith(EPIPE));
  EXPECT_EQ(readiness(pair.far), POLLOUT);
  EXPECT_THAT(sys(SYS_shutdown, pair.near, SHUT_RD), Returns(0));
  EXPECT_EQ(readiness(pair.near), kEnded);
  EXPECT_THAT(try_receive(pair.near), Returns(0));
}

// Servers stop a thread that waits in recvfrom this way.
IP_TEST(Udp, ShutdownWakesAReaderEvenThoughItFails) {
  const int fd = make_bound(ip.loopback, SOCK_DGRAM);
  const Thread reader([&] { EXPECT_THAT(try_receive(fd), Returns(0)); });
  settle();
  EXPECT_THAT(sys(SYS_shutdown, fd, SHUT_RD), FailsWith(ENOTCONN));
}

DUAL_TEST(Udp, BroadcastNeedsItsOption) {
  need_privacy();
  const int receiver = make_bound(kIp4.any, SOCK_DGRAM);
  const InetAddress everyone("127.255.255.255", local_of(receiver).port());
  const int sender = make_inet(kIp4, SOCK_DGRAM);
  EXPECT_THAT(send_at(sender, "all", everyone), FailsWith(EACCES));
  EXPECT_THAT(connect_at(sender, everyone), FailsWith(EACCES));
  turn_on(sender, SOL_SOCKET, SO_BROADCAST);
  ASSERT_THAT(send_at(sender, "all", everyone), Returns(3));
  EXPECT_EQ(read_some(receiver), "all");
}

IP_TEST(Udp, OutsideIsUnreachableAtOnce) {
  need_privacy();
  const int fd = make_inet(ip, SOCK_DGRAM);
  EXPECT_THAT(connect_at(fd, {ip.outside, 53}), FailsWith(ENETUNREACH));
  EXPECT_THAT(send_at(fd, "x", {ip.outside, 53}), FailsWith(ENETUNREACH));
}

IP_TEST(Udp, Errors) {
  const int receiver = make_bound(ip.loopback, SOCK_DGRAM);
  const InetAddress address = local_of(receiver);
  const int fd = make_inet(ip, SOCK_DGRAM);
  EXPECT_THAT(send_bytes(fd, "x"), FailsWith(EDESTADDRREQ));
  EXPECT_THAT(send_at(fd, "x", {ip.loopback, 0}), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_sendto, fd, "x", 1, 0, &address.v6, 8), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_sendto, fd, kBadAddress, 1, 0, &address.v6, address.size), FailsWith(EFAULT));
  EXPECT_EQ(readiness(receiver), POLLOUT);
}

// This is how getaddrinfo and many programs learn which source address a peer would see.
IP_TEST(UdpConnect, PicksTheSourceAndSendsNothing) {
  const int server = make_bound(ip.loopback, SOCK_DGRAM);
  for (const char* host : {ip.loopback, ip.any}) {
    const int fd = make_connected({host, local_of(server).port()}, SOCK_DGRAM);
    EXPECT_EQ(local_of(fd).host(), ip.loopback);
    EXPECT_NE(local_of(fd).port(), 0);
    EXPECT_EQ(peer_of(fd), local_of(server));
  }
  EXPECT_EQ(readiness(server), POLLOUT);
  EXPECT_EQ(local_of(make_connected({ip.loopback, 0}, SOCK_DGRAM)).host(), ip.loopback);
}

IP_TEST(UdpConnect, HearsOnlyItsPeerButMaySendAnywhere) {
  const Pair pair = make_udp_pair(ip);
  const int stranger = make_bound(ip.loopback, SOCK_DGRAM);
  must(send_at(stranger, "stranger", local_of(pair.near)));
  write_all(pair.far, "peer");
  EXPECT_EQ(read_some(pair.near), "peer");
  EXPECT_THAT(send_at(pair.near, "aside", local_of(stranger)), Returns(5));
  EXPECT_EQ(read_some(stranger), "aside");
}

IP_TEST(UdpConnect, AgainChangesThePeerAndKeepsWhatHasArrived) {
  const Pair pair = make_udp_pair(ip);
  const InetAddress before = local_of(pair.near);
  write_all(pair.far, "old");
  await_events(pair.near);
  const int other = make_bound(ip.loopback, SOCK_DGRAM);
  EXPECT_THAT(connect_at(pair.near, local_of(other)), Returns(0));
  write_all(pair.near, "new");
  EXPECT_EQ(receive_from(other).sender, before);
  EXPECT_EQ(read_some(pair.near), "old");
}

IP_TEST(UdpConnect, NoAddressGivesUpWhatBindDidNotName) {
  need_privacy();
  const InetAddress peer = local_of(make_bound({ip.loopback, 5000}, SOCK_DGRAM));
  const int unbound = make_connected(peer, SOCK_DGRAM);
  EXPECT_THAT(disconnect(unbound), Returns(0));
  EXPECT_EQ(local_of(unbound), InetAddress(ip.any));
  EXPECT_THAT(send_bytes(unbound, "x"), FailsWith(EDESTADDRREQ));
  InetAddress none;
  EXPECT_THAT(sys(SYS_getpeername, unbound, &none.v6, &none.size), FailsWith(ENOTCONN));

  for (const InetAddress& address : {InetAddress(ip.any, 5001), InetAddress(ip.loopback, 5002)}) {
    const int fd = make_bound(address, SOCK_DGRAM);
    must(connect_at(fd, peer));
    EXPECT_THAT(disconnect(fd), Returns(0));
    EXPECT_EQ(local_of(fd), address);
    must(send_at(unbound, "anyone", {ip.loopback, address.port()}));
    EXPECT_EQ(read_some(fd), "anyone");
  }
}

IP_TEST(UdpConnect, RefusalIsReportedOnceByTheNextCall) {
  const int fd = make_connected(refusing_address(ip, SOCK_DGRAM), SOCK_DGRAM);
  EXPECT_THAT(send_bytes(fd, "x"), Returns(1));
  EXPECT_THAT(try_receive(fd), FailsWith(ECONNREFUSED));
  EXPECT_THAT(try_receive(fd, MSG_DONTWAIT), FailsWith(EAGAIN));

  EXPECT_THAT(send_bytes(fd, "x"), Returns(1));
  await_events(fd, POLLERR);
  EXPECT_EQ(readiness(fd), POLLOUT | POLLERR);
  EXPECT_THAT(try_receive(fd, MSG_ERRQUEUE), FailsWith(EAGAIN));
  EXPECT_THAT(send_bytes(fd, "x"), FailsWith(ECONNREFUSED));
  EXPECT_EQ(readiness(fd), POLLOUT);
}

IP_TEST(UdpConnect, RefusalComesBeforeDataThatWaits) {
  need_privacy();
  const Pair pair = make_udp_pair(ip);
  write_all(pair.far, "last");
  await_events(pair.near);
  close(pair.far);
  write_all(pair.near, "x");
  await_events(pair.near, POLLERR);
  EXPECT_THAT(try_receive(pair.near), FailsWith(ECONNREFUSED));
  EXPECT_EQ(read_some(pair.near), "last");
}

IP_TEST(UdpConnect, WithoutItARefusalGoesUnheard) {
  const int fd = make_inet(ip, SOCK_DGRAM);
  const InetAddress address = refusing_address(ip, SOCK_DGRAM);
  EXPECT_THAT(send_at(fd, "x", address), Returns(1));
  settle();
  EXPECT_EQ(readiness(fd), POLLOUT);
  EXPECT_THAT(send_at(fd, "x", address), Returns(1));
}

IP_TEST(UdpBatch, EachMessageHasItsOwnAddressLengthAndFlags) {
  const int one = make_bound(ip.loopback, SOCK_DGRAM);
  const int other = make_bound(ip.loopback, SOCK_DGRAM);
  const int sender = make_bound(ip.loopback, SOCK_DGRAM);
  Batch out({"a", "aside", "too long"});
  for (int i = 0; i < Batch::kSize; ++i) out.aim(i, local_of(i == 1 ? other : one));
  EXPECT_THAT(sys(SYS_sendmmsg, sender, out.headers, 3, 0), Returns(3));
  EXPECT_EQ(out.headers[2].msg_len, 8);
  EXPECT_EQ(read_some(other), "aside");

  Batch in({"...", "...", "..."});
  EXPECT_THAT(sys(SYS_recvmmsg, one, in.headers, 2, 0, nullptr), Returns(2));
  EXPECT_EQ(in.bytes[0] + in.bytes[1], "a..too");
  EXPECT_EQ(in.headers[0].msg_len, 1);
  EXPECT_EQ(in.headers[0].msg_hdr.msg_flags, 0);
  EXPECT_EQ(in.headers[1].msg_hdr.msg_flags, MSG_TRUNC);
  in.addresses[1].size = in.headers[1].msg_hdr.msg_namelen;
  EXPECT_EQ(in.addresses[1], local_of(sender));
}

IP_TEST(UdpBatch, WaitForOneTakesWhatIsThere) {
  const Pair pair = make_udp_pair(ip);
  Batch in({"...", "...", "..."});
  EXPECT_THAT(sys(SYS_recvmmsg, pair.far, in.headers, 3, MSG_DONTWAIT, 0), FailsWith(EAGAIN));
  const Thread sender([&] {
    settle();
    write_all(pair.near, "one");
  });
  EXPECT_THAT(sys(SYS_recvmmsg, pair.far, in.headers, 3, MSG_WAITFORONE, 0), Returns(1));
  EXPECT_EQ(in.bytes[0], "one");
}

IP_TEST(UdpBatch, SendingStopsAtTheFirstFailure) {
  const int receiver = make_bound(ip.loopback, SOCK_DGRAM);
  const int sender = make_inet(ip, SOCK_DGRAM);
  Batch out({"sent", std::string(70'000, 'x'), "not sent"});
  for (int i = 0; i < Batch::kSize; ++i) out.aim(i, local_of(receiver));
  EXPECT_THAT(sys(SYS_sendmmsg, sender, out.headers, 3, 0), Returns(1));
  EXPECT_THAT(sys(SYS_sendmmsg, sender, &out.headers[1], 2, 0), FailsWith(EMSGSIZE));
  EXPECT_EQ(read_some(receiver), "sent");
  EXPECT_EQ(readiness(receiver), POLLOUT);
}

}  // namespace
}  // namespace cordon::conformance
