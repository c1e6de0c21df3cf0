// UDP: control messages and the error queue.

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <sys/time.h>

#include <linux/errqueue.h>

#include "tests/syscalls/inet.h"

namespace cordon::conformance {
namespace {

// Linux numbers loopback first in every namespace.
constexpr int kLoopbackIndex = 1;

std::string host_of(in_addr raw) {
  InetAddress address(kIp4.any);
  address.v4.sin_addr = raw;
  return address.host();
}

std::string host_of(in6_addr raw) {
  InetAddress address(kIp6.any);
  address.v6.sin6_addr = raw;
  return address.host();
}

int errors_option(const Ip& ip) { return by_version(ip, IP_RECVERR, IPV6_RECVERR); }

template <typename Sockaddr>
struct Fault {
  sock_extended_err error;
  Sockaddr offender;
};

DUAL_TEST(PacketInfo, TellsWhichIpv4AddressWasCalled) {
  const int server = make_bound(kIp4.any, SOCK_DGRAM);
  turn_on(server, IPPROTO_IP, IP_PKTINFO);
  must(send_at(make_inet(kIp4, SOCK_DGRAM), "x", {"127.0.0.9", local_of(server).port()}));
  for (const int flags : {int{MSG_PEEK}, 0}) {
    const auto info = receive_from(server, flags).control<in_pktinfo>(IPPROTO_IP, IP_PKTINFO);
    EXPECT_EQ(info.ipi_ifindex, kLoopbackIndex);
    EXPECT_EQ(host_of(info.ipi_addr), "127.0.0.9");
    EXPECT_EQ(host_of(info.ipi_spec_dst), "127.0.0.9");
  }
}

DUAL_TEST(PacketInfo, TellsADualStackSocketOfBothVersions) {
  const int server = make_inet(kIp6, SOCK_DGRAM);
  must(set_value(server, IPPROTO_IPV6, IPV6_V6ONLY, 0));
  must(bind_at(server, kIp6.any));
  turn_on(server, IPPROTO_IPV6, IPV6_RECVPKTINFO);
  turn_on(server, IPPROTO_IP, IP_PKTINFO);
  const int port = local_of(server).port();

  write_all(make_connected({"::1", port}, SOCK_DGRAM), "x");
  const Received v6 = receive_from(server);
  const auto info = v6.control<in6_pktinfo>(IPPROTO_IPV6, IPV6_PKTINFO);
  EXPECT_EQ(info.ipi6_ifindex, kLoopbackIndex);
  EXPECT_EQ(host_of(info.ipi6_addr), "::1");
  EXPECT_EQ(v6.controls.size(), CMSG_SPACE(sizeof info));

  write_all(make_connected({"127.0.0.9", port}, SOCK_DGRAM), "x");
  const Received v4 = receive_from(server);
  EXPECT_EQ(host_of(v4.control<in6_pktinfo>(IPPROTO_IPV6, IPV6_PKTINFO).ipi6_addr),
            "::ffff:127.0.0.9");
  EXPECT_EQ(host_of(v4.control<in_pktinfo>(IPPROTO_IP, IP_PKTINFO).ipi_addr), "127.0.0.9");
}

// A server on "any" must answer from the address that was called, or a connected client is deaf.
DUAL_TEST(PacketInfo, HandedBackPicksTheSourceOfTheAnswer) {
  const auto answer = [](const char* any, const char* called, int level, int option, int type,
                         auto info) {
    SCOPED_TRACE(testing::Message() << any << " called as " << called);
    const int server = make_bound(any, SOCK_DGRAM);
    turn_on(server, level, option);
    const int client = make_connected({called, local_of(server).port()}, SOCK_DGRAM);
    write_all(client, "ask");
    const Received question = receive_from(server);
    info = question.control<decltype(info)>(level, type);
    ASSERT_THAT(send_with(server, "yes", question.sender, make_control(level, type, info)),
                Returns(3));
    EXPECT_EQ(read_some(client), "yes");
  };
  need_privacy();  // A host may make sockets IPv6-only by default.
  answer("0.0.0.0", "127.0.0.9", IPPROTO_IP, IP_PKTINFO, IP_PKTINFO, in_pktinfo{});
  answer("::", "::1", IPPROTO_IPV6, IPV6_RECVPKTINFO, IPV6_PKTINFO, in6_pktinfo{});
  answer("::", "127.0.0.9", IPPROTO_IPV6, IPV6_RECVPKTINFO, IPV6_PKTINFO, in6_pktinfo{});
}

DUAL_TEST(PacketInfo, CannotForgeASource) {
  need_privacy();
  const Pair v4 = make_udp_pair(kIp4);
  const in_pktinfo forged4{.ipi_spec_dst = InetAddress(kIp4.outside).v4.sin_addr};
  EXPECT_THAT(
      send_with(v4.near, "x", peer_of(v4.near), make_control(IPPROTO_IP, IP_PKTINFO, forged4)),
      FailsWith(ENETUNREACH));
  const Pair v6 = make_udp_pair(kIp6);
  const in6_pktinfo forged6{InetAddress(kIp6.outside).v6.sin6_addr};
  EXPECT_THAT(
      send_with(v6.near, "x", peer_of(v6.near), make_control(IPPROTO_IPV6, IPV6_PKTINFO, forged6)),
      FailsWith(EINVAL));
}

IP_TEST(UdpControl, HopLimitComesFromTheOptionOrTheMessage) {
  const Pair pair = make_udp_pair(ip);
  const int type = by_version(ip, IP_TTL, IPV6_HOPLIMIT);
  turn_on(pair.far, ip.level, by_version(ip, IP_RECVTTL, IPV6_RECVHOPLIMIT));
  must(set_value(pair.near, ip.level, by_version(ip, IP_TTL, IPV6_UNICAST_HOPS), 33));
  must(send_with(pair.near, "x", local_of(pair.far), make_control(ip.level, type, 7)));
  EXPECT_EQ(receive_from(pair.far).control<int>(ip.level, type), 7);
  write_all(pair.near, "x");
  EXPECT_EQ(receive_from(pair.far).control<int>(ip.level, type), 33);
}

IP_TEST(UdpControl, TrafficClassComesFromTheOptionOrTheMessage) {
  const Pair pair = make_udp_pair(ip);
  const int type = by_version(ip, IP_TOS, IPV6_TCLASS);
  const auto next_class = [&] {
    const Received received = receive_from(pair.far);
    return ip.domain == AF_INET ? received.control<uint8_t>(ip.level, type)
                                : received.control<int>(ip.level, type);
  };
  turn_on(pair.far, ip.level, by_version(ip, IP_RECVTOS, IPV6_RECVTCLASS));
  must(set_value(pair.near, ip.level, type, 0x28));
  must(send_with(pair.near, "x", local_of(pair.far), make_control(ip.level, type, 0x02)));
  EXPECT_EQ(next_class(), 0x02);
  write_all(pair.near, "x");
  EXPECT_EQ(next_class(), 0x28);
}

IP_TEST(UdpControl, TimestampLiesBetweenSendingAndReceiving) {
  const Pair pair = make_udp_pair(ip);
  turn_on(pair.far, SOL_SOCKET, SO_TIMESTAMP);
  const int64_t before = now(CLOCK_REALTIME) / 1000;
  write_all(pair.near, "x");
  const auto stamp = receive_from(pair.far).control<timeval>(SOL_SOCKET, SCM_TIMESTAMP);
  const int64_t microseconds = stamp.tv_sec * 1'000'000 + stamp.tv_usec;
  EXPECT_GE(microseconds, before);
  EXPECT_LE(microseconds, now(CLOCK_REALTIME) / 1000);
}

IP_TEST(UdpControl, ThatDoesNotFitIsFlagged) {
  const Pair pair = make_udp_pair(ip);
  turn_on(pair.far, ip.level, by_version(ip, IP_PKTINFO, IPV6_RECVPKTINFO));
  for (const size_t room : {size_t{0}, CMSG_LEN(4)}) {
    write_all(pair.near, "data");
    const Received received = receive_from(pair.far, 0, 100, room);
    EXPECT_EQ(received.bytes, "data");
    EXPECT_EQ(received.flags, MSG_CTRUNC);
    EXPECT_EQ(received.controls.size(), room);
  }
}

IP_TEST(UdpControl, Errors) {
  const Pair pair = make_udp_pair(ip);
  const auto send = [&](int level, int type, int value) {
    return send_with(pair.near, "x", local_of(pair.far), make_control(level, type, value));
  };
  EXPECT_THAT(send(ip.level, by_version(ip, IP_PKTINFO, IPV6_PKTINFO), 0), FailsWith(EINVAL));
  EXPECT_THAT(send(ip.level, by_version(ip, IP_TTL, IPV6_HOPLIMIT), 256), FailsWith(EINVAL));
  EXPECT_THAT(send(ip.level, 999, 0), FailsWith(EINVAL));
  EXPECT_EQ(readiness(pair.far), POLLOUT);
  EXPECT_THAT(send(999, 1, 0), Returns(1)) << "another level's is passed over";
}

IP_TEST(ErrorQueue, ReturnsTheDatagramAndWhoRefusedIt) {
  const int fd = make_inet(ip, SOCK_DGRAM);
  turn_on(fd, ip.level, errors_option(ip));
  EXPECT_THAT(try_receive(fd, MSG_ERRQUEUE), FailsWith(EAGAIN));
  const InetAddress address = refusing_address(ip, SOCK_DGRAM);
  must(send_at(fd, "lost", address));
  await_events(fd, POLLERR);
  EXPECT_EQ(readiness(fd), POLLOUT | POLLERR);

  const Received received = receive_from(fd, MSG_ERRQUEUE);
  EXPECT_EQ(received.bytes, "lost");
  EXPECT_EQ(received.sender, address);
  EXPECT_EQ(received.flags, MSG_ERRQUEUE);
  sock_extended_err error{};
  if (ip.domain == AF_INET) {
    const auto fault = received.control<Fault<sockaddr_in>>(ip.level, IP_RECVERR);
    EXPECT_EQ(host_of(fault.offender.sin_addr), ip.loopback);
    error = fault.error;
  } else {
    const auto fault = received.control<Fault<sockaddr_in6>>(ip.level, IPV6_RECVERR);
    EXPECT_EQ(host_of(fault.offender.sin6_addr), ip.loopback);
    error = fault.error;
  }
  EXPECT_EQ(error.ee_errno, ECONNREFUSED);
  EXPECT_EQ(error.ee_origin, by_version(ip, SO_EE_ORIGIN_ICMP, SO_EE_ORIGIN_ICMP6));
  EXPECT_EQ(error.ee_type, by_version(ip, ICMP_DEST_UNREACH, ICMP6_DST_UNREACH));
  EXPECT_EQ(error.ee_code, by_version(ip, ICMP_PORT_UNREACH, ICMP6_DST_UNREACH_NOPORT));
  EXPECT_EQ(readiness(fd), POLLOUT);
  EXPECT_EQ(take_error(fd), 0);
}

// glibc's resolver turns the option on, and never reads the queue.
IP_TEST(ErrorQueue, OutlastsTheErrorThatAPlainReadTakes) {
  const int fd = make_connected(refusing_address(ip, SOCK_DGRAM), SOCK_DGRAM);
  turn_on(fd, ip.level, errors_option(ip));
  for (const char* bytes : {"first", "second"}) {
    write_all(fd, bytes);
    EXPECT_THAT(try_receive(fd), FailsWith(ECONNREFUSED));
  }
  EXPECT_EQ(readiness(fd), POLLOUT | POLLERR);
  const Received cut = receive_from(fd, MSG_ERRQUEUE, 3);
  EXPECT_EQ(cut.bytes, "fir");
  EXPECT_EQ(cut.flags, MSG_ERRQUEUE | MSG_TRUNC);
  EXPECT_EQ(receive_from(fd, MSG_ERRQUEUE).bytes, "second");
  EXPECT_EQ(readiness(fd), POLLOUT);
}

DUAL_TEST(ErrorQueue, OfADualStackSocketTellsOfIpv4InMappedForm) {
  need_privacy();
  const InetAddress mapped(kMappedLoopback, refusing_address(kIp4, SOCK_DGRAM).port());
  const int fd = make_inet(kIp6, SOCK_DGRAM);
  turn_on(fd, IPPROTO_IP, IP_RECVERR);
  must(send_at(fd, "lost", mapped));
  await_events(fd, POLLERR);
  const Received received = receive_from(fd, MSG_ERRQUEUE);
  EXPECT_EQ(received.sender, mapped);
  const auto fault = received.control<Fault<sockaddr_in6>>(IPPROTO_IPV6, IPV6_RECVERR);
  EXPECT_EQ(fault.error.ee_errno, ECONNREFUSED);
  EXPECT_EQ(fault.error.ee_origin, SO_EE_ORIGIN_ICMP);
  EXPECT_EQ(host_of(fault.offender.sin6_addr), kMappedLoopback);
}

IP_TEST(ErrorQueue, IsEmptiedWithTheOption) {
  const int fd = make_connected(refusing_address(ip, SOCK_DGRAM), SOCK_DGRAM);
  turn_on(fd, ip.level, errors_option(ip));
  write_all(fd, "x");
  EXPECT_THAT(try_receive(fd), FailsWith(ECONNREFUSED));
  must(set_value(fd, ip.level, errors_option(ip), 0));
  EXPECT_THAT(try_receive(fd, MSG_ERRQUEUE), FailsWith(EAGAIN));
}

IP_TEST(ErrorQueue, OfAConnectionIsEmptyAndHoldsNoData) {
  const Pair pair = make_connection(ip);
  write_all(pair.near, "data");
  await_events(pair.far);
  EXPECT_THAT(try_receive(pair.far, MSG_ERRQUEUE), FailsWith(EAGAIN));
}

}  // namespace
}  // namespace cordon::conformance
