#include "netstack/stack/routes.h"

#include <algorithm>

namespace cordon::net {
namespace {

bool has_address(const Interface& interface, const IpAddress& address) {
  return std::any_of(interface.addresses.begin(), interface.addresses.end(),
                     [&](const IpRange& own) { return own.address == address; });
}

}  // namespace

Routes::Routes() {
  interfaces_.push_back({.index = Interface::kLoopback,
                         .name = "lo",
                         .mtu = 65536,
                         .addresses = {{kLoopback4, 8}, {kLoopback6, 128}}});
}

bool Routes::is_local(const IpAddress& address) const {
  return address.is_loopback() || has_address(interfaces_.back(), address);
}

uint32_t Routes::owner_of(const IpAddress& address) const {
  return address.is_loopback() ? Interface::kLoopback : interfaces_.back().index;
}

Result<Route> Routes::find(const IpAddress& destination) const {
  if (destination.is_any() || destination.is_loopback()) {
    return Route{Interface::kLoopback, destination.is_v4() ? kLoopback4 : kLoopback6, {}, true};
  }
  if (is_local(destination)) return Route{Interface::kLoopback, destination, {}, true};
  if (is_group(destination)) return Errno{ENETUNREACH};

  const Interface& way_out = interfaces_.back();
  for (const IpRange& own : way_out.addresses) {
    if (own.contains(destination)) return Route{way_out.index, own.address};
    for (const IpAddress& router : way_out.routers) {
      if (router.is_v4() == destination.is_v4() && own.contains(router)) {
        return Route{way_out.index, own.address, router};
      }
    }
  }
  return Errno{ENETUNREACH};
}

void Routes::add(Interface interface) {
  CHECK(interfaces_.size() == 1);
  interface.index = Interface::kLoopback + 1;
  interfaces_.push_back(std::move(interface));
}

void Routes::count(const Envelope& envelope, size_t size) {
  const bool from_here = is_local(envelope.source.ip);
  const bool to_here = is_local(envelope.destination.ip);
  Interface& interface = from_here && to_here ? interfaces_.front() : interfaces_.back();
  const auto add_to = [&](Interface::Traffic& traffic) {
    ++traffic.packets;
    traffic.bytes += size;
  };
  if (from_here) add_to(interface.sent);
  if (to_here) add_to(interface.received);
}

}  // namespace cordon::net
