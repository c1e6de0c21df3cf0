// Sockets: their addresses, messages, options and ioctls.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <linux/netlink.h>
#include <linux/sockios.h>

#include "sentry/describe/definer.h"

#define IPV6_FLOWINFO_SEND 33  // The C library leaves it out.

namespace cordon::describe {
namespace {

void define_addresses(Definer& define) {
  define.choice("family", NAMED(AF_UNSPEC, AF_UNIX, AF_INET, AF_INET6, AF_NETLINK, AF_PACKET));
  define.choice("protocol",
                NAMED(IPPROTO_IP, IPPROTO_ICMP, IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMPV6));
  define.choice("ipv4:be32",
                NAMED(INADDR_ANY, INADDR_LOOPBACK, INADDR_BROADCAST, INADDR_ALLHOSTS_GROUP),
                Type::Role::kInetAddress);
  for (const char* alias :
       {"port:be16", "interface:i32", "interface_name:string", "congestion_control:string"}) {
    define.alias(alias);
  }
  define.alias("ipv6:data[16]", Type::Role::kInetAddress);
  define.alias("socket_name:data", Type::Role::kSocketName);
  define.alias("address_size:i32", Type::Role::kRoom);
  define.structure("UnixAddress", "family:u16=AF_UNIX name:socket_name");
  define.structure("Address4", "family:u16=AF_INET port address:ipv4 _:pad[8]");
  define.structure("Address6", "family:u16=AF_INET6 port flow:be32 address:ipv6 scope:interface");
  define.structure("NetlinkAddress", "family:u16=AF_NETLINK _:pad[2] port:u32 groups:x32");
  define.structure("OtherAddress", "family:family/2 rest:data");
  define.alias("socket_address:UnixAddress|Address4|Address6|NetlinkAddress|OtherAddress");
}

void define_control_messages(Definer& define) {
  define.choice("level", NAMED(SOL_IP, SOL_SOCKET, SOL_TCP, SOL_UDP, SOL_IPV6, SOL_NETLINK));
  define.constants(NAMED(SCM_RIGHTS, SCM_CREDENTIALS, IP_PKTINFO, IPV6_PKTINFO));
  define.choice("control_type", NAMED(IP_TOS, IP_TTL, IPV6_HOPLIMIT, IPV6_TCLASS, IPV6_DONTFRAG));
  const auto message = [&](std::string_view name, const std::string& rest) {
    define.structure(name, "size:u64=size() " + rest, sizeof(size_t));
  };
  message("Rights", "level:i32=SOL_SOCKET type:i32=SCM_RIGHTS fds:fd[]");
  message("Credentials", "level:i32=SOL_SOCKET type:i32=SCM_CREDENTIALS pid uid gid");
  message("PacketInfo4",
          "level:i32=SOL_IP type:i32=IP_PKTINFO interface local:ipv4 destination:ipv4");
  message("PacketInfo6", "level:i32=SOL_IPV6 type:i32=IPV6_PKTINFO local:ipv6 interface");
  message("ControlNumber", "level type:control_type value:i32");
  define.alias("control_message:Rights|Credentials|PacketInfo4|PacketInfo6|ControlNumber");
}

void define_messages(Definer& define) {
  define.flags("message_flags",
               NAMED(MSG_OOB, MSG_PEEK, MSG_DONTROUTE, MSG_CTRUNC, MSG_TRUNC, MSG_DONTWAIT, MSG_EOR,
                     MSG_WAITALL, MSG_ERRQUEUE, MSG_NOSIGNAL, MSG_MORE, MSG_WAITFORONE,
                     MSG_FASTOPEN, MSG_CMSG_CLOEXEC));
  const auto header = [&](std::string_view name, const std::string& way, const std::string& iovec) {
    define.structure(name, "name:" + way + "(socket_address) name_size:i32=size(name) _:pad[4] " +
                               "iovecs:in(" + iovec + "[]) iovec_count:u64=count(iovecs) control:" +
                               way + "(control_message[]) control_size:u64=size(control) " +
                               "flags:message_flags _:pad[4]");
  };
  header("MessageHeader", "in", "Iovec");
  header("OutMessageHeader", "out", "OutIovec");
  define.alias("transferred:u32", Type::Role::kTransferred);
  define.structure("BatchedMessage", "header:MessageHeader transferred _:pad[4]");
  define.structure("OutBatchedMessage", "header:OutMessageHeader transferred _:pad[4]");
}

// Each option is both set and read.
class Options {
 public:
  Options(Definer& define, const std::string& socket, const std::string& level)
      : define_(define), selection_("fd:" + socket + " level=" + level + " name=% value:") {}

