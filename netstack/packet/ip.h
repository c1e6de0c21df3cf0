// IPv4 and IPv6 headers.
#pragma once

#include "netstack/endpoints/datagram.h"
#include "netstack/packet/frame.h"
#include "platform/base/function_ref.h"

namespace cordon::packet {

inline constexpr uint8_t kIcmp4 = 1;
inline constexpr uint8_t kTcp = 6;
inline constexpr uint8_t kUdp = 17;
inline constexpr uint8_t kIcmp6 = 58;

inline uint8_t icmp_for(const net::IpAddress& address) { return address.is_v4() ? kIcmp4 : kIcmp6; }

// One that has been read. It points into the bytes that it was read from.
struct IpPacket {
  struct Fragment {
    uint32_t identifier = 0;
    uint32_t offset = 0;
    bool has_more = false;
  };

  // Null if it is malformed. Options are skipped.
  static std::optional<IpPacket> parse(Bytes bytes);
  // One that an ICMP error quotes, and so may be cut short.
  static std::optional<IpPacket> parse_quoted(Bytes bytes);

  [[nodiscard]] bool is_v4() const { return envelope.source.ip.is_v4(); }
  [[nodiscard]] bool has_valid_checksum() const;

  net::Envelope envelope;  // With no ports.
  uint8_t protocol = 0;
  std::optional<Fragment> fragment;
  Bytes payload;
};

// One to be written.
struct Parcel {
  net::Envelope envelope;
  uint8_t protocol = 0;
  MutableBytes header;  // The transport's, of even size. Its checksum is 0, and gets filled in.
  Bytes data;
  uint32_t mtu = UINT16_MAX;
  uint16_t segment_size = 0;  // For TCP, which is cut into segments and never into fragments.
  bool lets_routers_fragment = false;
  uint32_t identifier = 0;  // For fragments.

  [[nodiscard]] bool needs_fragments() const;
};

// Writes it as a packet with no options, cut off at `limit` bytes, for an ICMP error.
void write_quote(const IpPacket& packet, size_t limit, Writer& out);

// Makes each frame in `buffer`, and leaves its destination to `emit`.
void write_frames(const Parcel& parcel, const net::MacAddress& source, MutableBytes buffer,
                  FunctionRef<void(MutableBytes)> emit);

}  // namespace cordon::packet
