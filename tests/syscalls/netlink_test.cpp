// Netlink sockets, and NETLINK_ROUTE.

#include "tests/syscalls/netlink.h"

#include <net/if.h>
#include <net/if_arp.h>

namespace cordon::conformance {
namespace {

using namespace netlink;
using namespace std::string_literals;

std::string get_loopback(uint16_t flags = 0) {
  return request(RTM_GETLINK, flags, raw(ifinfomsg{.ifi_index = 1}));
}

int open_another() { return must(sys(SYS_socket, AF_NETLINK, SOCK_DGRAM, NETLINK_ROUTE)); }

long bind_port(int fd, uint32_t port, uint32_t groups = 0) {
  const sockaddr_nl address{AF_NETLINK, 0, port, groups};
  return sys(SYS_bind, fd, &address, sizeof address);
}

long set_netlink_option(int fd, int option, int value) {
  return set_value(fd, SOL_NETLINK, option, value);
}

TEST(Netlink, ChecksTypeAndProtocol) {
  EXPECT_THAT(sys(SYS_socket, AF_NETLINK, SOCK_STREAM, NETLINK_ROUTE), FailsWith(ESOCKTNOSUPPORT));
  EXPECT_THAT(sys(SYS_socket, AF_NETLINK, SOCK_RAW, MAX_LINKS), FailsWith(EPROTONOSUPPORT));
}

TEST(Netlink, FirstSocketGetsThePidAndTheNextAnotherPort) {
  const int first = open_netlink();
  const int second = open_another();
  EXPECT_EQ(name_of(first).nl_pid, 0U);
  must(bind_port(first, 0));
  must(send_bytes(second, get_loopback()));
  EXPECT_EQ(name_of(first).nl_family, AF_NETLINK);
  EXPECT_EQ(static_cast<pid_t>(name_of(first).nl_pid), getpid());
  EXPECT_LT(static_cast<pid_t>(name_of(second).nl_pid), 0);
}

TEST(Netlink, PortIsHeldUntilClose) {
  const int first = open_netlink();
  const int second = open_another();
  const sockaddr_nl address{AF_NETLINK};
  EXPECT_THAT(sys(SYS_bind, first, &address, sizeof address - 1), FailsWith(EINVAL));
  must(bind_port(first, 1234));
  EXPECT_THAT(bind_port(first, 1234), Succeeds());
  EXPECT_THAT(bind_port(first, 1235), FailsWith(EINVAL));
  EXPECT_THAT(bind_port(second, 1234), FailsWith(EADDRINUSE));
  must(sys(SYS_close, first));
  EXPECT_THAT(bind_port(second, 1234), Succeeds());
}

TEST(Netlink, TalksOnlyToTheKernel) {
  const int fd = open_netlink();
  drop_capabilities();
  must(bind_port(open_another(), 1234));
  const std::string question = get_loopback();
  sockaddr_nl peer{AF_NETLINK, 0, 1234, 0};
  EXPECT_THAT(sys(SYS_sendto, fd, question, question.size(), 0, &peer, sizeof peer),
              FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_connect, fd, &peer, sizeof peer), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_listen, fd, 1), FailsWith(EOPNOTSUPP));
  EXPECT_THAT(sys(SYS_shutdown, fd, SHUT_RD), FailsWith(EOPNOTSUPP));

  must(send_bytes(fd, question));
  socklen_t size = sizeof peer;
  must(sys(SYS_recvfrom, fd, nullptr, 0, 0, &peer, &size));
  EXPECT_EQ(raw(peer), raw(sockaddr_nl{AF_NETLINK}));
}

