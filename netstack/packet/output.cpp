#include "netstack/packet/output.h"

#include "netstack/packet/icmp.h"
#include "netstack/packet/tcp_header.h"

namespace cordon::packet {

Output::Output(net::Environment& environment, net::Stack& stack, const net::Interface& interface,
               Device& device)
    : environment_(environment),
      interface_(interface),
      device_(device),
      neighbours_(environment, interface, *this),
      dock_(stack.attach(interface, *this)) {}

bool Output::is_drained() const { return !device_.has_backlog() && !neighbours_.holds_frames(); }

void Output::transmit(Bytes frame) {
  dock_->count_sent(frame.size() - sizeof(Offload));
  device_.send(frame);
}

void Output::wake() {
  dock_->in_turn([&] {
    neighbours_.expire([&](Bytes frame) {
      const Bytes packet = frame.subspan(sizeof(Offload) + kEthernetHeaderSize);
      if (const auto setback = setback_for(packet, {Errno{EHOSTUNREACH}})) dock_->report(*setback);
    });
  });
}

// A number that others could guess would let them replace a fragment.
void Output::write(Parcel parcel, FunctionRef<void(MutableBytes)> emit) {
  if (parcel.needs_fragments() || parcel.lets_routers_fragment) {
    environment_.fill_random(mutable_bytes_of(parcel.identifier));
  }
  write_frames(parcel, interface_.hardware_address, buffer_, emit);
}

void Output::send_to(const net::MacAddress& station, const Parcel& parcel) {
  write(parcel, [&](MutableBytes frame) {
    set_destination(frame, station);
    transmit(frame);
  });
}

void Output::send_by(const net::Route& route, const Parcel& parcel) {
  if (route.is_broadcast) return send_to(kEveryone, parcel);
  const net::IpAddress next_hop = route.router.value_or(parcel.envelope.destination.ip);
  write(parcel,
        [&](MutableBytes frame) { neighbours_.send(next_hop, parcel.envelope.source.ip, frame); });
}

void Output::answer(const net::MacAddress& station, const net::Segment& segment) {
  std::array<std::byte, kLongestTcpHeader> buffer;
  send_to(station, {segment.envelope, kTcp, write_tcp_header(segment, buffer)});
}

// An error about it would reach no endpoint, so it must get through whatever the path's MTU.
void Output::answer(const net::MacAddress& station, const net::Envelope& envelope,
                    MutableBytes header, Bytes data) {
  const uint32_t mtu = envelope.source.ip.is_v4() ? interface_.mtu : net::kSmallestMtu6;
  send_to(station, {.envelope = envelope,
                    .protocol = icmp_for(envelope.source.ip),
                    .header = header,
                    .data = data,
                    .mtu = mtu,
                    .lets_routers_fragment = true});
}

void Output::send(const net::Route& route, const net::Segment& segment, uint16_t segment_size) {
  std::array<std::byte, kLongestTcpHeader> buffer;
  const MutableBytes header = write_tcp_header(segment, buffer);
  send_by(route, {segment.envelope, kTcp, header, segment.data, route.mtu, segment_size});
}

void Output::send(const net::Route& route, net::Protocol protocol, const net::Envelope& envelope,
                  Bytes payload) {
  std::array<std::byte, 8> header;
  Writer out(header);
  if (protocol == net::Protocol::kUdp) {
    out.u16(envelope.source.port).u16(envelope.destination.port);
    out.u16(header.size() + payload.size()).u16(0);
    return send_by(route, {envelope, kUdp, header, payload, route.mtu});
  }
  out.put(payload.first(2)).u16(0).u16(envelope.source.port).put(payload.subspan(6, 2));
  send_by(route, {envelope, icmp_for(envelope.source.ip), header, payload.subspan(header.size()),
                  route.mtu});
}

}  // namespace cordon::packet
