#include "netstack/stack/routes.h"

#include <algorithm>

namespace cordon::net {
namespace {

bool has_address(const Interface& interface, const IpAddress& address) {
  return std::any_of(interface.addresses.begin(), interface.addresses.end(),
                     [&](const IpRange& own) { return own.address == address; });
}

// The first address of the right kind and scope, or better, one in the next hop's network.
std::optional<IpAddress> source_on(const Interface& interface, const IpAddress& destination,
                                   const IpAddress& next_hop) {
  std::optional<IpAddress> first;
  for (const IpRange& own : interface.addresses) {
    if (own.address.is_v4() != destination.is_v4() || own.address.is_loopback()) continue;
    if (kLinkLocal6.contains(own.address) != kLinkLocal6.contains(destination)) continue;
    if (own.contains(next_hop)) return own.address;
    if (!first) first = own.address;
  }
  return first;
}

bool is_better(const RouteRule& rule, const RouteRule& other) {
  if (rule.destination.prefix == other.destination.prefix) return rule.metric < other.metric;
  return rule.destination.prefix > other.destination.prefix;
}

}  // namespace

Routes::Routes() {
  interfaces_.push_back({.name = "lo",
                         .mtu = 65536,
                         .addresses = {{kLoopback4, 8}, {kLoopback6, 128}},
                         .index = Interface::kLoopback});
}

uint32_t Routes::owner_of(const IpAddress& address) const {
  if (address.is_loopback()) return Interface::kLoopback;
  for (const Interface& interface : interfaces_) {
    if (has_address(interface, address)) return interface.index;
  }
  return 0;
}

// As on Linux, an interface with no address that suits borrows another's.
std::optional<IpAddress> Routes::pick_source(const Interface& interface,
                                             const IpAddress& destination,
                                             const RouteRule& rule) const {
  if (rule.source && rule.source->is_v4() == destination.is_v4() && is_local(*rule.source)) {
    return rule.source;
  }
  const IpAddress next_hop = rule.router.value_or(destination);
  std::optional<IpAddress> source = source_on(interface, destination, next_hop);
  if (kLinkLocal6.contains(destination)) return source;
  for (const Interface& other : interfaces_) {
    if (!source) source = source_on(other, destination, next_hop);
  }
  return source;
}

Result<Route> Routes::find(const IpAddress& destination) const {
  if (destination.is_any() || destination.is_loopback()) {
    return Route{Interface::kLoopback, destination.is_v4() ? kLoopback4 : kLoopback6, {}, true};
  }
  if (is_local(destination)) return Route{Interface::kLoopback, destination, {}, true};
  if (is_group(destination)) return Errno{ENETUNREACH};

  const Interface* way_out = nullptr;
  const RouteRule* best = nullptr;
  for (const Interface& interface : interfaces_) {
    for (const RouteRule& rule : interface.routes) {
      if (!rule.destination.contains(destination)) continue;
      if (best != nullptr && !is_better(rule, *best)) continue;
      way_out = &interface;
      best = &rule;
    }
  }
  const auto source = best != nullptr ? pick_source(*way_out, destination, *best) : std::nullopt;
  if (!source) return Errno{ENETUNREACH};
  return Route{way_out->index, *source, best->router, false, best->metric};
}

uint32_t Routes::add(Interface interface) {
  interface.index = interfaces_.back().index + 1;
  return interfaces_.emplace_back(std::move(interface)).index;
}

void Routes::remove(uint32_t index) {
  std::erase_if(interfaces_, [&](const Interface& interface) { return interface.index == index; });
}

void Routes::count(const Envelope& envelope, size_t size) {
  const bool from_here = is_local(envelope.source.ip);
  const bool to_here = is_local(envelope.destination.ip);
  const IpAddress& own = from_here ? envelope.source.ip : envelope.destination.ip;
  const uint32_t index = from_here == to_here ? Interface::kLoopback : owner_of(own);
  Interface& interface =
      *std::find_if(interfaces_.begin(), interfaces_.end(),
                    [&](const Interface& other) { return other.index == index; });
  const auto add_to = [&](Interface::Traffic& traffic) {
    ++traffic.packets;
    traffic.bytes += size;
  };
  if (from_here) add_to(interface.sent);
  if (to_here) add_to(interface.received);
}

}  // namespace cordon::net
