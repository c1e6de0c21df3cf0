// What a guest asks of the kernel over netlink.
#include <netinet/in.h>
#include <sys/socket.h>

#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>

#include "sentry/describe/definer.h"

namespace cordon::describe {
namespace {

void define_request(Definer& define, std::string_view name, const std::string& type,
                    const std::string& body) {
  define.structure(
      name, "size:u32=size() type:" + type + " flags:netlink_flags sequence:u32 port:u32 " + body,
      NLMSG_ALIGNTO);
}

void define_routing(Definer& define) {
  define.constants(
      NAMED(RTM_GETLINK, RTM_GETADDR, RTM_GETROUTE, IFLA_IFNAME, RTA_DST, RTA_SRC, RTA_OIF));
  define.structure("Attribute", "size:u16=size() type:u16 value:data", NLA_ALIGNTO);
  define.structure("NameAttribute", "size:u16=size() type:u16=IFLA_IFNAME name:interface_name",
                   NLA_ALIGNTO);
  define.structure("Destination4", "size:u16=size() type:u16=RTA_DST address:ipv4");
  define.structure("Destination6", "size:u16=size() type:u16=RTA_DST address:ipv6");
  define.structure("RouteDevice", "size:u16=size() type:u16=RTA_OIF interface");
  define.alias("attribute:NameAttribute|Destination4|Destination6|RouteDevice|Attribute");
  define_request(
      define, "GetLink", "u16=RTM_GETLINK",
      "family:family/1 _:pad[3] interface link_flags:x32 changed:x32 attributes:attribute[]");
  define_request(
      define, "GetAddress", "u16=RTM_GETADDR",
      "family:family/1 prefix:u8 address_flags:u8 scope:u8 interface attributes:attribute[]");
  define_request(
      define, "GetRoute", "u16=RTM_GETROUTE",
      "family:family/1 prefixes:u8[2] rest:u8[5] route_flags:x32 attributes:attribute[]");
}

void define_diagnosis(Definer& define) {
  define.constants(NAMED(SOCK_DIAG_BY_FAMILY, INET_DIAG_REQ_BYTECODE));
  define.choice("diag_code:u8", NAMED(INET_DIAG_BC_NOP, INET_DIAG_BC_JMP, INET_DIAG_BC_S_GE,
                                      INET_DIAG_BC_S_LE, INET_DIAG_BC_D_GE, INET_DIAG_BC_D_LE,
                                      INET_DIAG_BC_AUTO, INET_DIAG_BC_S_COND, INET_DIAG_BC_D_COND,
                                      INET_DIAG_BC_DEV_COND, INET_DIAG_BC_S_EQ, INET_DIAG_BC_D_EQ));
  const std::string test = "code:diag_code if_true:u8=size() if_false:u16=size()";
  define.structure("Test", test);
  define.structure("PortTest", test + " _:pad[2] port:u16");
  define.structure("HostTest", test + " family:family/1 prefix:u8 _:pad[2] port:i32 address:ipv4");
  define.alias("test:Test|PortTest|HostTest");
  define.structure("Filter", "size:u16=size() type:u16=INET_DIAG_REQ_BYTECODE tests:test[]");
  define_request(
      define, "GetInetSockets", "u16=SOCK_DIAG_BY_FAMILY",
      "family:family/1 protocol:protocol/1 extensions:x8 _:pad[1] states:x32 local_port:port "
      "remote_port:port local:ipv6 remote:ipv6 interface cookie:x32[2] filters:Filter[]");
  define.flags("unix_details",
               NAMED(UDIAG_SHOW_NAME, UDIAG_SHOW_VFS, UDIAG_SHOW_PEER, UDIAG_SHOW_ICONS,
                     UDIAG_SHOW_RQLEN, UDIAG_SHOW_MEMINFO, UDIAG_SHOW_UID));
  define_request(
      define, "GetUnixSockets", "u16=SOCK_DIAG_BY_FAMILY",
      "family:u8=AF_UNIX _:pad[3] states:x32 inode:u32 wanted:unix_details cookie:x32[2]");
}

}  // namespace

void define_netlink_types(Definer& define) {
  define.flags("netlink_flags:u16",
               NAMED(NLM_F_REQUEST, NLM_F_MULTI, NLM_F_ACK, NLM_F_DUMP, NLM_F_CREATE));
  define.choice("netlink_type:u16",
                NAMED(NLMSG_NOOP, NLMSG_DONE, RTM_NEWLINK, RTM_NEWADDR, RTM_DELROUTE, RTM_GETNEIGH,
                      RTM_GETRULE, RTM_GETQDISC, RTM_GETNEXTHOP, SOCK_DESTROY, TCPDIAG_GETSOCK));
  define_routing(define);
  define_diagnosis(define);
  define_request(define, "NetlinkRequest", "netlink_type", "body:data");
  define.alias(
      "netlink_request:GetLink|GetAddress|GetRoute|GetInetSockets|GetUnixSockets|NetlinkRequest");
}

}  // namespace cordon::describe
