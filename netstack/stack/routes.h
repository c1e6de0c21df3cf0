#pragma once

#include <map>

#include "netstack/endpoints/stack.h"

namespace cordon::net {

inline constexpr IpAddress kLoopbackBroadcast = IpAddress::v4(0x7fffffff);

inline bool is_group(const IpAddress& address) {
  return address.is_multicast() || address == kBroadcast || address == kLoopbackBroadcast;
}

// The interfaces, and which way an address lies.
class Routes {
 public:
  explicit Routes(Environment& environment);

  [[nodiscard]] std::span<const Interface> interfaces() const { return interfaces_; }
  [[nodiscard]] bool is_local(const IpAddress& address) const { return owner_of(address) != 0; }
  // On an interface that carries frames.
  [[nodiscard]] bool is_broadcast(const IpAddress& address) const;
  // The source matters only where the destination could lie on any link. ENETUNREACH.
  [[nodiscard]] Result<Route> find(const IpAddress& destination,
                                   const IpAddress& source = kAny6) const;
  // The interface that has the address, or 0.
  [[nodiscard]] uint32_t owner_of(const IpAddress& address) const;

  // Gives its index.
  uint32_t add(Interface interface);
  void remove(uint32_t index);
  Interface& at(uint32_t index);
  // Remembers for a while what the path takes, and gives as much of that as it believes.
  uint32_t lower_mtu(const IpAddress& destination, uint32_t mtu);
  void count(const Envelope& envelope, size_t size);

 private:
  struct PathMtu {
    uint32_t size;
    Duration expiry;
  };

  [[nodiscard]] uint32_t mtu_of(const Interface& interface, const RouteRule& rule,
                                const IpAddress& destination) const;
  [[nodiscard]] std::optional<IpAddress> pick_source(const Interface& interface,
                                                     const IpAddress& destination,
                                                     const RouteRule& rule) const;

  Environment& environment_;
  std::vector<Interface> interfaces_;
  std::map<IpAddress, PathMtu> path_mtus_;
  Charge path_charge_;
};

}  // namespace cordon::net
