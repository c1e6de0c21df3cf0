// Internet sockets: making and binding them, sharing a port, and speaking both versions.

#include "tests/syscalls/inet.h"

namespace cordon::conformance {
namespace {

void for_tcp_and_udp(FunctionRef<void(int)> body) {
  for (const int type : {SOCK_STREAM, SOCK_DGRAM}) {
    SCOPED_TRACE(type == SOCK_STREAM ? "TCP" : "UDP");
    body(type);
  }
}

int make_with(const Ip& ip, int type, int option, Where where = {}) {
  const int fd = make_inet(ip, type, where);
  turn_on(fd, SOL_SOCKET, option, where);
  return fd;
}

int make_v6(int type, int v6_only, Where where = {}) {
  const int fd = make_inet(kIp6, type, where);
  must(set_value(fd, IPPROTO_IPV6, IPV6_V6ONLY, v6_only), where);
  return fd;
}

// Leaves the port as it was.
long try_bind(int fd, const InetAddress& address) {
  const long result = bind_at(fd, address);
  close(fd);
  return result;
}

// Two members of a SO_REUSEPORT group.
Pair make_group(const Ip& ip, int type) {
  const Pair group{make_with(ip, type | SOCK_NONBLOCK, SO_REUSEPORT),
                   make_with(ip, type | SOCK_NONBLOCK, SO_REUSEPORT)};
  must(bind_at(group.near, ip.loopback));
  must(bind_at(group.far, local_of(group.near)));
  if (type == SOCK_STREAM) {
    must(sys(SYS_listen, group.near, 100));
    must(sys(SYS_listen, group.far, 100));
  }
  return group;
}

// Waits until one of them is readable.
int ready_member(Pair group) {
  pollfd entries[] = {{group.near, POLLIN}, {group.far, POLLIN}};
  EXPECT_THAT(sys(SYS_poll, entries, 2, -1), Returns(1));
  return entries[0].revents != 0 ? group.near : group.far;
}

// With a fair choice, all go to one member once in 2^47 runs.
constexpr int kClients = 48;

IP_TEST(InetSocket, KnowsItsKindAndFlags) {
  for_tcp_and_udp([&](int type) {
    const int protocol = type == SOCK_STREAM ? IPPROTO_TCP : IPPROTO_UDP;
    for (const int asked : {0, protocol}) {
      const int fd = must(sys(SYS_socket, ip.domain, type | SOCK_CLOEXEC | SOCK_NONBLOCK, asked));
      EXPECT_TRUE(S_ISSOCK(stat_of(fd).st_mode));
      EXPECT_TRUE(closes_on_exec(fd));
      EXPECT_THAT(sys(SYS_fcntl, fd, F_GETFL), Returns(O_RDWR | O_NONBLOCK));
      EXPECT_EQ(value_of(fd, SOL_SOCKET, SO_DOMAIN), ip.domain);
      EXPECT_EQ(value_of(fd, SOL_SOCKET, SO_TYPE), type);
      EXPECT_EQ(value_of(fd, SOL_SOCKET, SO_PROTOCOL), protocol);
      EXPECT_EQ(local_of(fd), InetAddress(ip.any));
      InetAddress peer;
      EXPECT_THAT(sys(SYS_getpeername, fd, &peer.v6, &peer.size), FailsWith(ENOTCONN));
      EXPECT_THAT(sys(SYS_lseek, fd, 0, SEEK_SET), FailsWith(ESPIPE));
    }
  });
}

IP_TEST(InetSocket, Errors) {
  drop_capabilities();
  EXPECT_THAT(sys(SYS_socket, ip.domain, SOCK_STREAM, IPPROTO_UDP), FailsWith(EPROTONOSUPPORT));
  EXPECT_THAT(sys(SYS_socket, ip.domain, SOCK_DGRAM, IPPROTO_TCP), FailsWith(EPROTONOSUPPORT));
  EXPECT_THAT(sys(SYS_socket, ip.domain, SOCK_STREAM, -1), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_socket, ip.domain, SOCK_RDM, 0), FailsWith(ESOCKTNOSUPPORT));
  EXPECT_THAT(sys(SYS_socket, ip.domain, SOCK_RAW, IPPROTO_ICMP), FailsWith(EPERM));
  int fds[2];
  EXPECT_THAT(sys(SYS_socketpair, ip.domain, SOCK_STREAM, 0, fds), FailsWith(EOPNOTSUPP));
}

IP_TEST(InetBind, PortZeroPicksAFreeOneThatGoesWithTheSocket) {
  for_tcp_and_udp([&](int type) {
    const int fd = make_bound(ip.loopback, type);
    const InetAddress address = local_of(fd);
    EXPECT_EQ(address.host(), ip.loopback);
    EXPECT_GE(address.port(), 1024);
    EXPECT_NE(local_of(make_bound(ip.loopback, type)), address);
    EXPECT_THAT(bind_at(fd, ip.loopback), FailsWith(EINVAL));

    const int copy = must(sys(SYS_dup, fd));
    const int second = make_inet(ip, type);
    close(fd);
    EXPECT_THAT(bind_at(second, address), FailsWith(EADDRINUSE));
    close(copy);
    EXPECT_THAT(bind_at(second, address), Returns(0));
    EXPECT_EQ(local_of(second), address);
  });
}

IP_TEST(InetBind, AnyConflictsWithEveryAddress) {
  for_tcp_and_udp([&](int type) {
    for (const char* first : {ip.any, ip.loopback}) {
      const int port = local_of(make_bound(first, type)).port();
      EXPECT_THAT(try_bind(make_inet(ip, type), {ip.any, port}), FailsWith(EADDRINUSE));
      EXPECT_THAT(try_bind(make_inet(ip, type), {ip.loopback, port}), FailsWith(EADDRINUSE));
    }
  });
}

IP_TEST(InetBind, TcpAndUdpHavePortsOfTheirOwn) {
  need_privacy();
  EXPECT_THAT(bind_at(make_inet(ip, SOCK_DGRAM), local_of(make_listener(ip.any))), Returns(0));
}

DUAL_TEST(InetBind, EachLoopbackAddressHasPortsOfItsOwn) {
  need_privacy();
  const int first = make_listener("127.0.0.1");
  const int port = local_of(first).port();
  const int second = make_listener({"127.1.2.3", port});
  const int client = make_connected({"127.1.2.3", port});
  EXPECT_EQ(local_of(client).host(), "127.0.0.1");
  EXPECT_EQ(local_of(accept_one(second)), InetAddress("127.1.2.3", port));
  EXPECT_EQ(readiness(first), 0);
  EXPECT_THAT(connect_at(make_inet(kIp4, SOCK_STREAM), {"127.0.0.2", port}),
              FailsWith(ECONNREFUSED));
}

IP_TEST(InetBind, ForeignAddressNeedsFreebind) {
  need_privacy();
  for_tcp_and_udp([&](int type) {
    const int fd = make_inet(ip, type);
    EXPECT_THAT(bind_at(fd, ip.outside), FailsWith(EADDRNOTAVAIL));
    turn_on(fd, IPPROTO_IP, IP_FREEBIND);
    EXPECT_THAT(bind_at(fd, ip.outside), Returns(0));
    EXPECT_EQ(local_of(fd).host(), ip.outside);
  });
}

IP_TEST(InetBind, Errors) {
  for_tcp_and_udp([&](int type) {
    const int fd = make_inet(ip, type);
    InetAddress address(ip.loopback);
    for (const long call : {SYS_bind, SYS_connect}) {
      address.v4.sin_family = ip.domain;
      EXPECT_THAT(sys(call, fd, &address.v6, by_version(ip, 15, 23)), FailsWith(EINVAL));
      EXPECT_THAT(sys(call, fd, &address.v6, 0), FailsWith(EINVAL));
      EXPECT_THAT(sys(call, fd, map_pages(1), sizeof(sockaddr_storage) + 1), FailsWith(EINVAL));
      EXPECT_THAT(sys(call, fd, kBadAddress, address.size), FailsWith(EFAULT));
      address.v4.sin_family = AF_UNIX;
      EXPECT_THAT(sys(call, make_inet(ip, type), &address.v6, address.size),
                  FailsWith(EAFNOSUPPORT));
    }
  });
}

IP_TEST(InetBind, AddressMayBeLongerThanItNeedsAndIsCutToFit) {
  const InetAddress wanted(ip.loopback);
  sockaddr_storage storage{};
  memcpy(&storage, &wanted.v6, wanted.size);
  const int fd = make_inet(ip, SOCK_STREAM);
  EXPECT_THAT(sys(SYS_bind, fd, &storage, sizeof storage), Returns(0));

  InetAddress cut;
  cut.size = 2;
  EXPECT_THAT(sys(SYS_getsockname, fd, &cut.v6, &cut.size), Returns(0));
  EXPECT_EQ(cut.size, wanted.size);
  EXPECT_EQ(cut.domain(), ip.domain);
  EXPECT_EQ(cut.port(), 0);
}

IP_TEST(ReuseAddress, SharesAPortOnlyIfBothAsk) {
  for_tcp_and_udp([&](int type) {
    const InetAddress plain = local_of(make_bound(ip.loopback, type));
    EXPECT_THAT(bind_at(make_with(ip, type, SO_REUSEADDR), plain), FailsWith(EADDRINUSE));

    const int first = make_with(ip, type, SO_REUSEADDR);
    must(bind_at(first, ip.loopback));
    EXPECT_THAT(bind_at(make_inet(ip, type), local_of(first)), FailsWith(EADDRINUSE));
    EXPECT_THAT(bind_at(make_with(ip, type, SO_REUSEPORT), local_of(first)), FailsWith(EADDRINUSE));
    EXPECT_THAT(bind_at(make_with(ip, type, SO_REUSEADDR), local_of(first)), Returns(0));
  });
}

IP_TEST(ReuseAddress, NeverSharesWithAListener) {
  const int first = make_with(ip, SOCK_STREAM, SO_REUSEADDR);
  const int second = make_with(ip, SOCK_STREAM, SO_REUSEADDR);
  must(bind_at(first, ip.loopback));
  const InetAddress address = local_of(first);
  must(bind_at(second, address));
  EXPECT_THAT(sys(SYS_listen, first, 1), Returns(0));
  EXPECT_THAT(sys(SYS_listen, second, 1), FailsWith(EADDRINUSE));
  for (const char* host : {ip.loopback, ip.any}) {
    EXPECT_THAT(bind_at(make_with(ip, SOCK_STREAM, SO_REUSEADDR), {host, address.port()}),
                FailsWith(EADDRINUSE));
  }
  close(first);
  EXPECT_THAT(sys(SYS_listen, second, 1), Returns(0));
}

IP_TEST(ReuseAddress, LetsAServerRestartBesideItsOldConnections) {
  const int old = make_with(ip, SOCK_STREAM, SO_REUSEADDR);
  must(bind_at(old, ip.loopback));
  must(sys(SYS_listen, old, 1));
  const InetAddress address = local_of(old);
  const Pair connection{make_connected(address), accept_one(old)};
  close(old);

  EXPECT_THAT(bind_at(make_inet(ip, SOCK_STREAM), address), FailsWith(EADDRINUSE));
  const int fresh = make_with(ip, SOCK_STREAM, SO_REUSEADDR);
  ASSERT_THAT(bind_at(fresh, address), Returns(0));
  ASSERT_THAT(sys(SYS_listen, fresh, 1), Returns(0));
  write_all(make_connected(address), "new");
  write_all(connection.near, "old");
  EXPECT_EQ(read_some(accept_one(fresh)), "new");
  EXPECT_EQ(read_some(connection.far), "old");
}

IP_TEST(ReuseAddress, TwoClientsShareAPortButNotAPeer) {
  const InetAddress server = local_of(make_listener(ip.loopback));
  const int first = make_with(ip, SOCK_STREAM, SO_REUSEADDR);
  const int second = make_with(ip, SOCK_STREAM, SO_REUSEADDR);
  must(bind_at(first, ip.loopback));
  must(bind_at(second, local_of(first)));
  must(connect_at(first, server));
  EXPECT_THAT(connect_at(second, server), FailsWith(EADDRNOTAVAIL));
  EXPECT_THAT(connect_at(second, local_of(make_listener(ip.loopback))), Returns(0));
}

IP_TEST(ReuseAddress, DatagramGoesToTheClosestMatch) {
  const int exact = make_with(ip, SOCK_DGRAM, SO_REUSEADDR);
  const int wild = make_with(ip, SOCK_DGRAM, SO_REUSEADDR);
  const int connected = make_with(ip, SOCK_DGRAM, SO_REUSEADDR);
  must(bind_at(connected, ip.loopback));
  const InetAddress address = local_of(connected);
  must(bind_at(exact, address));
  must(bind_at(wild, {ip.any, address.port()}));
  const int sender = make_connected(address, SOCK_DGRAM);
  must(connect_at(connected, local_of(sender)));
  for (const int receiver : {connected, exact, wild}) {
    write_all(sender, "x");
    EXPECT_EQ(read_some(receiver), "x");
    close(receiver);
  }
}

IP_TEST(ReusePort, SharesAPortOnlyIfBothAsk) {
  for_tcp_and_udp([&](int type) {
    const InetAddress plain = local_of(make_bound(ip.loopback, type));
    EXPECT_THAT(bind_at(make_with(ip, type, SO_REUSEPORT), plain), FailsWith(EADDRINUSE));

    const InetAddress address = local_of(make_group(ip, type).near);
    EXPECT_THAT(bind_at(make_inet(ip, type), address), FailsWith(EADDRINUSE));
    EXPECT_THAT(bind_at(make_with(ip, type, SO_REUSEADDR), address), FailsWith(EADDRINUSE));
    EXPECT_THAT(bind_at(make_with(ip, type, SO_REUSEPORT), address), Returns(0));
    EXPECT_THAT(bind_at(make_with(ip, type, SO_REUSEPORT), {ip.any, address.port()}), Returns(0));
  });
}

IP_TEST(ReusePort, KeepsAnotherUserOut) {
  const InetAddress tcp = local_of(make_group(ip, SOCK_STREAM).near);
  const InetAddress udp = local_of(make_group(ip, SOCK_DGRAM).near);
  become(kAlice);
  EXPECT_THAT(bind_at(make_with(ip, SOCK_STREAM, SO_REUSEPORT), tcp), FailsWith(EADDRINUSE));
  EXPECT_THAT(bind_at(make_with(ip, SOCK_DGRAM, SO_REUSEPORT), udp), FailsWith(EADDRINUSE));
}

IP_TEST(ReusePort, SpreadsConnectionsOverTheGroup) {
  const Pair group = make_group(ip, SOCK_STREAM);
  const InetAddress address = local_of(group.near);
  int to_near = 0;
  for (int i = 0; i < kClients; ++i) {
    const int client = make_connected(address);
    const int member = ready_member(group);
    EXPECT_EQ(peer_of(accept_one(member)), local_of(client));
    to_near += member == group.near;
  }
  EXPECT_GT(to_near, 0);
  EXPECT_LT(to_near, kClients);

  close(group.near);
  for (int i = 0; i < kClients; ++i) make_connected(address);
  await_callers(group.far, kClients);
}

IP_TEST(ReusePort, SpreadsSendersAndKeepsEachWithOneMember) {
  const Pair group = make_group(ip, SOCK_DGRAM);
  int to_near = 0;
  for (int i = 0; i < kClients; ++i) {
    const int sender = make_connected(local_of(group.near), SOCK_DGRAM);
    write_all(sender, "first");
    const int member = ready_member(group);
    EXPECT_EQ(read_some(member), "first");
    write_all(sender, "second");
    ASSERT_EQ(ready_member(group), member);
    EXPECT_EQ(read_some(member), "second");
    to_near += member == group.near;
  }
  EXPECT_GT(to_near, 0);
  EXPECT_LT(to_near, kClients);
}

DUAL_TEST(DualStack, IsTheDefaultAndIsFixedByBind) {
  need_privacy();  // The default is a setting of the host's.
  for_tcp_and_udp([](int type) {
    const int fd = make_inet(kIp6, type);
    EXPECT_EQ(value_of(fd, IPPROTO_IPV6, IPV6_V6ONLY), 0);
    must(bind_at(fd, "::"));
    EXPECT_THAT(set_value(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1), FailsWith(EINVAL));
    EXPECT_EQ(value_of(make_bound("::1", type), IPPROTO_IPV6, IPV6_V6ONLY), 1);
  });
}

DUAL_TEST(DualStack, BindConflictsFollowWhatEachSocketCanHear) {
  need_privacy();
  const struct {
    const char* v6;
    bool v6_only;
    const char* v4;
    bool conflicts;
  } cases[] = {
      {"::", false, "0.0.0.0", true},
      {"::", false, "127.0.0.1", true},
      {"::", true, "0.0.0.0", false},
      {"::", true, "127.0.0.1", false},
      {"::1", false, "0.0.0.0", false},
      {kMappedLoopback, false, "127.0.0.1", true},
      {kMappedLoopback, false, "0.0.0.0", true},
      {kMappedLoopback, false, "127.0.0.2", false},
  };
  constexpr int kPort = 5000;
  for_tcp_and_udp([&](int type) {
    for (const auto& each : cases) {
      SCOPED_TRACE(testing::Message() << each.v6 << (each.v6_only ? " only, " : ", ") << each.v4);
      const Expected second = each.conflicts ? FailsWith(EADDRINUSE) : Returns(0);
      const int v6 = make_v6(type, each.v6_only);
      must(bind_at(v6, {each.v6, kPort}));
      EXPECT_THAT(try_bind(make_inet(kIp4, type), {each.v4, kPort}), second);
      close(v6);
      const int v4 = make_bound({each.v4, kPort}, type);
      EXPECT_THAT(try_bind(make_v6(type, each.v6_only), {each.v6, kPort}), second);
      close(v4);
    }
  });
}

DUAL_TEST(DualStack, ListenerSeesIpv4ClientsAsMapped) {
  const int listener = make_v6(SOCK_STREAM, false);
  must(bind_at(listener, "::"));
  must(sys(SYS_listen, listener, 2));
  const int port = local_of(listener).port();

  const Pair v4{make_connected({"127.0.0.1", port}), accept_one(listener)};
  EXPECT_EQ(local_of(v4.far), InetAddress(kMappedLoopback, port));
  EXPECT_EQ(peer_of(v4.far), InetAddress(kMappedLoopback, local_of(v4.near).port()));
  EXPECT_EQ(value_of(v4.far, SOL_SOCKET, SO_DOMAIN), AF_INET6);
  write_all(v4.far, "four");
  EXPECT_EQ(read_some(v4.near), "four");

  const Pair v6{make_connected({"::1", port}), accept_one(listener)};
  EXPECT_EQ(peer_of(v6.far), local_of(v6.near));
}

DUAL_TEST(DualStack, ClientReachesIpv4ByAMappedAddress) {
  const int listener = make_listener("127.0.0.1");
  const InetAddress mapped(kMappedLoopback, local_of(listener).port());
  const int client = make_v6(SOCK_STREAM, false);
  ASSERT_THAT(connect_at(client, mapped), Returns(0));
  EXPECT_EQ(peer_of(client), mapped);
  EXPECT_EQ(local_of(client).host(), kMappedLoopback);
  EXPECT_EQ(peer_of(accept_one(listener)), InetAddress("127.0.0.1", local_of(client).port()));
}

DUAL_TEST(DualStack, UdpTakesEitherFormOfAnIpv4Address) {
  const int v4 = make_bound("127.0.0.1", SOCK_DGRAM);
  const InetAddress mapped(kMappedLoopback, local_of(v4).port());
  const int both = make_v6(SOCK_DGRAM, false);
  for (const InetAddress& address : {mapped, local_of(v4)}) {
    ASSERT_THAT(send_at(both, "ask", address), Returns(3));
    must(send_at(v4, "answer", receive_from(v4).sender));
    EXPECT_EQ(receive_from(both).sender, mapped);
  }
  EXPECT_THAT(connect_at(both, local_of(v4)), Returns(0));
  EXPECT_EQ(peer_of(both), mapped);
}

DUAL_TEST(DualStack, OneVersionOnlyLeavesTheOtherToAnotherListener) {
  need_privacy();
  const int v6 = make_v6(SOCK_STREAM, true);
  must(bind_at(v6, "::"));
  must(sys(SYS_listen, v6, 1));
  const int port = local_of(v6).port();
  EXPECT_THAT(connect_at(make_inet(kIp4, SOCK_STREAM), {"127.0.0.1", port}),
              FailsWith(ECONNREFUSED));
  const int v4 = make_listener({"0.0.0.0", port});
  write_all(make_connected({"127.0.0.1", port}), "four");
  write_all(make_connected({"::1", port}), "six");
  EXPECT_EQ(read_some(accept_one(v4)), "four");
  EXPECT_EQ(read_some(accept_one(v6)), "six");
  close(v6);
  EXPECT_THAT(connect_at(make_inet(kIp6, SOCK_STREAM), {"::1", port}), FailsWith(ECONNREFUSED));
}

DUAL_TEST(DualStack, Errors) {
  for_tcp_and_udp([](int type) {
    const InetAddress mapped(kMappedLoopback, refusing_address(kIp4, type).port());
    EXPECT_THAT(bind_at(make_v6(type, true), kMappedLoopback), FailsWith(EINVAL));
    EXPECT_THAT(connect_at(make_v6(type, true), mapped), FailsWith(ENETUNREACH));
    EXPECT_THAT(connect_at(make_inet(kIp4, type), mapped), FailsWith(EAFNOSUPPORT));
    EXPECT_THAT(bind_at(make_v6(type, false), "127.0.0.1"), FailsWith(EINVAL));
  });
}

}  // namespace
}  // namespace cordon::conformance
