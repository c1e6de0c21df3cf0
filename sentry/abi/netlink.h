// The structs of netlink and of the interface ioctls. Ports and IP addresses are in the network's
// order, and all else is in the host's.
#pragma once

#include <array>

#include "sentry/abi/types.h"

namespace cordon::sentry {

struct NetlinkAddress {
  uint16_t family = 0;
  uint16_t padding = 0;
  uint32_t port = 0;  // 0 is the kernel's.
  uint32_t groups = 0;
};
static_assert(sizeof(NetlinkAddress) == 12);

struct NetlinkHeader {
  uint32_t size = 0;  // With this header.
  uint16_t type = 0;
  uint16_t flags = 0;
  uint32_t sequence = 0;
  uint32_t port = 0;
};
static_assert(sizeof(NetlinkHeader) == 16);

struct NetlinkAttribute {
  uint16_t size = 0;  // With this header, but without the padding that follows the value.
  uint16_t type = 0;
};

// Linux's nlmsgerr.
struct NetlinkVerdict {
  int32_t negated_error = 0;
  NetlinkHeader request;
};
static_assert(sizeof(NetlinkVerdict) == 20);

// NETLINK_ROUTE.

// Linux's ifinfomsg.
struct LinkMessage {
  uint8_t family = 0;
  uint8_t padding = 0;
  uint16_t hardware_type = 0;
  uint32_t index = 0;
  uint32_t flags = 0;
  uint32_t changed_flags = 0;
};
static_assert(sizeof(LinkMessage) == 16);

// Linux's rtnl_link_stats and rtnl_link_stats64.
template <class Count>
struct LinkStatistics {
  Count packets_received = 0;
  Count packets_sent = 0;
  Count bytes_received = 0;
  Count bytes_sent = 0;
  std::array<Count, 20> mishaps{};
};
static_assert(sizeof(LinkStatistics<uint32_t>) == 96);

// Linux's ifaddrmsg.
struct AddressMessage {
  uint8_t family = 0;
  uint8_t prefix = 0;
  uint8_t flags = 0;
  uint8_t scope = 0;
  uint32_t interface = 0;
};
static_assert(sizeof(AddressMessage) == 8);

// Linux's ifa_cacheinfo, for an address that is as old as the kernel and never expires.
struct AddressLifetime {
  uint32_t preferred = UINT32_MAX;
  uint32_t valid = UINT32_MAX;
  uint32_t created_at = 0;
  uint32_t updated_at = 0;
};

// Linux's rtmsg.
struct RouteMessage {
  uint8_t family = 0;
  uint8_t destination_prefix = 0;
  uint8_t source_prefix = 0;
  uint8_t traffic_class = 0;
  uint8_t table = 0;
  uint8_t origin = 0;
  uint8_t scope = 0;
  uint8_t type = 0;
  uint32_t flags = 0;
};
static_assert(sizeof(RouteMessage) == 12);

// NETLINK_SOCK_DIAG.

// Linux's inet_diag_sockid. An IPv4 address is at the front of its field.
struct InetDiagIdentity {
  uint16_t local_port = 0;
  uint16_t remote_port = 0;
  std::array<std::byte, 16> local_address{};
  std::array<std::byte, 16> remote_address{};
  uint32_t interface = 0;
  std::array<uint32_t, 2> cookie{};
};

// Linux's inet_diag_req_v2.
struct InetDiagRequest {
  uint8_t family = 0;
  uint8_t protocol = 0;
  uint8_t extensions = 0;  // Bit N - 1 asks for attribute N.
  uint8_t padding = 0;
  uint32_t states = 0;
  InetDiagIdentity identity;
};
static_assert(sizeof(InetDiagRequest) == 56);

struct InetDiagMessage {
  uint8_t family = 0;
  uint8_t state = 0;
  uint8_t timer = 0;
  uint8_t retransmissions = 0;
  InetDiagIdentity identity;
  uint32_t timer_expiry = 0;
  uint32_t unread = 0;
  uint32_t unsent = 0;
  Uid owner = 0;
  uint32_t inode = 0;
};
static_assert(sizeof(InetDiagMessage) == 72);

// Linux's inet_diag_bc_op. Its operand follows it, and the jumps are in bytes from its start.
struct InetDiagTest {
  uint8_t code = 0;
  uint8_t jump_if_true = 0;
  uint16_t jump_if_false = 0;
};

// Linux's inet_diag_hostcond. An address of that family follows it.
struct InetDiagHost {
  uint8_t family = 0;
  uint8_t prefix = 0;
  uint16_t padding = 0;
  int32_t port = 0;  // In the host's order, or -1 for any.
};

// The array that SK_MEMINFO_RMEM_ALLOC and its kind index.
struct DiagMemory {
  uint32_t unread = 0;
  uint32_t receive_buffer = 0;
  uint32_t in_transit = 0;
  uint32_t send_buffer = 0;
  uint32_t reserved = 0;
  uint32_t unsent = 0;
  uint32_t options = 0;
  uint32_t backlog = 0;
  uint32_t dropped = 0;
};

struct UnixDiagRequest {
  uint8_t family = 0;
  uint8_t protocol = 0;
  uint16_t padding = 0;
  uint32_t states = 0;
  uint32_t inode = 0;
  uint32_t wanted = 0;
  std::array<uint32_t, 2> cookie{};
};
static_assert(sizeof(UnixDiagRequest) == 24);

struct UnixDiagMessage {
  uint8_t family = 0;
  uint8_t type = 0;
  uint8_t state = 0;
  uint8_t padding = 0;
  uint32_t inode = 0;
  std::array<uint32_t, 2> cookie{};
};
static_assert(sizeof(UnixDiagMessage) == 16);

// The ioctls.

// Linux's ifreq.
struct InterfaceRequest {
  std::array<char, 16> name{};
  std::array<std::byte, 24> value{};
};
static_assert(sizeof(InterfaceRequest) == 40);

// Linux's ifconf.
struct InterfaceList {
  int32_t size = 0;
  uint32_t padding = 0;
  Address requests;
};
static_assert(sizeof(InterfaceList) == 16);

// The sockaddr of SIOCGIFHWADDR, as far as Linux fills it.
struct HardwareAddress {
  uint16_t type = 0;
  std::array<uint8_t, 6> octets{};
};

}  // namespace cordon::sentry
