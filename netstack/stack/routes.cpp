#include "netstack/stack/routes.h"

#include <algorithm>

namespace cordon::net {
namespace {

constexpr uint32_t kLoopbackMtu = 65536;
constexpr size_t kMostPaths = 1024;
constexpr uint64_t kPathCost = 96;
constexpr Duration kPathLifetime = Duration::seconds(600);

uint32_t smallest_mtu(const IpAddress& address) {
  return address.is_v4() ? kSmallestMtu : kSmallestMtu6;
}

Route local_route(const IpAddress& source) {
  return {
      .interface = Interface::kLoopback, .source = source, .is_local = true, .mtu = kLoopbackMtu};
}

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

Routes::Routes(Environment& environment)
    : environment_(environment), path_charge_(environment.memory()) {
  interfaces_.push_back({.name = "lo",
                         .mtu = kLoopbackMtu,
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

bool Routes::is_broadcast(const IpAddress& address) const {
  const auto ends_there = [&](const IpRange& own) {
    return own.address.is_v4() &&
           (address == kBroadcast || (own.prefix < 31 && own.last() == address));
  };
  return std::any_of(interfaces_.begin(), interfaces_.end(), [&](const Interface& interface) {
    return interface.carries_frames &&
           std::any_of(interface.addresses.begin(), interface.addresses.end(), ends_there);
  });
}

uint32_t Routes::mtu_of(const Interface& interface, const RouteRule& rule,
                        const IpAddress& destination) const {
  uint32_t mtu = interface.mtu;
  if (rule.mtu != 0) mtu = std::min(mtu, std::max(rule.mtu, smallest_mtu(destination)));
  const auto path = path_mtus_.find(destination);
  const bool is_known = path != path_mtus_.end() && environment_.now() < path->second.expiry;
  return is_known ? std::min(mtu, path->second.size) : mtu;
}

Result<Route> Routes::find(const IpAddress& destination, const IpAddress& source) const {
  if (destination.is_any() || destination.is_loopback()) {
    return local_route(destination.is_v4() ? kLoopback4 : kLoopback6);
  }
  if (is_local(destination)) return local_route(destination);
  const bool is_for_all = is_broadcast(destination);
  if (is_group(destination) && !is_for_all) return Errno{ENETUNREACH};

  const bool is_ambiguous = destination == kBroadcast || kLinkLocal6.contains(destination);
  const uint32_t only = is_ambiguous ? owner_of(source) : 0;
  const Interface* way_out = nullptr;
  const RouteRule* best = nullptr;
  for (const Interface& interface : interfaces_) {
    if (only != 0 && interface.index != only) continue;
    for (const RouteRule& rule : interface.routes) {
      const bool is_named = only != 0 && is_for_all && rule.destination.address.is_v4();
      if (!is_named && !rule.destination.contains(destination)) continue;
      if (best != nullptr && !is_better(rule, *best)) continue;
      way_out = &interface;
      best = &rule;
    }
  }
  const auto own = best != nullptr ? pick_source(*way_out, destination, *best) : std::nullopt;
  if (!own) return Errno{ENETUNREACH};
  return Route{.interface = way_out->index,
               .source = *own,
               .router = is_for_all ? std::nullopt : best->router,
               .metric = best->metric,
               .mtu = mtu_of(*way_out, *best, destination),
               .carries_frames = way_out->carries_frames,
               .is_broadcast = is_for_all};
}

uint32_t Routes::lower_mtu(const IpAddress& destination, uint32_t mtu) {
  const uint32_t size = std::max(mtu, smallest_mtu(destination));
  if (size >= find(destination).value_or({}).mtu) return size;
  // Forgetting a path costs it one more packet.
  if (path_mtus_.size() == kMostPaths) path_mtus_.clear();
  if (path_charge_.resize((path_mtus_.size() + 1) * kPathCost).ok()) {
    path_mtus_[destination] = {size, environment_.now() + kPathLifetime};
  }
  return size;
}

Interface& Routes::at(uint32_t index) {
  const auto found = std::find_if(interfaces_.begin(), interfaces_.end(),
                                  [&](const Interface& other) { return other.index == index; });
  CHECK(found != interfaces_.end());
  return *found;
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
  Interface& interface = at(from_here == to_here ? Interface::kLoopback : owner_of(own));
  if (from_here) interface.sent.add(size);
  if (to_here) interface.received.add(size);
}

}  // namespace cordon::net
