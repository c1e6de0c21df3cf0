#include "sentry/socket/interfaces.h"

#include <net/if_arp.h>

#include <linux/if.h>
#include <linux/rtnetlink.h>

#include <algorithm>

#include <fmt/format.h>

#include "sentry/kernel/task.h"
#include "sentry/socket/network.h"

namespace cordon::sentry {
namespace {

// What Linux adds to its local table when an interface is given an address.
void add_routes(std::vector<RouteEntry>& routes, const net::Interface& interface,
                const net::IpRange& own) {
  const net::IpRange network{own.first(), own.prefix};
  const net::IpRange host = net::IpRange::of(own.address);
  const auto source = own.address.is_v4() ? std::optional(own.address) : std::nullopt;
  const auto add = [&](uint8_t type, const net::IpRange& destination) {
    routes.push_back({type, destination, &interface, source, std::nullopt});
  };
  if (network != host && is_loopback(interface)) add(RTN_LOCAL, network);
  add(RTN_LOCAL, host);
  if (const auto broadcast = broadcast_of(own)) add(RTN_BROADCAST, net::IpRange::of(*broadcast));
}

}  // namespace

bool may_configure_network(const Task& task) {
  return task.credentials().has_in(*Network::of(task)->owner, CAP_NET_ADMIN);
}

bool changes_nothing(const net::Interface& interface, uint32_t flags, uint32_t mask) {
  constexpr uint32_t kSettable =
      IFF_UP | IFF_DEBUG | IFF_NOARP | IFF_PROMISC | IFF_ALLMULTI | IFF_MULTICAST;
  return ((flags ^ interface_flags(interface)) & mask & kSettable) == 0;
}

Errno refuse_network_change(const Task& task) {
  return {may_configure_network(task) ? EOPNOTSUPP : EPERM};
}

std::span<const net::Interface> interfaces_of(const Network& network) {
  return network.stack().interfaces();
}

const net::Interface* find_interface(const Network& network, uint32_t index) {
  for (const net::Interface& interface : interfaces_of(network)) {
    if (interface.index == index) return &interface;
  }
  return nullptr;
}

const net::Interface* find_interface(const Network& network, std::string_view name) {
  for (const net::Interface& interface : interfaces_of(network)) {
    if (interface.name == name) return &interface;
  }
  return nullptr;
}

// A way out that carries flows and not frames has neither ARP nor multicast.
uint32_t interface_flags(const net::Interface& interface) {
  constexpr uint32_t kWorking = IFF_UP | IFF_RUNNING | IFF_LOWER_UP;
  if (is_loopback(interface)) return kWorking | IFF_LOOPBACK;
  return kWorking | IFF_BROADCAST | (interface.carries_frames ? IFF_MULTICAST : IFF_NOARP);
}

uint16_t hardware_type(const net::Interface& interface) {
  return is_loopback(interface) ? ARPHRD_LOOPBACK : ARPHRD_ETHER;
}

std::array<uint8_t, 6> hardware_broadcast(const net::Interface& interface) {
  if (is_loopback(interface)) return {};
  return {0xff, 0xff, 0xff, 0xff, 0xff, 0xff};
}

std::string in_pairs(const net::MacAddress& address) {
  std::string text;
  for (const uint8_t octet : address)
    text += fmt::format("{}{:02x}", text.empty() ? "" : ":", octet);
  return text;
}

uint8_t family_of(const net::IpAddress& address) { return address.is_v4() ? AF_INET : AF_INET6; }

uint8_t scope_of(const net::IpAddress& address) {
  if (address.is_loopback()) return RT_SCOPE_HOST;
  return net::kLinkLocal6.contains(address) ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE;
}

net::IpAddress netmask_of(const net::IpRange& range) {
  return net::IpRange{net::kBroadcast, range.prefix}.first();
}

std::optional<net::IpAddress> broadcast_of(const net::IpRange& range) {
  if (!range.address.is_v4() || range.prefix >= 31) return std::nullopt;
  return range.last();
}

std::vector<NeighbourEntry> neighbours_of(const Network& network, uint8_t family) {
  std::vector<NeighbourEntry> entries;
  for (const net::Interface& interface : interfaces_of(network)) {
    size_t position = 0;
    for (const net::Neighbour& neighbour : network.stack().neighbours(interface)) {
      const bool is_permanent = position++ < interface.neighbours.size();
      if (family_of(neighbour.address) == family)
        entries.push_back({neighbour, &interface, is_permanent});
    }
  }
  return entries;
}

uint8_t RouteEntry::table() const { return type == RTN_UNICAST ? RT_TABLE_MAIN : RT_TABLE_LOCAL; }

uint8_t RouteEntry::origin() const {
  const auto is_its_network = [&](const net::IpRange& own) {
    return net::IpRange{own.first(), own.prefix} == destination;
  };
  const auto& addresses = interface->addresses;
  const bool is_implied =
      !router && std::any_of(addresses.begin(), addresses.end(), is_its_network);
  return is_implied || type != RTN_UNICAST ? RTPROT_KERNEL : RTPROT_BOOT;
}

std::vector<RouteEntry> routes_of(const Network& network, uint8_t family) {
  std::vector<RouteEntry> routes;
  for (const net::Interface& interface : interfaces_of(network)) {
    for (const net::RouteRule& rule : interface.routes) {
      if (family_of(rule.destination.address) != family) continue;
      routes.push_back(
          {RTN_UNICAST, rule.destination, &interface, rule.source, rule.router, rule.metric});
    }
    for (const net::IpRange& own : interface.addresses) {
      if (family_of(own.address) == family) add_routes(routes, interface, own);
    }
  }
  std::stable_partition(routes.begin(), routes.end(),
                        [](const RouteEntry& route) { return route.table() == RT_TABLE_MAIN; });
  return routes;
}

void list_inet_sockets(const Network& network, net::Protocol protocol, uint8_t family,
                       FunctionRef<void(const net::Listing&)> visit) {
  network.stack().list(protocol, [&](const net::Listing& listing) {
    const bool is_idle = protocol == net::Protocol::kTcp && listing.state == net::TcpState::kClosed;
    if (listing.is_v6 == (family == AF_INET6) && !is_idle) visit(listing);
  });
}

Bytes spelled_by(const net::Listing& listing, const net::IpAddress& address) {
  return bytes_of(address).last(listing.is_v6 ? 16 : 4);
}

}  // namespace cordon::sentry
