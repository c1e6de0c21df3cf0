#include "tools/fuzz/targets/packets/framer.h"

#include "tools/fuzz/targets/packets/inspection.h"

namespace cordon::fuzz::packets {
namespace {

using packet::Offload;

constexpr size_t kMostFragments = 64;
constexpr size_t kMostHeld = 32;

// Every other value is kPlain too.
enum class Way : uint8_t {
  kPlain,
  kOptions,
  kOffloaded,
  kBroadcast,
  kFragments,
  kLate,
  kBadBody,
  kBadFrame,
  kCutShort,
};

void set_u16(Buffer& bytes, size_t offset, uint16_t value) {
  if (offset + 2 <= bytes.size()) packet::Writer(MutableBytes(bytes).subspan(offset)).u16(value);
}

void damage(Script& script, Buffer& bytes) {
  const size_t place = script.u8();
  if (!bytes.empty()) bytes[place % bytes.size()] = static_cast<std::byte>(script.u8());
}

void fill_in_checksum(const net::Envelope& envelope, uint8_t protocol, Buffer& body) {
  const size_t offset = protocol == packet::kTcp ? 16 : protocol == packet::kUdp ? 6 : 2;
  set_u16(body, offset, 0);
  set_u16(body, offset, ~sum_of(body, pseudo_sum(envelope, protocol, body.size())) & 0xffff);
}

}  // namespace

struct Framer::Style {
  net::Envelope envelope;
  uint8_t protocol = 0;
  Offload offload;
  net::MacAddress station = kOwnStation;
  uint8_t extension = 0;  // The kind of header in which IPv6 carries `options`.
  Buffer options;
  std::optional<uint32_t> identifier;  // For fragments.
};

void Framer::send(Script& script, const net::Envelope& envelope, uint8_t protocol, Message body) {
  const auto way = static_cast<Way>(script.u8() % 32);
  Style style{envelope, protocol};
  has_lied |= way >= Way::kBadBody && way <= Way::kCutShort;
  if (way == Way::kBadBody) damage(script, body.bytes);
  fill_in_checksum(envelope, protocol, body.bytes);
  if (way == Way::kFragments) return send_fragments(script, style, body.bytes);

  if (way == Way::kOptions) {
    style.extension = script.one_of<uint8_t, 3>({0, 43, 60});
    style.options = Message().put(script.bytes()).bytes;
  } else if (way == Way::kOffloaded) {
    style.offload = {.flags = script.u8(), .cutting = script.u8(), .piece_size = script.u8()};
  } else if (way == Way::kBroadcast) {
    style.station = packet::kEveryone;
  }
  Buffer frame = frame_for(style, {.bytes = body.bytes});
  if (way == Way::kLate) return hold(std::move(frame));
  if (way == Way::kBadFrame) damage(script, frame);
  if (way == Way::kCutShort) frame.resize(1 + script.u8() % frame.size());
  world_.put(std::move(frame));
}

// Pieces of two packets with one identifier make a third, whose checksum may happen to fit.
void Framer::send_fragments(Script& script, const Style& style, Bytes body) {
  Style of_pieces = style;
  of_pieces.identifier = script.u8() + script.round;
  has_lied |= style.protocol == packet::kTcp && !identifiers_.insert(*of_pieces.identifier).second;
  const size_t step = std::max(script.size(), body.size() / kMostFragments) / 8 * 8 + 8;
  const size_t odd_one = script.u8();
  for (size_t offset = 0; offset < body.size(); offset += step) {
    const Bytes rest = body.subspan(offset);
    Piece piece{offset, rest.size() > step, rest.first(std::min(step, rest.size()))};
    if (offset / step + 1 != odd_one) {
      world_.put(frame_for(of_pieces, piece));
      continue;
    }
    const uint32_t shift = script.error();
    const uint8_t fault = script.u8();
    has_lied |= shift != 0 || fault != 0;
    piece.offset += size_t{8} * shift;
    piece.has_more ^= (fault & 1) != 0;
    piece.bytes = piece.bytes.subspan(std::min<size_t>(fault / 2, piece.bytes.size()));
    hold(frame_for(of_pieces, piece));
  }
}

Buffer Framer::frame_for(const Style& style, const Piece& piece) {
  constexpr uint8_t kFragmentHeader = 44;
  const net::Envelope& envelope = style.envelope;
  const bool is_v4 = envelope.source.ip.is_v4();
  Buffer options = style.options;
  Message header;
  if (is_v4) {
    options.resize(std::min<size_t>(options.size() / 4 * 4, 40));
    header.u8(0x45 + options.size() / 4).u8(0).u16(20 + options.size() + piece.bytes.size());
    header.u16(style.identifier.value_or(0));
    header.u16((piece.offset / 8 & 0x1fff) | (piece.has_more ? 0x2000 : 0));
    header.u8(envelope.hop_limit).u8(style.protocol).u16(0).put(envelope.source.ip.bytes());
    header.u32(envelope.destination.ip.v4_number()).put(options);
    set_u16(header.bytes, 10, ~sum_of(header.bytes) & 0xffff);
  } else {
    Message extension;
    if (style.identifier) {
      extension.u8(style.protocol).u8(0).u16(piece.offset | (piece.has_more ? 1 : 0));
      extension.u32(*style.identifier);
    } else if (!options.empty()) {
      options.resize(options.size() / 8 * 8 + 6);
      extension.u8(style.protocol).u8(options.size() / 8).put(options);
    }
    header.u32(6U << 28).u16(extension.bytes.size() + piece.bytes.size());
    header.u8(style.identifier  ? kFragmentHeader
              : options.empty() ? style.protocol
                                : style.extension);
    header.u8(envelope.hop_limit).put(bytes_of(envelope.source.ip));
    header.put(bytes_of(envelope.destination.ip)).put(extension.bytes);
  }
  Message frame;
  frame.put(bytes_of(style.offload)).put(bytes_of(style.station)).put(bytes_of(kPeerStation));
  frame.u16(is_v4 ? packet::kIp4Frame : packet::kIp6Frame).put(header.bytes).put(piece.bytes);
  return std::move(frame.bytes);
}

void Framer::send_frame(uint16_t type, Bytes payload) {
  Message frame;
  frame.put(bytes_of(Offload())).put(bytes_of(kOwnStation)).put(bytes_of(kPeerStation));
  world_.put(frame.u16(type).put(payload).bytes);
}

// A socket gives no empty frame.
void Framer::send_raw(Bytes frame) {
  has_lied = true;
  world_.put(frame.empty() ? Result<Buffer>(Errno{ENETDOWN}) : Message().put(frame).bytes);
}

void Framer::hold(Buffer frame) {
  if (held_.size() < kMostHeld) held_.push_back(std::move(frame));
}

void Framer::release(Script& script) {
  if (!held_.empty()) world_.put(held_[script.u8() % held_.size()]);
}

}  // namespace cordon::fuzz::packets
