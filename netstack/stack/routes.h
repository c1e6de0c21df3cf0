#pragma once

#include "netstack/endpoints/stack.h"

namespace cordon::net {

inline constexpr IpAddress kLoopbackBroadcast = IpAddress::v4(0x7fffffff);

inline bool is_group(const IpAddress& address) {
  return address.is_multicast() || address == kBroadcast || address == kLoopbackBroadcast;
}

// The interfaces, and which way an address lies: it is local, or else beyond the one other
// interface.
class Routes {
 public:
  Routes();

  [[nodiscard]] std::span<const Interface> interfaces() const { return interfaces_; }
  [[nodiscard]] bool is_local(const IpAddress& address) const;
  // ENETUNREACH.
  [[nodiscard]] Result<Route> find(const IpAddress& destination) const;
  // The interface that has a local address.
  [[nodiscard]] uint32_t owner_of(const IpAddress& address) const;

  void add(Interface interface);
  void remove_added() { interfaces_.resize(1); }
  void count(const Envelope& envelope, size_t size);

 private:
  std::vector<Interface> interfaces_;
};

}  // namespace cordon::net
