// Internet sockets: options, and what TCP_INFO tells.

#include <sys/ioctl.h>

#include "tests/syscalls/inet.h"

namespace cordon::conformance {
namespace {

struct Option {
  const char* name;
  int level;
  int number;
  int initial;
  int changed;
};
#define OPTION(level, name, initial, changed) \
  Option { #name, level, name, initial, changed }

struct Name {
  char text[16];
};

// The initial value is a setting of the host's.
constexpr int kUnknown = INT_MIN;

void expect_stored(int fd, std::initializer_list<Option> options) {
  for (const Option& option : options) {
    SCOPED_TRACE(option.name);
    int value = -1;
    socklen_t size = sizeof value;
    const auto get = [&] {
      return sys(SYS_getsockopt, fd, option.level, option.number, &value, &size);
    };
    EXPECT_THAT(get(), Returns(0));
    if (option.initial != kUnknown) {
      EXPECT_EQ(value, option.initial);
    }
    EXPECT_THAT(set_value(fd, option.level, option.number, option.changed), Returns(0));
    EXPECT_THAT(get(), Returns(0));
    EXPECT_EQ(value, option.changed);
    EXPECT_EQ(size, sizeof value);
  }
}

long try_get(int fd, int level, int option) {
  int value = 0;
  socklen_t size = sizeof value;
  return sys(SYS_getsockopt, fd, level, option, &value, &size);
}

IP_TEST(InetOption, OfTheSocketAreStored) {
  for (const int type : {SOCK_STREAM, SOCK_DGRAM}) {
    const int fd = make_inet(ip, type);
    expect_stored(fd, {
                          OPTION(SOL_SOCKET, SO_REUSEADDR, 0, 1),
                          OPTION(SOL_SOCKET, SO_REUSEPORT, 0, 1),
                          OPTION(SOL_SOCKET, SO_KEEPALIVE, 0, 1),
                          OPTION(SOL_SOCKET, SO_BROADCAST, 0, 1),
                          OPTION(SOL_SOCKET, SO_OOBINLINE, 0, 1),
                          OPTION(SOL_SOCKET, SO_TIMESTAMP, 0, 1),
                          OPTION(SOL_SOCKET, SO_PRIORITY, 0, 4),
                          OPTION(SOL_SOCKET, SO_RCVLOWAT, 1, 10),
                      });
    must(set_value(fd, SOL_SOCKET, SO_LINGER, linger{5, 7}));
    const auto lingering = value_of<linger>(fd, SOL_SOCKET, SO_LINGER);
    EXPECT_EQ(lingering.l_onoff, 1);
    EXPECT_EQ(lingering.l_linger, 7);
    for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
      must(set_value(fd, SOL_SOCKET, option, timeval{3, 0}));
      EXPECT_EQ(value_of<timeval>(fd, SOL_SOCKET, option).tv_sec, 3);
    }
  }
}

IP_TEST(InetOption, BufferSizesFollowTheRequestAndHaveAFloor) {
  for (const int type : {SOCK_STREAM, SOCK_DGRAM}) {
    for (const int option : {SO_SNDBUF, SO_RCVBUF}) {
      const int fd = make_inet(ip, type);
      EXPECT_GT(value_of(fd, SOL_SOCKET, option), 0);
      must(set_option(fd, option, 100'000));
      const int large = value_of(fd, SOL_SOCKET, option);
      EXPECT_GE(large, 100'000);
      must(set_option(fd, option, 0));
      EXPECT_GT(value_of(fd, SOL_SOCKET, option), 0);
      EXPECT_LT(value_of(fd, SOL_SOCKET, option), large);
    }
  }
}

IP_TEST(InetOption, SmallestBuffersStillCarryEverything) {
  const int listener = make_listener(ip.loopback);
  must(set_option(listener, SO_RCVBUF, 1));
  const Pair pair{make_connected(local_of(listener)), accept_one(listener)};
  must(set_option(pair.near, SO_SNDBUF, 1));
  const std::string bytes = pattern(20'000);
  const Thread writer([&] { write_all(pair.near, bytes); });
  EXPECT_TRUE(read_exactly(pair.far, bytes.size()) == bytes);
}

IP_TEST(InetOption, OfTcpAreStored) {
  for (const int fd : {make_inet(ip, SOCK_STREAM), make_connection(ip).near}) {
    expect_stored(fd, {
                          OPTION(IPPROTO_TCP, TCP_NODELAY, 0, 1),
                          OPTION(IPPROTO_TCP, TCP_CORK, 0, 1),
                          OPTION(IPPROTO_TCP, TCP_KEEPIDLE, kUnknown, 60),
                          OPTION(IPPROTO_TCP, TCP_KEEPINTVL, kUnknown, 10),
                          OPTION(IPPROTO_TCP, TCP_KEEPCNT, kUnknown, 3),
                          OPTION(IPPROTO_TCP, TCP_USER_TIMEOUT, 0, 5000),
                          OPTION(IPPROTO_TCP, TCP_SYNCNT, kUnknown, 2),
                          OPTION(IPPROTO_TCP, TCP_QUICKACK, 1, 0),
                          OPTION(IPPROTO_TCP, TCP_NOTSENT_LOWAT, 0, 16384),
                      });
    EXPECT_GE(value_of(fd, IPPROTO_TCP, TCP_MAXSEG), 536);
  }
  expect_stored(make_listener(ip.loopback), {
                                                OPTION(IPPROTO_TCP, TCP_DEFER_ACCEPT, 0, 1),
                                                OPTION(IPPROTO_TCP, TCP_FASTOPEN, kUnknown, 16),
                                            });
}

IP_TEST(InetOption, CongestionControlHasAName) {
  const int fd = make_inet(ip, SOCK_STREAM);
  const auto name = value_of<Name>(fd, IPPROTO_TCP, TCP_CONGESTION);
  EXPECT_STRNE(name.text, "");
  EXPECT_THAT(set_value(fd, IPPROTO_TCP, TCP_CONGESTION, name), Returns(0));
  drop_capabilities();  // Or Linux would look for a module.
  EXPECT_THAT(set_value(fd, IPPROTO_TCP, TCP_CONGESTION, Name{"none such"}), FailsWith(ENOENT));
}

DUAL_TEST(InetOption, OfIpv4AreStoredOnSocketsOfBothVersions) {
  for (const Ip& ip : {kIp4, kIp6}) {
    for (const int type : {SOCK_STREAM, SOCK_DGRAM}) {
      expect_stored(make_inet(ip, type),
                    {
                        OPTION(IPPROTO_IP, IP_TOS, 0, 0x10),
                        OPTION(IPPROTO_IP, IP_TTL, kUnknown, 5),
                        OPTION(IPPROTO_IP, IP_PKTINFO, 0, 1),
                        OPTION(IPPROTO_IP, IP_RECVERR, 0, 1),
                        OPTION(IPPROTO_IP, IP_RECVTOS, 0, 1),
                        OPTION(IPPROTO_IP, IP_RECVTTL, 0, 1),
                        OPTION(IPPROTO_IP, IP_FREEBIND, 0, 1),
                        OPTION(IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 0, 1),
                        OPTION(IPPROTO_IP, IP_MTU_DISCOVER, kUnknown, IP_PMTUDISC_DO),
                    });
    }
  }
}

DUAL_TEST(InetOption, OfIpv6AreStored) {
  for (const int type : {SOCK_STREAM, SOCK_DGRAM}) {
    expect_stored(make_inet(kIp6, type),
                  {
                      OPTION(IPPROTO_IPV6, IPV6_V6ONLY, kUnknown, 1),
                      OPTION(IPPROTO_IPV6, IPV6_TCLASS, 0, 0x10),
                      OPTION(IPPROTO_IPV6, IPV6_UNICAST_HOPS, kUnknown, 5),
                      OPTION(IPPROTO_IPV6, IPV6_RECVPKTINFO, 0, 1),
                      OPTION(IPPROTO_IPV6, IPV6_RECVERR, 0, 1),
                      OPTION(IPPROTO_IPV6, IPV6_RECVTCLASS, 0, 1),
                      OPTION(IPPROTO_IPV6, IPV6_RECVHOPLIMIT, 0, 1),
                      OPTION(IPPROTO_IPV6, IPV6_MTU_DISCOVER, kUnknown, IPV6_PMTUDISC_DO),
                  });
  }
}

IP_TEST(InetOption, HopLimitOfMinusOneIsTheDefault) {
  const int fd = make_inet(ip, SOCK_DGRAM);
  const int option = by_version(ip, IP_TTL, IPV6_UNICAST_HOPS);
  const int initial = value_of(fd, ip.level, option);
  must(set_value(fd, ip.level, option, 5));
  EXPECT_THAT(set_value(fd, ip.level, option, 256), FailsWith(EINVAL));
  EXPECT_THAT(set_value(fd, ip.level, option, -2), FailsWith(EINVAL));
  EXPECT_THAT(set_value(fd, ip.level, option, -1), Returns(0));
  EXPECT_EQ(value_of(fd, ip.level, option), initial);
}

DUAL_TEST(InetOption, OnlyThoseOfIpv4MayBeOneByte) {
  const int fd = make_inet(kIp6, SOCK_STREAM);
  EXPECT_THAT(set_value(fd, IPPROTO_IP, IP_TTL, uint8_t{200}), Returns(0));
  EXPECT_EQ(value_of<uint8_t>(fd, IPPROTO_IP, IP_TTL), 200);
  EXPECT_THAT(set_value(fd, IPPROTO_IPV6, IPV6_V6ONLY, uint8_t{1}), FailsWith(EINVAL));
  EXPECT_THAT(set_value(fd, IPPROTO_TCP, TCP_NODELAY, uint8_t{1}), FailsWith(EINVAL));
  EXPECT_THAT(set_value(fd, SOL_SOCKET, SO_REUSEADDR, uint8_t{1}), FailsWith(EINVAL));
}

// sshd drops a connection that has any.
DUAL_TEST(InetOption, ConnectionHasNoIpOptions) {
  char options[40];
  socklen_t size = sizeof options;
  const int fd = make_connection(kIp4).far;
  EXPECT_THAT(sys(SYS_getsockopt, fd, IPPROTO_IP, IP_OPTIONS, options, &size), Returns(0));
  EXPECT_EQ(size, 0);
}

IP_TEST(InetOption, SocketThatIsTiedToLoopbackWorksThere) {
  const int listener = make_listener(ip.loopback);
  const int fd = make_inet(ip, SOCK_STREAM);
  EXPECT_THAT(set_value(fd, SOL_SOCKET, SO_BINDTODEVICE, "none such"), FailsWith(ENODEV));
  ASSERT_THAT(set_value(fd, SOL_SOCKET, SO_BINDTODEVICE, "lo"), Returns(0));
  EXPECT_STREQ(value_of<Name>(fd, SOL_SOCKET, SO_BINDTODEVICE).text, "lo");
  must(connect_at(fd, local_of(listener)));
  write_all(accept_one(listener), "tied");
  EXPECT_EQ(read_some(fd), "tied");
}

IP_TEST(InetOption, PathMtuNeedsAPeer) {
  const int option = by_version(ip, IP_MTU, IPV6_MTU);
  EXPECT_THAT(try_get(make_inet(ip, SOCK_DGRAM), ip.level, option), FailsWith(ENOTCONN));
  EXPECT_GE(value_of(make_udp_pair(ip).near, ip.level, option), 1280);
}

IP_TEST(InetOption, PassFromAListenerToItsConnections) {
  const std::initializer_list<Option> options = {
      OPTION(SOL_SOCKET, SO_KEEPALIVE, 0, 1),
      OPTION(SOL_SOCKET, SO_REUSEADDR, 0, 1),
      OPTION(IPPROTO_TCP, TCP_NODELAY, 0, 1),
      OPTION(IPPROTO_TCP, TCP_KEEPIDLE, kUnknown, 60),
  };
  const int listener = make_listener(ip.loopback);
  expect_stored(listener, options);
  must(set_value(listener, SOL_SOCKET, SO_RCVTIMEO, timeval{300, 0}));
  make_connected(local_of(listener));
  const int accepted = accept_one(listener);
  for (const Option& option : options) {
    EXPECT_EQ(value_of(accepted, option.level, option.number), option.changed) << option.name;
  }
  EXPECT_EQ(value_of<timeval>(accepted, SOL_SOCKET, SO_RCVTIMEO).tv_sec, 300);
}

DUAL_TEST(InetOption, KeepAliveLeavesAQuietConnectionAlone) {
  const Pair pair = make_connection(kIp4);
  for (const int option : {TCP_KEEPIDLE, TCP_KEEPINTVL, TCP_KEEPCNT}) {
    must(set_value(pair.near, IPPROTO_TCP, option, 1));
  }
  turn_on(pair.near, SOL_SOCKET, SO_KEEPALIVE);
  // Time for a probe to go out, and to be given up on if it were not answered.
  pollfd entries[] = {{pair.near, POLLIN}, {pair.far, POLLIN}};
  EXPECT_THAT(sys(SYS_poll, entries, 2, 2600), Returns(0));
  write_all(pair.near, "alive");
  EXPECT_EQ(read_some(pair.far), "alive");
}

IP_TEST(InetOption, Errors) {
  const int tcp = make_inet(ip, SOCK_STREAM);
  for (const int level : {SOL_SOCKET, int{IPPROTO_TCP}, ip.level}) {
    EXPECT_THAT(set_value(tcp, level, 999, 1), FailsWith(ENOPROTOOPT)) << "level " << level;
    EXPECT_THAT(try_get(tcp, level, 999), FailsWith(ENOPROTOOPT)) << "level " << level;
  }
  for (const int option : {TCP_KEEPIDLE, TCP_KEEPINTVL, TCP_KEEPCNT}) {
    EXPECT_THAT(set_value(tcp, IPPROTO_TCP, option, 0), FailsWith(EINVAL));
    EXPECT_THAT(set_value(tcp, IPPROTO_TCP, option, 32768), FailsWith(EINVAL));
  }
  EXPECT_THAT(set_value(tcp, IPPROTO_TCP, TCP_USER_TIMEOUT, -1), FailsWith(EINVAL));
  EXPECT_THAT(set_value(tcp, IPPROTO_TCP, TCP_MAXSEG, 1), FailsWith(EINVAL));
  EXPECT_THAT(set_value(tcp, SOL_SOCKET, SO_LINGER, 1), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_setsockopt, tcp, IPPROTO_TCP, TCP_NODELAY, kBadAddress, 4),
              FailsWith(EFAULT));

  const int udp = make_inet(ip, SOCK_DGRAM);
  EXPECT_THAT(set_value(udp, IPPROTO_TCP, TCP_NODELAY, 1), FailsWith(ENOPROTOOPT));
  EXPECT_THAT(try_get(udp, IPPROTO_TCP, TCP_NODELAY),
              FailsWith(by_version(ip, EOPNOTSUPP, ENOPROTOOPT)));
  const int v4 = make_inet(kIp4, SOCK_STREAM);
  EXPECT_THAT(set_value(v4, IPPROTO_IPV6, IPV6_V6ONLY, 1), FailsWith(ENOPROTOOPT));
  EXPECT_THAT(try_get(v4, IPPROTO_IPV6, IPV6_V6ONLY), FailsWith(EOPNOTSUPP));
}

IP_TEST(TcpInfo, OfAListenerCountsItsBacklog) {
  const int listener = make_listener(ip.loopback, 5);
  make_connected(local_of(listener));
  await_events(listener);
  const tcp_info info = info_of(listener);
  EXPECT_EQ(info.tcpi_state, TCP_LISTEN);
  EXPECT_EQ(info.tcpi_unacked, 1);
  EXPECT_EQ(info.tcpi_sacked, 5);
  int count = 0;
  EXPECT_THAT(sys(SYS_ioctl, listener, FIONREAD, &count), FailsWith(EINVAL));
}

IP_TEST(TcpInfo, OfAConnectionCountsItsBytes) {
  // Linux's structure goes on where glibc's ends.
  struct Longer {
    char known[offsetof(tcp_info, tcpi_total_retrans) + 4];
    uint64_t pacing_rates[2];
    uint64_t bytes_acknowledged;
    uint64_t bytes_received;
  };
  const Pair pair = make_connection(ip);
  const auto counts = [](int fd) { return value_of<Longer>(fd, IPPROTO_TCP, TCP_INFO); };
  const uint64_t before = counts(pair.near).bytes_acknowledged;
  write_all(pair.near, pattern(1000));
  read_exactly(pair.far, 1000);
  EXPECT_EQ(counts(pair.far).bytes_received, 1000);
  eventually([&] { return counts(pair.near).bytes_acknowledged == before + 1000; });

  const tcp_info info = info_of(pair.near);
  EXPECT_EQ(info.tcpi_state, TCP_ESTABLISHED);
  EXPECT_GE(info.tcpi_snd_mss, 536);
  EXPECT_GT(info.tcpi_snd_cwnd, 0);
  EXPECT_GT(info.tcpi_rto, 0);
}

IP_TEST(TcpInfo, IsCutToFitAndReportsItsSize) {
  const int fd = make_connection(ip).near;
  char* buffer = bytes_before_guard(1);
  socklen_t size = 1;
  EXPECT_THAT(sys(SYS_getsockopt, fd, IPPROTO_TCP, TCP_INFO, buffer, &size), Returns(0));
  EXPECT_EQ(size, 1);
  EXPECT_EQ(*buffer, TCP_ESTABLISHED);
  size = kPage;
  EXPECT_THAT(sys(SYS_getsockopt, fd, IPPROTO_TCP, TCP_INFO, map_pages(1), &size), Returns(0));
  EXPECT_GE(size, 104);
  EXPECT_LT(size, kPage);
}

}  // namespace
}  // namespace cordon::conformance
