// How an input's bytes become choices. Zeros, which follow its end, choose what is most ordinary.
#pragma once

#include "netstack/endpoints/interface.h"
#include "platform/base/cursor.h"

namespace cordon::fuzz::packets {

using Buffer = std::vector<std::byte>;

constexpr net::IpAddress on_link4(uint32_t host) { return net::IpAddress::v4(0x0a000000 + host); }
constexpr net::IpAddress on_link6(uint16_t host) {
  return net::IpAddress::v6({0xfd00, 0, 0, 0, 0, 0, 0, host});
}

inline constexpr net::MacAddress kOwnStation{2, 0, 0, 0, 0, 1};
inline constexpr net::MacAddress kPeerStation{2, 0, 0, 0, 0, 2};
inline constexpr std::array kOwnAddresses{on_link4(1), on_link6(1)};

// The stack knows the first two as permanent neighbours, must ask for the next two, and reaches two
// more by a router. The rest are no honest peer's.
inline constexpr std::array kAddresses{on_link4(2),
                                       on_link6(2),
                                       on_link4(3),
                                       on_link6(3),
                                       net::IpAddress::v4(0xc0000207),
                                       net::IpAddress::v6({0x2001, 0xdb8, 0, 0, 0, 0, 0, 7}),
                                       on_link4(1),
                                       on_link6(1),
                                       net::kLoopback4,
                                       net::kLoopback6,
                                       net::kAny4,
                                       net::kAny6,
                                       on_link4(0xffff),
                                       net::IpAddress::v6({0xff02, 0, 0, 0, 0, 0, 0, 1}),
                                       net::kBroadcast,
                                       net::IpAddress::v6({0xfe80, 0, 0, 0, 0, 0, 0, 2})};
inline constexpr std::array<uint16_t, 8> kPorts{80, 81, 53, 40000, 32768, 61000, 65535, 0};

// Every TCP stream holds the same bytes, so that each can be checked by its place. `offset` wraps
// as a sequence number does, so it may lie before the start. `size` is at most 65535.
Bytes stream_at(uint64_t offset, size_t size);

class Script : public Cursor {
 public:
  using Cursor::Cursor;

  template <class T, size_t kCount>
  T one_of(const std::array<T, kCount>& choices) {
    return choices[u8() % kCount];
  }
  // Up to 65535, and most often small or a number of segments.
  size_t size();
  // Most often 0, and otherwise either way.
  uint32_t error();
  Bytes bytes() { return take(std::min<size_t>(u8(), rest().size())); }
  net::IpAddress address();
  uint16_t port() { return static_cast<uint16_t>(one_of(kPorts) + round); }

  // Of a step that is repeated. It varies ports and addresses, so that tables fill.
  uint16_t round = 0;
};

}  // namespace cordon::fuzz::packets
