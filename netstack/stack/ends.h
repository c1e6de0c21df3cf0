#pragma once

#include "netstack/ip/address.h"

namespace cordon::net {

// What tells one connection from another.
struct Ends {
  [[nodiscard]] Ends reversed() const { return {remote, local}; }
  auto operator<=>(const Ends&) const = default;

  TransportAddress local;
  TransportAddress remote;
};

}  // namespace cordon::net
