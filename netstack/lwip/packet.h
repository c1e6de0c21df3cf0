#pragma once

#include <memory>

#include "netstack/endpoints/datagram.h"

struct pbuf;

namespace cordon::net {

// An IP packet in one piece, and what its headers say.
class Packet {
 public:
  enum class Kind : uint8_t { kOther, kTcpOpening, kTcp, kUdp, kEchoRequest, kEchoReply };

  // `chain` is one that lwIP has made, and does not change until the packet has been delivered.
  explicit Packet(pbuf& chain);

  [[nodiscard]] Kind kind() const { return kind_; }
  // An echo's identifier is the port of the end that asks.
  [[nodiscard]] const Envelope& envelope() const { return envelope_; }
  [[nodiscard]] Bytes bytes() const;
  // What a datagram endpoint sends and receives.
  [[nodiscard]] Bytes payload() const { return bytes().subspan(payload_offset_); }

  // For lwIP's input, which changes the headers and frees it. A segment's data is only borrowed
  // from this packet.
  [[nodiscard]] pbuf* copy_for_input() const;

 private:
  struct Free {
    void operator()(pbuf* buffer) const;
  };

  void read_transport_header(uint8_t protocol);

  std::unique_ptr<pbuf, Free> buffer_;
  Kind kind_ = Kind::kOther;
  Envelope envelope_;
  size_t payload_offset_ = 0;
};

}  // namespace cordon::net
