// The stack's interfaces, routes and endpoints in Linux's terms. Netlink, the ioctls, /proc and
// /sys all take them from here, so they agree.
#pragma once

#include "netstack/endpoints/stack.h"
#include "platform/base/function_ref.h"
#include "sentry/abi/types.h"

namespace cordon::sentry {

class Network;
class Task;

// SIOCGIFCONF and its kind, which a socket of any family answers. ENOTTY for other requests.
Result<uint64_t> interface_ioctl(Task& task, uint32_t request, Address argument);

// Nothing can be configured: EPERM without CAP_NET_ADMIN, and EOPNOTSUPP with it. But loopback is
// up from the start, even in a new namespace, so asking for the flags or the address that it has
// succeeds.
bool may_configure_network(const Task& task);
bool changes_nothing(const net::Interface& interface, uint32_t flags, uint32_t mask);
Errno refuse_network_change(const Task& task);

// Interfaces. These references are good for as long as the kernel lock is held.

// What Linux shows by default.
inline constexpr uint32_t kTransmitQueueLength = 1000;

std::span<const net::Interface> interfaces_of(const Network& network);
// Null if there is none.
const net::Interface* find_interface(const Network& network, uint32_t index);
const net::Interface* find_interface(const Network& network, std::string_view name);

inline bool is_loopback(const net::Interface& interface) {
  return interface.index == net::Interface::kLoopback;
}
uint32_t interface_flags(const net::Interface& interface);  // IFF_UP and its kind.
uint16_t hardware_type(const net::Interface& interface);    // An ARPHRD number.
std::array<uint8_t, 6> hardware_broadcast(const net::Interface& interface);
// As in 02:42:ac:11:00:02.
std::string in_pairs(const net::MacAddress& address);

// Addresses.

uint8_t family_of(const net::IpAddress& address);
// An RT_SCOPE number.
uint8_t scope_of(const net::IpAddress& address);
// These two are for IPv4. A network of one or two addresses has no broadcast address.
net::IpAddress netmask_of(const net::IpRange& range);
std::optional<net::IpAddress> broadcast_of(const net::IpRange& range);

// Neighbours.

struct NeighbourEntry {
  net::Neighbour neighbour;
  const net::Interface* interface;
  bool is_permanent;
};

std::vector<NeighbourEntry> neighbours_of(const Network& network, uint8_t family);

// Routes.

struct RouteEntry {
  uint8_t type;  // RTN_UNICAST, RTN_LOCAL or RTN_BROADCAST.
  net::IpRange destination;
  const net::Interface* interface;
  std::optional<net::IpAddress> source;
  std::optional<net::IpAddress> router;
  uint32_t metric = 0;

  [[nodiscard]] uint8_t table() const;
  // An RTPROT number: whether Linux would have made it for an address.
  [[nodiscard]] uint8_t origin() const;
};

// The routes that Linux would have for these interfaces, in AF_INET or AF_INET6.
std::vector<RouteEntry> routes_of(const Network& network, uint8_t family);

// Endpoints.

// Those of one family that Linux would list, which leaves out TCP that is only bound.
void list_inet_sockets(const Network& network, net::Protocol protocol, uint8_t family,
                       FunctionRef<void(const net::Listing&)> visit);
// One of the addresses in `listing`, as its socket's family spells it: 4 bytes or 16.
Bytes spelled_by(const net::Listing& listing, const net::IpAddress& address);

}  // namespace cordon::sentry