  const Options& of(const std::string& type, const Constants& names) const {
    define_.variants("setsockopt", selection_ + "in(" + type + ")", names);
    define_.variants("getsockopt", selection_ + "out(" + type + ")", names);
    return *this;
  }

 private:
  Definer& define_;
  std::string selection_;
};

void define_general_options(Definer& define) {
  define.structure("Linger", "enabled:i32 seconds:i32");
  define.structure("PeerCredentials", "pid uid gid");
  Options(define, "socket", "SOL_SOCKET")
      .of("i32",
          NAMED(SO_DEBUG, SO_REUSEADDR, SO_TYPE, SO_ERROR, SO_DONTROUTE, SO_BROADCAST, SO_SNDBUF,
                SO_RCVBUF, SO_SNDBUFFORCE, SO_RCVBUFFORCE, SO_KEEPALIVE, SO_OOBINLINE, SO_NO_CHECK,
                SO_PRIORITY, SO_REUSEPORT, SO_PASSCRED, SO_RCVLOWAT, SO_SNDLOWAT, SO_TIMESTAMP,
                SO_ACCEPTCONN, SO_PASSSEC, SO_TIMESTAMPNS, SO_MARK, SO_PROTOCOL, SO_DOMAIN,
                SO_BUSY_POLL, SO_MAX_PACING_RATE, SO_INCOMING_CPU))
      .of("u64", NAMED(SO_COOKIE))
      .of("interface", NAMED(SO_BINDTOIFINDEX))
      .of("interface_name", NAMED(SO_BINDTODEVICE))
      .of("Linger", NAMED(SO_LINGER))
      .of("PeerCredentials", NAMED(SO_PEERCRED))
      .of("Timeval", NAMED(SO_RCVTIMEO, SO_SNDTIMEO));
  Options(define, "netlink", "SOL_NETLINK")
      .of("i32", NAMED(NETLINK_ADD_MEMBERSHIP, NETLINK_DROP_MEMBERSHIP, NETLINK_PKTINFO,
                       NETLINK_BROADCAST_ERROR, NETLINK_NO_ENOBUFS, NETLINK_LIST_MEMBERSHIPS,
                       NETLINK_CAP_ACK, NETLINK_EXT_ACK, NETLINK_GET_STRICT_CHK));
}

void define_inet_options(Definer& define) {
  define.structure("Membership4", "group:ipv4 local:ipv4 interface");
  define.structure("Membership6", "group:ipv6 interface");
  define.structure("SourceMembership4", "group:ipv4 local:ipv4 source:ipv4");
  define.structure("Group4", "interface _:pad[4] group:Address4 _:pad[112]");
  define.structure("Group6", "interface _:pad[4] group:Address6 _:pad[100]");
  define.structure("SourceGroup4",
                   "interface _:pad[4] group:Address4 _:pad[112] source:Address4 _:pad[112]");
  define.structure("SourceGroup6",
                   "interface _:pad[4] group:Address6 _:pad[100] source:Address6 _:pad[100]");
  Options(define, "inet", "SOL_IP")
      .of("i32", NAMED(IP_TOS, IP_TTL, IP_RECVOPTS, IP_RETOPTS, IP_PKTINFO, IP_MTU_DISCOVER,
                       IP_RECVERR, IP_RECVTTL, IP_RECVTOS, IP_MTU, IP_FREEBIND, IP_RECVORIGDSTADDR,
                       IP_BIND_ADDRESS_NO_PORT, IP_RECVERR_RFC4884, IP_MULTICAST_TTL,
                       IP_MULTICAST_LOOP, IP_MULTICAST_ALL))
      .of("data", NAMED(IP_OPTIONS))
      .of("Membership4", NAMED(IP_MULTICAST_IF, IP_ADD_MEMBERSHIP, IP_DROP_MEMBERSHIP))
      .of("SourceMembership4", NAMED(IP_BLOCK_SOURCE, IP_UNBLOCK_SOURCE, IP_ADD_SOURCE_MEMBERSHIP,
                                     IP_DROP_SOURCE_MEMBERSHIP))
      .of("Group4", NAMED(MCAST_JOIN_GROUP, MCAST_LEAVE_GROUP))
      .of("SourceGroup4", NAMED(MCAST_JOIN_SOURCE_GROUP, MCAST_LEAVE_SOURCE_GROUP));
  Options(define, "inet", "SOL_IPV6")
      .of("i32",
          NAMED(IPV6_UNICAST_HOPS, IPV6_MULTICAST_IF, IPV6_MULTICAST_HOPS, IPV6_MULTICAST_LOOP,
                IPV6_MTU_DISCOVER, IPV6_MTU, IPV6_RECVERR, IPV6_V6ONLY, IPV6_MULTICAST_ALL,
                IPV6_RECVERR_RFC4884, IPV6_FLOWINFO_SEND, IPV6_RECVPKTINFO, IPV6_RECVHOPLIMIT,
                IPV6_RECVHOPOPTS, IPV6_RECVRTHDR, IPV6_RECVDSTOPTS, IPV6_RECVPATHMTU, IPV6_DONTFRAG,
                IPV6_RECVTCLASS, IPV6_TCLASS, IPV6_RECVORIGDSTADDR, IPV6_FREEBIND))
      .of("Membership6", NAMED(IPV6_JOIN_GROUP, IPV6_LEAVE_GROUP))
      .of("Group6", NAMED(MCAST_JOIN_GROUP, MCAST_LEAVE_GROUP))
      .of("SourceGroup6", NAMED(MCAST_JOIN_SOURCE_GROUP, MCAST_LEAVE_SOURCE_GROUP));
  Options(define, "tcp", "SOL_TCP")
      .of("i32", NAMED(TCP_NODELAY, TCP_MAXSEG, TCP_CORK, TCP_KEEPIDLE, TCP_KEEPINTVL, TCP_KEEPCNT,
                       TCP_SYNCNT, TCP_LINGER2, TCP_DEFER_ACCEPT, TCP_WINDOW_CLAMP, TCP_QUICKACK,
                       TCP_THIN_LINEAR_TIMEOUTS, TCP_USER_TIMEOUT, TCP_FASTOPEN, TCP_NOTSENT_LOWAT,
                       TCP_FASTOPEN_CONNECT, TCP_FASTOPEN_NO_COOKIE))
      .of("data", NAMED(TCP_INFO))
      .of("congestion_control", NAMED(TCP_CONGESTION));
  Options(define, "udp", "SOL_UDP").of("i32", NAMED(UDP_CORK, UDP_GRO));
}

void define_ioctls(Definer& define) {
  define.structure("InterfaceRequest", "name:interface_name[16] index:interface rest:data[20]");
  define.structure("InterfaceList", "size:i32=size(requests) _:pad[4] requests:out(data)");
  const auto ioctl = [&](const std::string& argument, const Constants& requests) {
    define.variants("ioctl", "fd:socket request=% argument:" + argument, requests);
  };
  ioctl("out(i32)", NAMED(SIOCATMARK, SIOCOUTQNSD));
  ioctl("in(pid)", NAMED(FIOSETOWN, SIOCSPGRP));
  ioctl("out(pid)", NAMED(FIOGETOWN, SIOCGPGRP));
  ioctl("inout(InterfaceList)", NAMED(SIOCGIFCONF));
  ioctl("inout(InterfaceRequest)",
        NAMED(SIOCGIFNAME, SIOCGIFINDEX, SIOCGIFFLAGS, SIOCGIFMTU, SIOCGIFTXQLEN, SIOCGIFHWADDR,
              SIOCGIFADDR, SIOCGIFDSTADDR, SIOCGIFNETMASK, SIOCGIFBRDADDR, SIOCGIFMAP,
              SIOCGIFMETRIC, SIOCSIFFLAGS, SIOCSIFADDR, SIOCSIFMTU, SIOCETHTOOL, SIOCADDRT));
}

}  // namespace

void define_socket_types(Definer& define) {
  for (const char* sort :
       {"local:socket", "netlink:socket", "inet:socket", "tcp:inet", "udp:inet"}) {
    define.resource(sort);
  }
  define.flags("socket_flags", NAMED(SOCK_CLOEXEC, SOCK_NONBLOCK));
  define.flags(
      "socket_type",
      NAMED(SOCK_STREAM, SOCK_DGRAM, SOCK_RAW, SOCK_SEQPACKET, SOCK_CLOEXEC, SOCK_NONBLOCK), 15);
  define.choice("shutdown_way", NAMED(SHUT_RD, SHUT_WR, SHUT_RDWR));
  define_addresses(define);
  define_control_messages(define);
  define_messages(define);
}

void define_socket_variants(Definer& define) {
  define.choice("netlink_protocol", NAMED(NETLINK_ROUTE, NETLINK_SOCK_DIAG, NETLINK_AUDIT));
  define.variants("socket", "family=% protocol:i32 result:local", NAMED(AF_UNIX));
  define.variants("socket", "family=% result:inet", NAMED(AF_INET, AF_INET6));
  define.variants("socket", "family=% protocol:netlink_protocol result:netlink", NAMED(AF_NETLINK));
  define.variants("socketpair", "family=% protocol:i32", NAMED(AF_UNIX));
  define_general_options(define);
  define_inet_options(define);
  define_ioctls(define);
}

}  // namespace cordon::describe
