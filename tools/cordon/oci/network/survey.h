// What a network namespace holds.
#pragma once

#include "netstack/endpoints/interface.h"
#include "tools/cordon/oci/network/netlink.h"

namespace cordon::oci {

struct HostInterface {
  int32_t index = 0;
  bool is_ethernet = false;  // And plain enough for a packet link.
  net::Interface description;
};

struct Survey {
  static Result<Survey> take(Netlink& netlink);

  // What a guest is shown if the host routes its flows. There is a route to everywhere.
  [[nodiscard]] std::vector<net::Interface> for_gateway() const;

  // Those that are up and have an address, apart from `lo`. If there are none, the rest of the
  // survey is not taken.
  std::vector<HostInterface> interfaces;
  // What `lo` has besides loopback addresses.
  std::vector<net::IpRange> extra_addresses;
  // Whether its routing is more than the interfaces' routes say: it has a rule of its own, a
  // route that refuses, or a bridge.
  bool has_special_routing = false;
};

}  // namespace cordon::oci
