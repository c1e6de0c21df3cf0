// Reads what the stack sends, with none of the stack's own parsers, and checks that it is well
// formed.
#pragma once

#include "netstack/endpoints/segment.h"
#include "tools/fuzz/targets/packets/script.h"

namespace cordon::fuzz::packets {

// The sum of RFC 1071, folded. It is 0xffff over what has a correct checksum.
uint16_t sum_of(Bytes bytes, uint64_t start = 0);
// 0 for IPv4's ICMP, which has none.
uint16_t pseudo_sum(const net::Envelope& envelope, uint8_t protocol, size_t length);

struct Sent {
  Bytes packet;  // Empty for ARP.
  net::Envelope envelope;
  uint8_t protocol = 0;
  std::optional<net::Segment> segment;
  std::optional<net::IpAddress> sought;  // By ARP or neighbour discovery.
};

Sent inspect_frame(Bytes frame, uint32_t mtu);
// One that has all its checksums.
void inspect_packet(Bytes packet);

}  // namespace cordon::fuzz::packets
