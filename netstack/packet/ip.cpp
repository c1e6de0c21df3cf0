#include "netstack/packet/ip.h"

#include <algorithm>

#include "netstack/packet/checksum.h"
#include "platform/base/cursor.h"

namespace cordon::packet {
namespace {

using net::IpAddress;

constexpr size_t kHeaderSize4 = 20;
constexpr size_t kHeaderSize6 = 40;
constexpr size_t kFragmentHeaderSize = 8;
constexpr uint16_t kDoNotFragment = 0x4000;
constexpr uint16_t kMoreFragments = 0x2000;
constexpr uint16_t kOffsetMask = 0x1fff;

constexpr uint8_t kHopOptions = 0;
constexpr uint8_t kRouting = 43;
constexpr uint8_t kFragment = 44;
constexpr uint8_t kDestinationOptions = 60;

// ---- Reading

IpAddress read_address(Cursor& in, size_t size) {
  return IpAddress::from_bytes(in.take(size)).value_or(IpAddress{});
}

std::optional<IpPacket> parse4(Bytes bytes, bool is_quoted) {
  Cursor in(bytes);
  IpPacket packet;
  const size_t header_size = size_t{4} * (in.u8() & 0xf);
  packet.envelope.traffic_class = in.u8();
  const size_t length = in.u16();
  const uint16_t identifier = in.u16();
  const uint16_t place = in.u16();
  packet.envelope.hop_limit = in.u8();
  packet.protocol = in.u8();
  in.u16();
  packet.envelope.source.ip = read_address(in, 4);
  packet.envelope.destination.ip = read_address(in, 4);

  const size_t size = std::min(length, bytes.size());
  if (header_size < kHeaderSize4 || header_size > size) return std::nullopt;
  packet.payload = bytes.first(size).subspan(header_size);
  if (!is_quoted && (size < length || Checksum().add(bytes.first(header_size)).complement() != 0)) {
    return std::nullopt;
  }
  if ((place & (kMoreFragments | kOffsetMask)) != 0) {
    packet.fragment = {identifier, 8U * (place & kOffsetMask), (place & kMoreFragments) != 0};
  }
  return packet;
}

// What follows a fragment header is the fragment, whatever that begins with.
bool skip_extensions(Cursor& in, IpPacket& packet) {
  while (in.ok() && !packet.fragment) {
    const uint8_t kind = packet.protocol;
    if (kind != kHopOptions && kind != kRouting && kind != kFragment && kind != kDestinationOptions)
      break;
    packet.protocol = in.u8();
    const size_t words = in.u8();
    const uint16_t field = in.u16();
    const uint32_t identifier = in.u32();
    if (kind != kFragment) {
      in.take(8 * words);
    } else if ((field & ~6U) != 0) {
      packet.fragment = {identifier, field & ~7U, (field & 1) != 0};
    }
    const bool has_stops_left = kind == kRouting && (field & 0xff) != 0;
    if (has_stops_left) return false;
  }
  return in.ok();
}

std::optional<IpPacket> parse6(Bytes bytes, bool is_quoted) {
  Cursor in(bytes);
  IpPacket packet;
  packet.envelope.traffic_class = static_cast<uint8_t>(in.u32() >> 20);
  const size_t length = in.u16();
  packet.protocol = in.u8();
  packet.envelope.hop_limit = in.u8();
  packet.envelope.source.ip = read_address(in, 16);
  packet.envelope.destination.ip = read_address(in, 16);
  const Bytes body = in.take(is_quoted ? std::min(length, in.rest().size()) : length);
  // A mapped address would pass for an IPv4 one.
  if (!in.ok() || packet.is_v4() || packet.envelope.destination.ip.is_v4()) return std::nullopt;

  Cursor extensions(body);
  if (!skip_extensions(extensions, packet)) return std::nullopt;
  packet.payload = extensions.rest();
  return packet;
}

std::optional<IpPacket> parse_either(Bytes bytes, bool is_quoted) {
  switch (Cursor(bytes).u8() >> 4) {
    case 4: return parse4(bytes, is_quoted);
    case 6: return parse6(bytes, is_quoted);
    default: return std::nullopt;
  }
}

// ICMP for IPv4 has no pseudo-header.
Checksum start_checksum(const net::Envelope& envelope, uint8_t protocol, size_t length) {
  if (protocol == kIcmp4) return {};
  return Checksum::of_pseudo_header(envelope.source.ip, envelope.destination.ip, protocol, length);
}

// ---- Writing

bool is_v4(const Parcel& parcel) { return parcel.envelope.source.ip.is_v4(); }

size_t header_size(const Parcel& parcel) { return is_v4(parcel) ? kHeaderSize4 : kHeaderSize6; }

size_t length_of(const Parcel& parcel) { return parcel.header.size() + parcel.data.size(); }

uint16_t checksum_offset(uint8_t protocol) {
  return protocol == kTcp ? 16 : protocol == kUdp ? 6 : 2;
}

// `begin` and `end` are the part of the parcel that follows it.
void write_header4(Writer& out, const Parcel& parcel, size_t begin, size_t end) {
  const net::Envelope& envelope = parcel.envelope;
  const size_t start = out.size();
  const size_t place = begin / 8 | (end < length_of(parcel) ? kMoreFragments : 0);
  out.u8(0x45).u8(envelope.traffic_class).u16(kHeaderSize4 + end - begin).u16(parcel.identifier);
  out.u16(place == 0 && !parcel.lets_routers_fragment ? kDoNotFragment : place);
  out.u8(envelope.hop_limit).u8(parcel.protocol).u16(0);
  out.put(envelope.source.ip.bytes()).put(envelope.destination.ip.bytes());
  const MutableBytes header = out.written().subspan(start);
  Writer(header.subspan(10)).u16(Checksum().add(header).complement());
}

void write_header6(Writer& out, const Parcel& parcel, size_t begin, size_t end) {
  const net::Envelope& envelope = parcel.envelope;
  const bool is_whole = end - begin == length_of(parcel);
  out.u32(6U << 28 | uint32_t{envelope.traffic_class} << 20);
  out.u16(end - begin + (is_whole ? 0 : kFragmentHeaderSize));
  out.u8(is_whole ? parcel.protocol : kFragment).u8(envelope.hop_limit);
  out.put(envelope.source.ip.bytes()).put(envelope.destination.ip.bytes());
  if (is_whole) return;
  out.u8(parcel.protocol)
      .u8(0)
      .u16(begin | (end < length_of(parcel) ? 1 : 0))
      .u32(parcel.identifier);
}

// The host finishes the checksum of TCP and UDP, and only if the frame leaves it.
Offload prepare_checksum(const Parcel& parcel) {
  Checksum checksum = start_checksum(parcel.envelope, parcel.protocol, length_of(parcel));
  Writer field(parcel.header.subspan(checksum_offset(parcel.protocol)));
  if (parcel.protocol == icmp_for(parcel.envelope.source.ip) || parcel.needs_fragments()) {
    const uint16_t value = checksum.add(parcel.header).add(parcel.data).complement();
    field.u16(value == 0 && parcel.protocol == kUdp ? UINT16_MAX : value);  // 0 is for "none".
    return {};
  }
  field.u16(checksum.sum());
  const size_t start = kEthernetHeaderSize + header_size(parcel);
  Offload offload{.flags = Offload::kNeedsChecksum,
                  .headers_size = static_cast<uint16_t>(start + parcel.header.size()),
                  .checksum_start = static_cast<uint16_t>(start),
                  .checksum_offset = checksum_offset(parcel.protocol)};
  if (parcel.protocol == kTcp && parcel.data.size() > parcel.segment_size) {
    offload.cutting = is_v4(parcel) ? Offload::kCutTcp4 : Offload::kCutTcp6;
    offload.piece_size = parcel.segment_size;
  }
  return offload;
}

Bytes clip(Bytes bytes, size_t begin, size_t end) {
  return bytes.first(std::min(end, bytes.size())).subspan(std::min(begin, bytes.size()));
}

}  // namespace

std::optional<IpPacket> IpPacket::parse(Bytes bytes) { return parse_either(bytes, false); }

std::optional<IpPacket> IpPacket::parse_quoted(Bytes bytes) { return parse_either(bytes, true); }

bool IpPacket::has_valid_checksum() const {
  return start_checksum(envelope, protocol, payload.size()).add(payload).complement() == 0;
}

bool Parcel::needs_fragments() const {
  return protocol != kTcp && header_size(*this) + length_of(*this) > mtu;
}

void write_quote(const IpPacket& packet, size_t limit, Writer& out) {
  const Parcel parcel{
      .envelope = packet.envelope, .protocol = packet.protocol, .data = packet.payload};
  (is_v4(parcel) ? write_header4 : write_header6)(out, parcel, 0, length_of(parcel));
  out.put(clip(packet.payload, 0, limit - header_size(parcel)));
}

void write_frames(const Parcel& parcel, const net::MacAddress& source, MutableBytes buffer,
                  FunctionRef<void(MutableBytes)> emit) {
  const Frame frame{.offload = prepare_checksum(parcel),
                    .source = source,
                    .type = is_v4(parcel) ? kIp4Frame : kIp6Frame};
  const size_t length = length_of(parcel);
  const size_t overhead = header_size(parcel) + (is_v4(parcel) ? 0 : kFragmentHeaderSize);
  const size_t step = parcel.needs_fragments() ? (parcel.mtu - overhead) / 8 * 8 : length;
  for (size_t begin = 0; begin < length; begin += step) {
    const size_t end = std::min(begin + step, length);
    const size_t skipped = parcel.header.size();
    Writer out(buffer);
    frame.write_headers(out);
    (is_v4(parcel) ? write_header4 : write_header6)(out, parcel, begin, end);
    out.put(clip(parcel.header, begin, end));
    out.put(clip(parcel.data, std::max(begin, skipped) - skipped, end - skipped));
    emit(out.written());
  }
}

}  // namespace cordon::packet