TEST(Netlink, GroupsCanBeJoinedAndLeft) {
  const int fd = open_netlink();
  must(bind_port(fd, 0, RTMGRP_LINK | RTMGRP_IPV4_ROUTE));
  EXPECT_THAT(set_netlink_option(fd, NETLINK_ADD_MEMBERSHIP, RTNLGRP_IPV4_IFADDR), Succeeds());
  EXPECT_THAT(set_netlink_option(fd, NETLINK_DROP_MEMBERSHIP, RTNLGRP_LINK), Succeeds());
  EXPECT_THAT(set_netlink_option(fd, NETLINK_ADD_MEMBERSHIP, 0), FailsWith(EINVAL));
  EXPECT_THAT(set_netlink_option(fd, NETLINK_ADD_MEMBERSHIP, 1000), FailsWith(EINVAL));
  EXPECT_THAT(set_netlink_option(fd, 1000, 1), FailsWith(ENOPROTOOPT));
  EXPECT_EQ(name_of(fd).nl_groups, uint32_t{RTMGRP_IPV4_ROUTE | RTMGRP_IPV4_IFADDR});
  EXPECT_EQ(readiness(fd), POLLOUT);
}

TEST(Netlink, PeekWithTruncGivesTheSizeAndAShortReadLosesTheRest) {
  const int fd = open_netlink();
  must(send_bytes(fd, get_loopback()));
  EXPECT_EQ(readiness(fd), POLLIN | POLLOUT);
  const long size = must(sys(SYS_recvfrom, fd, nullptr, 0, MSG_PEEK | MSG_TRUNC));

  nlmsghdr header{};
  iovec buffer{&header, sizeof header};
  msghdr message{.msg_iov = &buffer, .msg_iovlen = 1};
  EXPECT_THAT(sys(SYS_recvmsg, fd, &message, 0), Returns(sizeof header));
  EXPECT_EQ(message.msg_flags, MSG_TRUNC);
  EXPECT_EQ(header.nlmsg_len, size);
  EXPECT_THAT(sys(SYS_recvmsg, fd, &message, MSG_DONTWAIT), FailsWith(EAGAIN));
}

TEST(Netlink, AnswersEachMessageAndAcknowledgesOnRequest) {
  const int fd = open_netlink();
  must(send_bytes(fd, get_loopback() + get_loopback(NLM_F_ACK)));
  EXPECT_EQ(receive(fd).at(0).header.nlmsg_type, RTM_NEWLINK);
  EXPECT_EQ(receive(fd).at(0).header.nlmsg_type, RTM_NEWLINK);
  const Message ack = receive(fd).at(0);
  EXPECT_EQ(ack.header.nlmsg_type, NLMSG_ERROR);
  EXPECT_EQ(ack.payload, raw(0) + get_loopback(NLM_F_ACK).substr(0, sizeof(nlmsghdr)));
  EXPECT_EQ(readiness(fd), POLLOUT);
}

TEST(Netlink, ErrorQuotesTheRequestUnlessCapped) {
  const int fd = open_netlink();
  const std::string unknown = request(0x7ff2, 0, "payload!");
  EXPECT_EQ(ask(fd, unknown).payload, raw(-EOPNOTSUPP) + unknown);
  must(set_netlink_option(fd, NETLINK_CAP_ACK, 1));
  const Message capped = ask(fd, unknown);
  EXPECT_EQ(capped.header.nlmsg_flags, NLM_F_CAPPED);
  EXPECT_EQ(capped.payload, raw(-EOPNOTSUPP) + unknown.substr(0, sizeof(nlmsghdr)));
}

