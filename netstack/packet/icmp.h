// The messages of ICMP and ICMPv6, other than neighbour discovery's.
#pragma once

#include "netstack/endpoints/carrier.h"
#include "netstack/packet/ip.h"

namespace cordon::packet {

inline constexpr size_t kIcmpHeaderSize = 8;

// What the two versions number differently.
struct IcmpNumbers {
  static const IcmpNumbers& of(bool is_v4);

  uint8_t echo_request;
  uint8_t echo_reply;
  uint8_t unreachable;
  uint8_t no_such_port;  // A code of `unreachable`.
  size_t longest_quote;
};

// What an error message says. Null for any other message.
std::optional<net::Setback> parse_error(const IpPacket& message);

// Fills in the packet that has failed. Null if it is none that an endpoint sends.
std::optional<net::Setback> setback_for(Bytes packet, net::Setback setback);

}  // namespace cordon::packet
