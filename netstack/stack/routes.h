#pragma once

#include "netstack/endpoints/stack.h"

namespace cordon::net {

inline constexpr IpAddress kLoopbackBroadcast = IpAddress::v4(0x7fffffff);

inline bool is_group(const IpAddress& address) {
  return address.is_multicast() || address == kBroadcast || address == kLoopbackBroadcast;
}

// The interfaces, and which way an address lies.
class Routes {
 public:
  Routes();

  [[nodiscard]] std::span<const Interface> interfaces() const { return interfaces_; }
  [[nodiscard]] bool is_local(const IpAddress& address) const { return owner_of(address) != 0; }
  // ENETUNREACH.
  [[nodiscard]] Result<Route> find(const IpAddress& destination) const;
  // The interface that has the address, or 0.
  [[nodiscard]] uint32_t owner_of(const IpAddress& address) const;

  // Gives its index.
  uint32_t add(Interface interface);
  void remove(uint32_t index);
  void count(const Envelope& envelope, size_t size);

 private:
  [[nodiscard]] std::optional<IpAddress> pick_source(const Interface& interface,
                                                     const IpAddress& destination,
                                                     const RouteRule& rule) const;

  std::vector<Interface> interfaces_;
};

}  // namespace cordon::net