TEST(Netlink, IgnoresWhatIsNotARequest) {
  const int fd = open_netlink();
  const std::string body = raw(ifinfomsg{.ifi_index = 1});
  for (const std::string& bytes :
       {std::string("short"), request(NLMSG_NOOP, 0, ""), raw(nlmsghdr{32, RTM_GETLINK}) + body,
        raw(nlmsghdr{0, RTM_GETLINK, NLM_F_REQUEST}) + body,
        raw(nlmsghdr{~0U, RTM_GETLINK, NLM_F_REQUEST}) + body}) {
    EXPECT_THAT(send_bytes(fd, bytes), Returns(bytes.size()));
    EXPECT_EQ(readiness(fd), POLLOUT);
  }
  EXPECT_THAT(sys(SYS_sendto, fd, kBadAddress, 32, 0), FailsWith(EFAULT));
  must(set_option(fd, SO_SNDBUF, 8192));
  EXPECT_THAT(send_bytes(fd, std::string(20'000, 0)), FailsWith(EMSGSIZE));
}

TEST(Netlink, AnswersThatNobodyReadsAreDropped) {
  constexpr int kQuestions = 200;
  const int fd = open_netlink();
  must(set_option(fd, SO_RCVBUF, 8192));
  for (int i = 0; i < kQuestions; ++i) must(send_bytes(fd, get_loopback()));
  EXPECT_TRUE(readiness(fd) & POLLERR);
  EXPECT_THAT(sys(SYS_recvfrom, fd, nullptr, 0, 0), FailsWith(ENOBUFS));
  int kept = 0;
  while (sys(SYS_recvfrom, fd, nullptr, 0, MSG_DONTWAIT) == 0) ++kept;
  EXPECT_GT(kept, 0);
  EXPECT_LT(kept, kQuestions / 4);
  EXPECT_EQ(ask(fd, get_loopback()).header.nlmsg_type, RTM_NEWLINK);
}

TEST(NetlinkRoute, DumpsLinks) {
  const Message link = dump(open_netlink(), RTM_GETLINK, raw(rtgenmsg{AF_UNSPEC})).at(0);
  const auto body = as<ifinfomsg>(link.payload);
  EXPECT_EQ(link.header.nlmsg_type, RTM_NEWLINK);
  EXPECT_EQ(body.ifi_index, 1);
  EXPECT_EQ(body.ifi_type, ARPHRD_LOOPBACK);
  EXPECT_EQ(body.ifi_flags & 0xffff, uint32_t{IFF_UP | IFF_LOOPBACK | IFF_RUNNING});
  auto attributes = link.attributes<ifinfomsg>();
  EXPECT_EQ(attributes[IFLA_IFNAME], "lo\0"s);
  EXPECT_EQ(attributes[IFLA_ADDRESS], std::string(6, 0));
  EXPECT_EQ(attributes[IFLA_MTU], raw(65536));
  EXPECT_GE(attributes[IFLA_STATS].size(), 24 * sizeof(uint32_t));
}

TEST(NetlinkRoute, FindsALinkByIndexOrName) {
  const int fd = open_netlink();
  const auto get = [&](int index, const std::string& attributes) {
    return ask(fd, request(RTM_GETLINK, 0, raw(ifinfomsg{.ifi_index = index}) + attributes));
  };
  EXPECT_EQ(get(1, "").attributes<ifinfomsg>()[IFLA_IFNAME], "lo\0"s);
  EXPECT_EQ(get(1, "").header.nlmsg_flags, 0);
  EXPECT_EQ(as<ifinfomsg>(get(0, attribute(IFLA_IFNAME, "lo\0"s)).payload).ifi_index, 1);
  EXPECT_THAT(get(999, "").verdict(), FailsWith(ENODEV));
  EXPECT_THAT(get(0, attribute(IFLA_IFNAME, "no\0"s)).verdict(), FailsWith(ENODEV));
  EXPECT_THAT(get(0, "").verdict(), FailsWith(EINVAL));
  EXPECT_THAT(get(0, raw(rtattr{200, IFLA_IFNAME}) + "lo\1\1").verdict(), FailsWith(EINVAL));
  EXPECT_THAT(ask(fd, request(RTM_GETLINK, 0, "body")).verdict(), FailsWith(EINVAL));
}

TEST(NetlinkRoute, DumpsAddressesByFamily) {
  const int fd = open_netlink();
  const auto all = dump(fd, RTM_GETADDR, raw(rtgenmsg{AF_UNSPEC}));
  ASSERT_EQ(all.size(), 2U);
  EXPECT_EQ(raw(as<ifaddrmsg>(all[0].payload)),
            raw(ifaddrmsg{AF_INET, 8, IFA_F_PERMANENT, RT_SCOPE_HOST, 1}));
  EXPECT_EQ(all[0].attributes<ifaddrmsg>()[IFA_LOCAL], ip("127.0.0.1"));
  EXPECT_EQ(all[0].attributes<ifaddrmsg>()[IFA_LABEL], "lo\0"s);
  EXPECT_EQ(raw(as<ifaddrmsg>(all[1].payload)),
            raw(ifaddrmsg{AF_INET6, 128, IFA_F_PERMANENT, RT_SCOPE_HOST, 1}));

  const auto v6 = dump(fd, RTM_GETADDR, raw(ifaddrmsg{AF_INET6}));
  ASSERT_EQ(v6.size(), 1U);
  EXPECT_EQ(v6[0].attributes<ifaddrmsg>()[IFA_ADDRESS], ip("::1"));
}

TEST(NetlinkRoute, DumpsLoopbackRoutesInTheLocalTable) {
  std::map<std::string, int> types;
  for (const Message& route : dump(open_netlink(), RTM_GETROUTE, raw(rtmsg{AF_INET}))) {
    EXPECT_EQ(as<rtmsg>(route.payload).rtm_table, RT_TABLE_LOCAL);
    EXPECT_EQ(route.attributes<rtmsg>()[RTA_OIF], raw(1));
    types[route.attributes<rtmsg>()[RTA_DST]] = as<rtmsg>(route.payload).rtm_type;
  }
  EXPECT_EQ(types[ip("127.0.0.0")], RTN_LOCAL);
  EXPECT_EQ(types[ip("127.0.0.1")], RTN_LOCAL);
  EXPECT_EQ(types[ip("127.255.255.255")], RTN_BROADCAST);
}

TEST(NetlinkRoute, OnlyAStrictDumpIsFiltered) {
  const int fd = open_netlink();
  const std::string broadcasts = raw(rtmsg{.rtm_family = AF_INET, .rtm_type = RTN_BROADCAST});
  const std::string stranger = raw(ifaddrmsg{.ifa_family = AF_INET, .ifa_index = 999});
  EXPECT_EQ(dump(fd, RTM_GETROUTE, broadcasts).size(), 3U);
  EXPECT_EQ(dump(fd, RTM_GETADDR, stranger).size(), 1U);
  must(set_netlink_option(fd, NETLINK_GET_STRICT_CHK, 1));
  EXPECT_EQ(dump(fd, RTM_GETROUTE, broadcasts).size(), 1U);
  EXPECT_THAT(ask(fd, request(RTM_GETADDR, NLM_F_DUMP, stranger)).verdict(), FailsWith(ENODEV));
}

TEST(NetlinkRoute, TellsTheWayToAnAddress) {
  const int fd = open_netlink();
  const auto get = [&](uint8_t family, const std::string& address) {
    const rtmsg body{family, static_cast<uint8_t>(8 * address.size())};
    return ask(fd, request(RTM_GETROUTE, 0, raw(body) + attribute(RTA_DST, address)));
  };
  for (const std::string& address : {ip("127.0.0.1"), ip("::1")}) {
    const Message route = get(address.size() == 4 ? AF_INET : AF_INET6, address);
    EXPECT_EQ(as<rtmsg>(route.payload).rtm_type, RTN_LOCAL);
    EXPECT_EQ(route.attributes<rtmsg>()[RTA_DST], address);
    EXPECT_EQ(route.attributes<rtmsg>()[RTA_PREFSRC], address);
    EXPECT_EQ(route.attributes<rtmsg>()[RTA_OIF], raw(1));
  }
  EXPECT_THAT(get(AF_INET, ip("192.0.2.1")).verdict(), FailsWith(ENETUNREACH));
  EXPECT_THAT(get(AF_INET6, ip("2001:db8::1")).verdict(), FailsWith(ENETUNREACH));
  EXPECT_THAT(get(AF_INET, "\x7f").verdict(), FailsWith(ERANGE));
}

TEST(NetlinkRoute, LoopbackHasNoNeighbours) {
  EXPECT_TRUE(dump(open_netlink(), RTM_GETNEIGH, raw(ndmsg{AF_INET})).empty());
}

TEST(NetlinkRoute, ChangesNeedPrivilege) {
  const int fd = open_netlink();
  drop_capabilities();
  for (const uint16_t type : {RTM_NEWLINK, RTM_SETLINK, RTM_DELADDR, RTM_NEWROUTE}) {
    EXPECT_THAT(ask(fd, request(type, NLM_F_ACK, raw(ifinfomsg{}))).verdict(), FailsWith(EPERM));
  }
}

}  // namespace
}  // namespace cordon::conformance
