#include "netstack/packet/input.h"

#include <algorithm>

#include "netstack/packet/icmp.h"
#include "netstack/packet/link.h"
#include "netstack/packet/tcp_header.h"
#include "platform/base/cursor.h"

namespace cordon::packet {
namespace {

using net::Protocol;

constexpr size_t kUdpHeaderSize = 8;
// Linux's icmp_msgs_per_sec and icmp_msgs_burst.
constexpr Duration kErrorInterval = Duration::milliseconds(1);
constexpr int64_t kErrorBurst = 50;

// A checksum that the host's stack has left for later is as good as one that its device has
// checked.
bool is_intact(const Frame& frame, const IpPacket& packet) {
  const bool is_vouched =
      (frame.offload.flags & (Offload::kNeedsChecksum | Offload::kChecksumIsValid)) != 0;
  return is_vouched || packet.has_valid_checksum();
}

net::Envelope way_back(const IpPacket& packet) {
  return {packet.envelope.destination, packet.envelope.source};
}

}  // namespace

// The socket may also show what the host's stack sends, and what a bridge floods.
void Input::take(Bytes bytes) {
  const auto frame = Frame::parse(bytes);
  const net::MacAddress& own = interface_.hardware_address;
  if (!frame || frame->source == own || !is_unicast(frame->source)) return;
  if (frame->destination != own && is_unicast(frame->destination)) return;
  output_.dock().count_received(bytes.size() - sizeof(Offload));
  if (frame->type == kIp4Frame || frame->type == kIp6Frame) return take_ip(*frame);
  if (frame->type != kArpFrame) return;
  if (const auto message = Discovery::parse_arp(*frame)) output_.cache().take(*message);
}

// Programs trust what comes from loopback or from their own address.
bool Input::is_plausible_source(const net::IpAddress& source) const {
  const net::Dock& dock = output_.dock();
  return !source.is_any() && !source.is_loopback() && !source.is_multicast() &&
         !dock.is_own(source) && !dock.is_broadcast(source);
}

bool Input::is_for_host(Protocol protocol, uint16_t port) const {
  return port >= kFirstHostPort && !output_.dock().is_port_taken(protocol, port);
}

void Input::take_ip(const Frame& frame) {
  const auto packet = IpPacket::parse(frame.payload);
  if (!packet || packet->is_v4() != (frame.type == kIp4Frame)) return;
  if (!packet->is_v4() && packet->protocol == kIcmp6 && !packet->fragment) {
    if (const auto message = Discovery::parse_icmp6(frame, *packet)) {
      if (is_intact(frame, *packet)) output_.cache().take(*message);
      return;
    }
  }
  const net::IpAddress& destination = packet->envelope.destination.ip;
  const bool is_wanted = output_.dock().is_own(destination)
                             ? is_unicast(frame.destination)
                             : packet->protocol == kUdp && output_.dock().is_broadcast(destination);
  if (!is_wanted || !is_plausible_source(packet->envelope.source.ip)) return;
  if (!packet->fragment) return take_whole(frame, *packet);

  // The offloads were one fragment's.
  const Frame plain{.source = frame.source};
  reassembly_.add(*packet, [&](const IpPacket& whole) { take_whole(plain, whole); });
}

void Input::take_whole(const Frame& frame, const IpPacket& packet) {
  if (packet.protocol == kTcp) return take_tcp(frame, packet);
  if (packet.protocol == kUdp) return take_udp(frame, packet);
  if (packet.protocol == icmp_for(packet.envelope.source.ip)) return take_icmp(frame, packet);
}

void Input::take_tcp(const Frame& frame, const IpPacket& packet) {
  const auto segment = parse_segment(packet);
  if (!segment || segment->envelope.source.port == 0) return;
  if (is_for_host(Protocol::kTcp, segment->envelope.destination.port)) return;
  if (!is_intact(frame, packet) || output_.dock().deliver(*segment)) return;
  if (!segment->has(net::Segment::kReset)) output_.answer(frame.source, segment->refusal());
}

void Input::take_udp(const Frame& frame, const IpPacket& packet) {
  Cursor in(packet.payload);
  net::Envelope envelope = packet.envelope;
  envelope.source.port = in.u16();
  envelope.destination.port = in.u16();
  const size_t length = in.u16();
  const bool has_checksum = in.u16() != 0 || !packet.is_v4();
  if (length < kUdpHeaderSize || length > packet.payload.size()) return;
  if (is_for_host(Protocol::kUdp, envelope.destination.port)) return;
  IpPacket trimmed = packet;
  trimmed.payload = packet.payload.first(length);
  if (has_checksum && !is_intact(frame, trimmed)) return;

  // A sender with UDP_SEGMENT puts many datagrams in one frame. Linux allows it 128.
  Bytes rest = trimmed.payload.subspan(kUdpHeaderSize);
  const size_t piece =
      frame.offload.cutting == Offload::kCutUdp ? frame.offload.piece_size : rest.size();
  if (rest.size() > 128 * piece) return;
  do {
    const Bytes payload = rest.first(std::min(piece, rest.size()));
    if (!output_.dock().deliver(Protocol::kUdp, envelope, payload))
      return refuse_datagram(frame, trimmed);
    rest = rest.subspan(payload.size());
  } while (!rest.empty());
}

void Input::refuse_datagram(const Frame& frame, const IpPacket& packet) {
  const Duration now = environment_.now();
  if (errors_paid_until_ >= now + kErrorInterval * kErrorBurst) return;
  errors_paid_until_ = std::max(errors_paid_until_, now) + kErrorInterval;

  const IcmpNumbers& numbers = IcmpNumbers::of(packet.is_v4());
  std::array<std::byte, net::kSmallestMtu6> buffer;
  Writer out(buffer);
  out.u8(numbers.unreachable).u8(numbers.no_such_port).u16(0).u32(0);
  write_quote(packet, numbers.longest_quote, out);
  const MutableBytes message = out.written();
  output_.answer(frame.source, way_back(packet), message.first(kIcmpHeaderSize),
                 message.subspan(kIcmpHeaderSize));
}

void Input::take_icmp(const Frame& frame, const IpPacket& packet) {
  if (packet.payload.size() < kIcmpHeaderSize || !is_intact(frame, packet)) return;
  const IcmpNumbers& numbers = IcmpNumbers::of(packet.is_v4());
  Cursor in(packet.payload);
  const uint8_t type = in.u8();
  in.take(3);
  const uint16_t identifier = in.u16();
  const uint16_t number = in.u16();
  if (type == numbers.echo_request) {
    std::array<std::byte, kIcmpHeaderSize> header;
    Writer(header).u8(numbers.echo_reply).u8(0).u16(0).u16(identifier).u16(number);
    output_.answer(frame.source, way_back(packet), header, in.rest());
  } else if (type == numbers.echo_reply) {
    net::Envelope envelope = packet.envelope;
    envelope.destination.port = identifier;
    output_.dock().deliver(Protocol::kPing, envelope, packet.payload);
  } else if (const auto setback = parse_error(packet)) {
    output_.dock().report(*setback);
  }
}

}  // namespace cordon::packet
