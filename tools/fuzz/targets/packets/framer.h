#pragma once

#include <set>

#include "netstack/packet/ip.h"
#include "tools/fuzz/targets/packets/world.h"

namespace cordon::fuzz::packets {

// Appends fields in the network's byte order.
struct Message {
  Message& put(Bytes more) {
    bytes.insert(bytes.end(), more.begin(), more.end());
    return *this;
  }
  Message& u8(uint64_t value) { return put(bytes_of(static_cast<uint8_t>(value))); }
  Message& u16(uint64_t value) { return u8(value >> 8).u8(value); }
  Message& u32(uint64_t value) { return u16(value >> 16).u16(value); }

  Buffer bytes;
};

// Puts what a peer says into frames. The script chooses how: plainly, with options, in fragments,
// late, or damaged.
class Framer {
 public:
  explicit Framer(World& world) : world_(world) {}

  // Fills in the checksum of `body`.
  void send(Script& script, const net::Envelope& envelope, uint8_t protocol, Message body);
  void send_frame(uint16_t type, Bytes payload);
  void send_raw(Bytes frame);
  // A copy of one of those that were held back.
  void release(Script& script);

  // Whether the stack may have taken bytes for a TCP stream that are not `stream_at`'s.
  bool has_lied = false;

 private:
  struct Style;
  struct Piece {
    size_t offset = 0;
    bool has_more = false;
    Bytes bytes;
  };

  void send_fragments(Script& script, const Style& style, Bytes body);
  static Buffer frame_for(const Style& style, const Piece& piece);
  void hold(Buffer frame);

  World& world_;
  std::vector<Buffer> held_;
  std::set<uint32_t> identifiers_;  // Of TCP's fragments.
};

}  // namespace cordon::fuzz::packets
