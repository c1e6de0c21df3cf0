#pragma once

#include "netstack/endpoints/datagram.h"

namespace cordon::net {

// A TCP segment, taken apart. One that has arrived may say anything.
struct Segment {
  static constexpr uint8_t kFin = 1;
  static constexpr uint8_t kSyn = 2;
  static constexpr uint8_t kReset = 4;
  static constexpr uint8_t kPush = 8;
  static constexpr uint8_t kAck = 16;

  // Sequence numbers that are acknowledged selectively.
  struct Block {
    uint32_t begin = 0;
    uint32_t end = 0;
  };

  [[nodiscard]] bool has(uint8_t flag) const { return (flags & flag) != 0; }
  // Whether it is the first of a handshake.
  [[nodiscard]] bool is_opening() const { return (flags & ~kPush) == kSyn; }
  // How many sequence numbers it takes.
  [[nodiscard]] uint32_t length() const {
    return static_cast<uint32_t>(data.size()) + (has(kSyn) ? 1 : 0) + (has(kFin) ? 1 : 0);
  }
  // The answer if it is for no connection.
  [[nodiscard]] Segment refusal() const {
    const Envelope back{envelope.destination, envelope.source};
    if (has(kAck)) return {.envelope = back, .sequence = acknowledgement, .flags = kReset};
    return {.envelope = back, .acknowledgement = sequence + length(), .flags = kReset | kAck};
  }

  Envelope envelope;
  uint32_t sequence = 0;
  uint32_t acknowledgement = 0;
  uint8_t flags = 0;
  uint16_t window = 0;
  Bytes data;

  // The options of a SYN.
  uint16_t largest_segment = 0;  // 0 if it does not say.
  std::optional<uint8_t> window_scale;
  bool takes_blocks = false;

  uint8_t block_count = 0;
  std::array<Block, 4> blocks{};
};

}  // namespace cordon::net
