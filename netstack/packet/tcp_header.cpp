#include "netstack/packet/tcp_header.h"

#include "platform/base/cursor.h"

namespace cordon::packet {
namespace {

using net::Segment;

constexpr size_t kShortestHeader = 20;
constexpr size_t kSizeOffset = 12;
// Urgent data and congestion notification are ignored.
constexpr uint8_t kKnownFlags = 0x1f;

constexpr uint8_t kEndOfOptions = 0;
constexpr uint8_t kPadding = 1;
constexpr uint8_t kLargestSegment = 2;
constexpr uint8_t kWindowScale = 3;
constexpr uint8_t kTakesBlocks = 4;
constexpr uint8_t kBlocks = 5;

void read_option(uint8_t kind, Bytes value, Segment& segment) {
  Cursor in(value);
  if (kind == kLargestSegment && value.size() == 2) segment.largest_segment = in.u16();
  if (kind == kWindowScale && value.size() == 1) segment.window_scale = in.u8();
  if (kind == kTakesBlocks && value.empty()) segment.takes_blocks = true;
  if (kind != kBlocks || value.size() % sizeof(Segment::Block) != 0) return;
  while (!in.rest().empty() && segment.block_count < segment.blocks.size()) {
    segment.blocks[segment.block_count++] = {in.u32(), in.u32()};
  }
}

void read_options(Bytes options, Segment& segment) {
  Cursor in(options);
  for (uint8_t kind = in.u8(); kind != kEndOfOptions; kind = in.u8()) {
    if (kind == kPadding) continue;
    const size_t size = in.u8();
    if (size < 2) return;
    const Bytes value = in.take(size - 2);
    if (in.ok()) read_option(kind, value, segment);
  }
}

}  // namespace

std::optional<Segment> parse_segment(const IpPacket& packet) {
  Cursor in(packet.payload);
  Segment segment{.envelope = packet.envelope};
  segment.envelope.source.port = in.u16();
  segment.envelope.destination.port = in.u16();
  segment.sequence = in.u32();
  segment.acknowledgement = in.u32();
  const size_t header_size = size_t{4} * (in.u8() >> 4);
  segment.flags = in.u8() & kKnownFlags;
  segment.window = in.u16();
  in.u32();
  if (header_size < kShortestHeader) return std::nullopt;
  read_options(in.take(header_size - kShortestHeader), segment);
  segment.data = in.rest();
  if (!in.ok()) return std::nullopt;
  return segment;
}

MutableBytes write_tcp_header(const Segment& segment, MutableBytes buffer) {
  Writer out(buffer);
  out.u16(segment.envelope.source.port).u16(segment.envelope.destination.port);
  out.u32(segment.sequence).u32(segment.has(Segment::kAck) ? segment.acknowledgement : 0);
  out.u8(0).u8(segment.flags).u16(segment.window).u32(0);
  if (segment.largest_segment != 0) out.u8(kLargestSegment).u8(4).u16(segment.largest_segment);
  if (segment.window_scale) out.u8(kPadding).u8(kWindowScale).u8(3).u8(*segment.window_scale);
  if (segment.takes_blocks) out.u8(kPadding).u8(kPadding).u8(kTakesBlocks).u8(2);
  if (const auto blocks = std::span(segment.blocks).first(segment.block_count); !blocks.empty()) {
    out.u8(kPadding).u8(kPadding).u8(kBlocks).u8(2 + blocks.size_bytes());
    for (const Segment::Block& block : blocks) out.u32(block.begin).u32(block.end);
  }
  Writer(buffer.subspan(kSizeOffset)).u8(out.size() / 4 << 4);
  return out.written();
}

}  // namespace cordon::packet
