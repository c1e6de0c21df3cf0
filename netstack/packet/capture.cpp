#include "netstack/packet/capture.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "netstack/packet/checksum.h"
#include "netstack/packet/icmp.h"
#include "netstack/packet/tcp_header.h"

namespace cordon::packet {
namespace {

void fill_in(MutableBytes covered, size_t offset, Checksum start, uint16_t zero = 0) {
  Writer(covered.subspan(offset)).u16(0);
  const uint16_t value = start.add(covered).complement();
  Writer(covered.subspan(offset)).u16(value != 0 ? value : zero);
}

MutableBytes with_checksums(MutableBytes bytes) {
  const IpPacket packet = IpPacket::parse_quoted(bytes).value();
  const MutableBytes body = bytes.last(packet.payload.size());
  if (packet.is_v4()) fill_in(bytes.first(bytes.size() - body.size()), 10, {});
  const Checksum start = Checksum::of_pseudo_header(
      packet.envelope.source.ip, packet.envelope.destination.ip, packet.protocol, body.size());
  if (packet.protocol == kTcp) fill_in(body, 16, start);
  if (packet.protocol == kUdp) fill_in(body, 6, start, UINT16_MAX);  // 0 is for "none".
  return bytes;
}

// The code of the "destination unreachable" for which Linux gives that error. Null for silence, and
// for what a host finds out by itself, such as ENOBUFS.
std::optional<uint8_t> code_for(Errno error, bool is_v4) {
  if (error == ECONNREFUSED) return IcmpNumbers::of(is_v4).no_such_port;
  static_assert(ICMP_NET_UNREACH == ICMP6_DST_UNREACH_NOROUTE);
  if (error == ENETUNREACH) return ICMP_NET_UNREACH;
  if (error == EHOSTUNREACH) return is_v4 ? ICMP_HOST_UNREACH : ICMP6_DST_UNREACH_ADDR;
  if (error == EACCES && !is_v4) return ICMP6_DST_UNREACH_ADMIN;
  return std::nullopt;
}

}  // namespace

bool Capture::see(Bytes packet) { return record(copy(packet)); }

bool Capture::see_failure(Bytes packet, Errno error) {
  const IpPacket failed = IpPacket::parse_quoted(packet).value();
  if (failed.protocol != kTcp || error != ECONNREFUSED) return record_error(copy(packet), error);
  const net::Segment reset = parse_segment(failed).value().refusal();
  std::array<std::byte, kLongestTcpHeader> header{};
  return record(make({reset.envelope, kTcp, write_tcp_header(reset, header)}));
}

// An uplink need not have kept the payload, and then the quote has none.
bool Capture::see_failure(net::Protocol protocol, const net::Fault& fault) {
  const net::Envelope& envelope = fault.datagram.envelope;
  const bool is_v4 = envelope.source.ip.is_v4();
  Bytes payload = fault.datagram.payload;
  payload = payload.first(std::min(payload.size(), IcmpNumbers::of(is_v4).longest_quote));
  std::array<std::byte, 8> header{};
  Parcel parcel{envelope, kUdp, header, payload};
  if (protocol == net::Protocol::kUdp) {
    Writer out(header);
    out.u16(envelope.source.port).u16(envelope.destination.port);
    out.u16(header.size() + payload.size());
  } else {
    parcel.protocol = icmp_for(envelope.source.ip);
    parcel.data = payload.subspan(copy_bytes(header, payload));
    Writer(header).u8(IcmpNumbers::of(is_v4).echo_request).u8(0).u16(0).u16(envelope.source.port);
  }
  return record_error(make(parcel), fault.error);
}

bool Capture::record_error(Bytes packet, Errno error) {
  const IpPacket failed = IpPacket::parse(packet).value();
  const auto code = code_for(error, failed.is_v4());
  if (!code) return true;
  const IcmpNumbers& numbers = IcmpNumbers::of(failed.is_v4());
  std::array<std::byte, kIcmpHeaderSize> header{};
  Writer(header).u8(numbers.unreachable).u8(*code);
  const Bytes front = packet.first(std::min(packet.size(), numbers.longest_quote));
  const std::vector<std::byte> quote(front.begin(), front.end());
  const net::Envelope back{failed.envelope.destination, failed.envelope.source};
  return record(make({back, icmp_for(back.source.ip), header, quote}));
}

MutableBytes Capture::make(const Parcel& parcel) {
  MutableBytes packet;
  write_frames(parcel, {}, buffer_, [&](MutableBytes frame) {
    packet = frame.subspan(sizeof(Offload) + kEthernetHeaderSize);
  });
  return with_checksums(packet);
}

MutableBytes Capture::copy(Bytes packet) {
  return with_checksums(Writer(buffer_).put(packet).written());
}

}  // namespace cordon::packet
