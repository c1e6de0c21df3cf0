// What a packet socket reads and writes: a virtio_net_hdr, and then an Ethernet frame.
#pragma once

#include "netstack/endpoints/interface.h"
#include "netstack/packet/writer.h"

namespace cordon::packet {

// The virtio_net_hdr, in the host's byte order: work that the sender has left for whoever puts the
// frame on a real wire. Between namespaces of one host, nobody ever does it.
struct Offload {
  static constexpr uint8_t kNeedsChecksum = 1;
  static constexpr uint8_t kChecksumIsValid = 2;
  static constexpr uint8_t kCutTcp4 = 1;
  static constexpr uint8_t kCutTcp6 = 4;
  static constexpr uint8_t kCutUdp = 5;

  uint8_t flags = 0;
  uint8_t cutting = 0;
  uint16_t headers_size = 0;
  uint16_t piece_size = 0;
  uint16_t checksum_start = 0;
  uint16_t checksum_offset = 0;
};
static_assert(sizeof(Offload) == 10);

inline constexpr uint16_t kIp4Frame = 0x0800;
inline constexpr uint16_t kArpFrame = 0x0806;
inline constexpr uint16_t kIp6Frame = 0x86dd;

inline constexpr size_t kEthernetHeaderSize = 14;
// An IPv6 packet's header does not count toward its 16-bit length.
inline constexpr size_t kLargestFrame = sizeof(Offload) + kEthernetHeaderSize + 40 + UINT16_MAX;

inline constexpr net::MacAddress kEveryone{0xff, 0xff, 0xff, 0xff, 0xff, 0xff};

inline bool is_unicast(const net::MacAddress& address) {
  return (address[0] & 1) == 0 && address != net::MacAddress{};
}

struct Frame {
  // Null if it is too short.
  static std::optional<Frame> parse(Bytes bytes);
  // All but the payload, which the caller adds.
  void write_headers(Writer& out) const;

  Offload offload;
  net::MacAddress destination{};
  net::MacAddress source{};
  uint16_t type = 0;
  Bytes payload;
};

// Of a frame that has been written.
void set_destination(MutableBytes frame, const net::MacAddress& destination);

}  // namespace cordon::packet
