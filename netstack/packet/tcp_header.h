#pragma once

#include "netstack/endpoints/segment.h"
#include "netstack/packet/ip.h"

namespace cordon::packet {

inline constexpr size_t kLongestTcpHeader = 60;

// Null if it is malformed. A bad option hides itself and those after it, as on Linux.
std::optional<net::Segment> parse_segment(const IpPacket& packet);

// Gives the part of `buffer` that it took. The checksum is 0.
MutableBytes write_tcp_header(const net::Segment& segment, MutableBytes buffer);

}  // namespace cordon::packet
