// A network interface, as whoever attaches it describes it.
#pragma once

#include <string>
#include <vector>

#include "netstack/ip/address.h"
#include "platform/base/wire.h"

namespace cordon::net {

using MacAddress = std::array<uint8_t, 6>;

// A row of Linux's main routing table. The longest prefix wins, and then the lowest metric.
struct RouteRule {
  IpRange destination;
  // With none, the destination is on the link. A router always is, whatever its address, and may be
  // of the other IP version.
  std::optional<IpAddress> router;
  std::optional<IpAddress> source;  // With none, the stack picks one of the interface's.
  uint32_t metric = 0;
  uint32_t mtu = 0;  // If not 0, it lowers the interface's.
  WIRE_FIELDS(destination, router, source, metric, mtu);
};

struct Neighbour {
  IpAddress address;
  MacAddress hardware_address{};
  WIRE_FIELDS(address, hardware_address);
};

struct Interface {
  struct Traffic {
    void add(size_t size) {
      ++packets;
      bytes += size;
    }

    uint64_t packets = 0;
    uint64_t bytes = 0;
  };

  static constexpr uint32_t kLoopback = 1;

  std::string name;
  uint32_t mtu = 0;
  MacAddress hardware_address{};
  std::vector<IpRange> addresses;  // Each with the prefix of its network.
  // All of them: an address implies no route to its network, since some plug-ins remove that.
  std::vector<RouteRule> routes;
  std::vector<Neighbour> neighbours;  // The permanent ones.
  WIRE_FIELDS(name, mtu, hardware_address, addresses, routes, neighbours);

  // The stack fills these in.
  uint32_t index = 0;
  bool carries_frames = false;
  Traffic received;
  Traffic sent;
};

}  // namespace cordon::net
