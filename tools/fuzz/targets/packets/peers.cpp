#include "tools/fuzz/targets/packets/peers.h"

#include <netinet/icmp6.h>

#include <algorithm>

namespace cordon::fuzz::packets {
namespace {

using net::IpAddress;
using net::Segment;

// The number of every peer's first byte of data, which soon wraps.
constexpr uint32_t kPeerStart = 0xffffff00;
constexpr size_t kLargestPayload = UINT16_MAX - 128;
constexpr size_t kMostQuotes = 8;
constexpr size_t kLongestQuote = 96;

IpAddress own_address_for(const IpAddress& peer) { return kOwnAddresses[peer.is_v4() ? 0 : 1]; }

uint32_t later(uint32_t one, uint32_t other) {
  return static_cast<int32_t>(one - other) > 0 ? one : other;
}

Message opening_options(Script& script) {
  const uint8_t without = script.u8();
  Message options;
  if ((without & 1) == 0) options.u16(0x0204).u16((without & 8) == 0 ? 1460 : script.size());
  if ((without & 2) == 0) options.u16(0x0103).u8(3).u8((without & 16) == 0 ? 7 : script.u8());
  if ((without & 4) == 0) options.u32(0x01010402);
  return options;
}

}  // namespace

Peers::Conversation& Peers::conversation_for(const net::Envelope& inward) {
  Conversation*& found = by_ends_[{inward.source, inward.destination}];
  if (found == nullptr) {
    found = &conversations_.emplace_back(
        Conversation{.inward = inward, .expected = kPeerStart, .next = kPeerStart});
  }
  return *found;
}

// Counts back from the newest.
Peers::Conversation* Peers::choose(Script& script) {
  const size_t age = script.u8() % 8 + script.round;
  if (conversations_.empty()) return nullptr;
  return &conversations_[conversations_.size() - 1 - age % conversations_.size()];
}

void Peers::hear(const Sent& sent, uint64_t written) {
  if (sent.sought) sought_ = *sent.sought;
  if (sent.sought || sent.packet.empty()) return;
  quotes_.push_front(
      Message().put(sent.packet.first(std::min(sent.packet.size(), kLongestQuote))).bytes);
  quotes_.resize(std::min(quotes_.size(), kMostQuotes));
  const net::Envelope inward{sent.envelope.destination, sent.envelope.source};
  if (sent.protocol == packet::kUdp) last_way_back_ = inward;
  if (!sent.segment || sent.segment->has(Segment::kReset)) return;

  const Segment& segment = *sent.segment;
  Conversation& conversation = conversation_for(inward);
  if (segment.has(Segment::kSyn)) {
    conversation.stack_start = conversation.stack_next = segment.sequence + 1;
    conversation.acknowledged = segment.sequence;
    conversation.expected = conversation.next = kPeerStart;
  }
  conversation.is_called = !segment.has(Segment::kAck);
  if (segment.has(Segment::kAck)) conversation.expected = segment.acknowledgement;
  conversation.stack_next = later(conversation.stack_next, segment.sequence + segment.length());
  // The SYN that says where this stream starts may have been dropped on its way out.
  const uint32_t offset = segment.sequence - conversation.stack_start.value_or(0);
  if (conversation.stack_start && offset <= written) {
    CHECK(as_text(segment.data) == as_text(stream_at(offset, segment.data.size())));
  }
}

net::Envelope Peers::envelope_from(Script& script) const {
  const IpAddress source = script.address();
  const uint8_t code = script.u8();
  if (code % 4 == 1) return last_way_back_;
  const IpAddress destination = code % 16 == 2 ? script.address() : own_address_for(source);
  return {{source, script.port()}, {destination, script.one_of(kPorts)}};
}

void Peers::send(Script& script, Conversation& conversation, Segment segment, Message options) {
  framer_.has_lied |= segment.has(Segment::kSyn) && segment.sequence != kPeerStart - 1;
  options.bytes.resize(std::min<size_t>((options.bytes.size() + 3) / 4 * 4, 40));
  const net::Envelope envelope = conversation.inward;
  Message body;
  body.u16(envelope.source.port).u16(envelope.destination.port);
  body.u32(segment.sequence).u32(segment.acknowledgement).u8((5 + options.bytes.size() / 4) << 4);
  body.u8(segment.flags).u16(segment.window).u32(0).put(options.bytes).put(segment.data);
  conversation.next = later(conversation.next, segment.sequence + segment.length());
  conversation.acknowledged = segment.acknowledgement;
  framer_.send(script, envelope, packet::kTcp, std::move(body));
}

void Peers::call(Script& script) {
  Conversation& conversation = conversation_for(envelope_from(script));
  send(script, conversation, {.sequence = kPeerStart - 1, .flags = Segment::kSyn, .window = 65535},
       opening_options(script));
}

void Peers::carry_on(Script& script) {
  Conversation* conversation = choose(script);
  if (conversation == nullptr) return;
  Segment segment{.sequence = conversation->expected,
                  .acknowledgement = conversation->stack_next,
                  .flags = Segment::kAck,
                  .window = 65535};
  if (!conversation->is_called) {
    segment.data =
        stream_at(segment.sequence - kPeerStart, std::min(script.size(), kLargestPayload));
    return send(script, *conversation, segment, {});
  }
  segment.sequence = kPeerStart - 1;
  segment.flags |= Segment::kSyn;
  send(script, *conversation, segment, opening_options(script));
}

void Peers::send_segment(Script& script) {
  Conversation* conversation = choose(script);
  if (conversation == nullptr) return;
  const uint8_t shape = script.u8();
  Segment segment{.flags = static_cast<uint8_t>(script.u8() ^ Segment::kAck)};
  segment.sequence = (shape & 1) == 0 ? conversation->expected : conversation->next;
  segment.sequence += script.error();
  segment.acknowledgement =
      (shape & 2) == 0 ? conversation->stack_next : conversation->acknowledged;
  segment.acknowledgement += script.error();
  segment.window = (shape & 4) == 0 ? 65535 : static_cast<uint16_t>(script.size());
  segment.data = stream_at(segment.sequence - kPeerStart, std::min(script.size(), kLargestPayload));

  Message options;
  if ((shape & 0xc0) == 0xc0) options.put(script.bytes());
  if (const size_t blocks = shape >> 3 & 3; blocks != 0) {
    options.u16(0x0101).u8(5).u8(2 + 8 * blocks);
    uint64_t edge = segment.acknowledgement;
    for (size_t count = 0; count < 2 * blocks; ++count) options.u32(edge += script.size());
  }
  send(script, *conversation, segment, std::move(options));
}

void Peers::send_datagram(Script& script) {
  const net::Envelope envelope = envelope_from(script);
  const Bytes payload = stream_at(0, script.size());
  Message body;
  body.u16(envelope.source.port).u16(envelope.destination.port).u16(8 + payload.size()).u16(0);
  framer_.send(script, envelope, packet::kUdp, std::move(body.put(payload)));
}

void Peers::send_echo(Script& script) {
  const net::Envelope envelope = envelope_from(script);
  const bool asks = script.u8() % 2 == 0;
  Message body;
  body.u8(envelope.source.ip.is_v4() ? (asks ? 8 : 0) : (asks ? 128 : 129)).u8(0).u16(0);
  body.u16(envelope.destination.port).u16(1).put(stream_at(0, script.size()));
  framer_.send(script, envelope, packet::icmp_for(envelope.source.ip), std::move(body));
}

void Peers::send_error(Script& script) {
  if (quotes_.empty()) return;
  const Buffer& quote = quotes_[script.u8() % quotes_.size()];
  const bool is_v4 = Cursor(quote).u8() >> 4 == 4;
  using Types = std::array<uint8_t, 4>;
  Message body;
  body.u8(script.one_of(is_v4 ? Types{3, 11, 12, 5} : Types{1, 2, 3, 4})).u8(script.u8() % 17);
  body.u16(0).u32(script.size()).put(quote);
  const IpAddress router = kAddresses[is_v4 ? 0 : 1];
  framer_.send(script, {{router}, {own_address_for(router)}}, packet::icmp_for(router), body);
}

void Peers::send_discovery(Script& script) {
  const uint8_t shape = script.u8();
  const bool asks = (shape & 1) != 0;
  const IpAddress sender = (shape & 2) == 0 ? sought_ : script.address();
  const IpAddress target = (shape & 4) == 0 ? own_address_for(sender) : script.address();
  net::MacAddress station = kPeerStation;
  if ((shape & 8) != 0) station = {script.u8(), 0, 0, 0, 0, script.u8()};
  Message body;
  if (sender.is_v4()) {
    body.u32(0x00010800).u16(0x0604).u16(asks ? 1 : 2).put(bytes_of(station)).put(sender.bytes());
    body.put(bytes_of(kOwnStation)).put(target.bytes());
    if ((shape & 16) != 0) copy_bytes(body.bytes, script.bytes());
    return framer_.send_frame(packet::kArpFrame, body.bytes);
  }
  body.u8(asks ? ND_NEIGHBOR_SOLICIT : ND_NEIGHBOR_ADVERT).u8(0).u16(0).u32(0);
  body.put(bytes_of(asks ? target : sender)).u8(asks ? 1 : 2).u8(1).put(bytes_of(station));
  if ((shape & 16) != 0) body.put(script.bytes());
  framer_.send(script, {{sender}, {target}, 255}, packet::kIcmp6, std::move(body));
}

void Peers::send_anything(Script& script) {
  framer_.has_lied = true;
  const net::Envelope envelope = envelope_from(script);
  const uint8_t protocol = script.u8();
  framer_.send(script, envelope, protocol, Message().put(script.bytes()));
}

}  // namespace cordon::fuzz::packets
