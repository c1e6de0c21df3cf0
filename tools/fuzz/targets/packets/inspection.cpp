#include "tools/fuzz/targets/packets/inspection.h"

#include <netinet/icmp6.h>

#include <algorithm>

#include "netstack/packet/ip.h"

namespace cordon::fuzz::packets {
namespace {

using net::IpAddress;
using net::Segment;
using packet::Offload;

struct Datagram {
  Sent sent;
  Bytes body;
  bool is_fragment = false;
};

IpAddress read_address(Cursor& in, size_t size) {
  return IpAddress::from_bytes(in.take(size)).value_or(IpAddress());
}

bool is_own(const IpAddress& address) { return std::ranges::count(kOwnAddresses, address) != 0; }

Datagram inspect_ip4(Bytes packet) {
  Cursor in(packet);
  Datagram datagram{{packet}};
  CHECK(in.u16() >> 8 == 0x45 && in.u16() == packet.size());
  const uint32_t place = in.u32() & 0xffff;
  datagram.is_fragment = (place & 0x3fff) != 0;
  datagram.sent.envelope.hop_limit = in.u8();
  datagram.sent.protocol = in.u8();
  in.u16();
  datagram.sent.envelope.source.ip = read_address(in, 4);
  datagram.sent.envelope.destination.ip = read_address(in, 4);
  datagram.body = in.rest();
  CHECK(in.ok() && sum_of(packet.first(20)) == 0xffff);
  CHECK((place & 0x8000) == 0 && !(datagram.is_fragment && (place & 0x4000) != 0));
  CHECK((place & 0x2000) == 0 || datagram.body.size() % 8 == 0);
  CHECK(size_t{8} * (place & 0x1fff) + packet.size() <= UINT16_MAX);
  return datagram;
}

Datagram inspect_ip6(Bytes packet) {
  constexpr uint8_t kFragment = 44;
  Cursor in(packet);
  Datagram datagram{{packet}};
  CHECK(in.u32() >> 28 == 6 && in.u16() + size_t{40} == packet.size());
  datagram.sent.protocol = in.u8();
  datagram.sent.envelope.hop_limit = in.u8();
  datagram.sent.envelope.source.ip = read_address(in, 16);
  datagram.sent.envelope.destination.ip = read_address(in, 16);
  CHECK(!datagram.sent.envelope.source.ip.is_v4() &&
        !datagram.sent.envelope.destination.ip.is_v4());
  datagram.is_fragment = datagram.sent.protocol == kFragment;
  if (datagram.is_fragment) {
    const uint32_t place = in.u32() & 0xffff;
    in.u32();
    CHECK((place & 1) == 0 || in.rest().size() % 8 == 0);
    CHECK((place & ~7U) + in.rest().size() <= UINT16_MAX);
  }
  datagram.body = in.rest();
  CHECK(in.ok());
  return datagram;
}

void inspect_options(Cursor in, bool is_syn) {
  while (!in.rest().empty()) {
    const uint8_t kind = in.u8();
    if (kind <= 1) continue;
    const size_t size = in.u8();
    const bool is_for_syn =
        (kind == 2 && size == 4) || (kind == 3 && size == 3) || (kind == 4 && size == 2);
    CHECK(is_syn ? is_for_syn : kind == 5 && size % 8 == 2 && size > 2);
    Cursor value(in.take(size - 2));
    CHECK(in.ok());
    while (kind == 5 && !value.rest().empty()) {
      const uint32_t begin = value.u32();
      CHECK(static_cast<int32_t>(value.u32() - begin) > 0);
    }
  }
}

Segment inspect_tcp(Cursor in, const net::Envelope& envelope) {
  Segment segment{.envelope = envelope, .sequence = in.u32(), .acknowledgement = in.u32()};
  const size_t header_size = size_t{4} * (in.u8() >> 4);
  segment.flags = in.u8();
  segment.window = in.u16();
  in.u16();
  CHECK(in.u16() == 0 && header_size >= 20 && segment.flags < 32);
  inspect_options(Cursor(in.take(header_size - 20)), segment.has(Segment::kSyn));
  segment.data = in.rest();
  CHECK(in.ok() && segment.has(Segment::kSyn | Segment::kAck | Segment::kReset));
  CHECK(!segment.has(Segment::kSyn) || (segment.length() == 1 && !segment.has(Segment::kReset)));
  CHECK(!segment.has(Segment::kReset) || segment.length() == 0);
  return segment;
}

void inspect_checksum(const Datagram& datagram, const Offload& offload) {
  const Sent& sent = datagram.sent;
  const uint16_t start = pseudo_sum(sent.envelope, sent.protocol, datagram.body.size());
  if (offload.flags == 0) return CHECK(sum_of(datagram.body, start) == 0xffff);
  CHECK(offload.checksum_start == 14 + sent.packet.size() - datagram.body.size());
  CHECK(offload.checksum_offset == (sent.protocol == packet::kTcp ? 16 : 6));
  CHECK(Cursor(datagram.body.subspan(offload.checksum_offset)).u16() == start);
}

Sent inspect_ip(Bytes packet, const Offload& offload) {
  Datagram datagram = (Cursor(packet).u8() >> 4 == 4 ? inspect_ip4 : inspect_ip6)(packet);
  Sent& sent = datagram.sent;
  if (datagram.is_fragment) {
    CHECK(offload.flags == 0 && sent.protocol != packet::kTcp && !datagram.body.empty());
    return sent;
  }
  CHECK(datagram.body.size() >= 8);
  Cursor in(datagram.body);
  if (sent.protocol == packet::kTcp || sent.protocol == packet::kUdp) {
    sent.envelope.source.port = in.u16();
    sent.envelope.destination.port = in.u16();
  }
  if (sent.protocol == packet::kTcp) {
    sent.segment = inspect_tcp(in, sent.envelope);
  } else if (sent.protocol == packet::kUdp) {
    CHECK(in.u16() == datagram.body.size() && in.u16() != 0);
  } else {
    CHECK(sent.protocol == packet::icmp_for(sent.envelope.source.ip) && offload.flags == 0);
    if (sent.protocol == packet::kIcmp6 && in.u8() == ND_NEIGHBOR_SOLICIT) {
      CHECK(sent.envelope.hop_limit == 255);
      in.take(7);
      sent.sought = read_address(in, 16);
    }
  }
  inspect_checksum(datagram, offload);
  return sent;
}

Sent inspect_arp(Cursor in) {
  CHECK(in.u32() == 0x00010800 && in.u16() == 0x0604);
  const uint16_t operation = in.u16();
  CHECK(std::ranges::equal(in.take(6), bytes_of(kOwnStation)) && is_own(read_address(in, 4)));
  in.take(6);
  const IpAddress target = read_address(in, 4);
  CHECK(in.is_spent() && (operation == 1 || operation == 2));
  return {.sought = operation == 1 ? std::optional(target) : std::nullopt};
}

}  // namespace

uint16_t sum_of(Bytes bytes, uint64_t start) {
  const std::byte* data = bytes.data();
  for (size_t index = 0, size = bytes.size(); index < size; ++index) {
    start += static_cast<uint64_t>(data[index]) << (index % 2 == 0 ? 8 : 0);
  }
  while (start > 0xffff) start = (start & 0xffff) + (start >> 16);
  return static_cast<uint16_t>(start);
}

uint16_t pseudo_sum(const net::Envelope& envelope, uint8_t protocol, size_t length) {
  if (protocol == packet::kIcmp4) return 0;
  return sum_of(envelope.source.ip.bytes(),
                sum_of(envelope.destination.ip.bytes(), protocol + length));
}

Sent inspect_frame(Bytes frame, uint32_t mtu) {
  Cursor in(frame);
  const Offload offload = load<Offload>(in.take(sizeof(Offload))).value();
  CHECK(load<net::MacAddress>(in.take(6)) != net::MacAddress());
  CHECK(load<net::MacAddress>(in.take(6)) == kOwnStation);
  const uint16_t type = in.u16();
  CHECK(offload.flags <= Offload::kNeedsChecksum);
  if (type == packet::kArpFrame) return inspect_arp(in);

  const Sent sent = inspect_ip(in.rest(), offload);
  const IpAddress& destination = sent.envelope.destination.ip;
  CHECK(type == (destination.is_v4() ? packet::kIp4Frame : packet::kIp6Frame));
  CHECK(is_own(sent.envelope.source.ip) && !destination.is_any());
  if (offload.cutting == 0) {
    CHECK(sent.packet.size() <= mtu);
    return sent;
  }
  const size_t headers = sent.packet.size() - sent.segment.value().data.size();
  CHECK(offload.cutting == (destination.is_v4() ? Offload::kCutTcp4 : Offload::kCutTcp6));
  CHECK(offload.flags != 0 && offload.headers_size == 14 + headers);
  CHECK(offload.piece_size != 0 && headers + offload.piece_size <= mtu);
  return sent;
}

void inspect_packet(Bytes packet) { inspect_ip(packet, {}); }

}  // namespace cordon::fuzz::packets
