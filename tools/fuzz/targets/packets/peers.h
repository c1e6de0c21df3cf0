#pragma once

#include <map>

#include "tools/fuzz/targets/packets/framer.h"
#include "tools/fuzz/targets/packets/inspection.h"

namespace cordon::fuzz::packets {

// Every other station on the link. They learn ports and sequence numbers from what the stack
// sends, so a script says only how far from the right ones a packet is.
class Peers {
 public:
  explicit Peers(Framer& framer) : framer_(framer) {}

  // `written` is the most that any endpoint has sent.
  void hear(const Sent& sent, uint64_t written);

  void call(Script& script);
  // The next that an honest peer would send, with some data.
  void carry_on(Script& script);
  void send_segment(Script& script);
  void send_datagram(Script& script);
  void send_echo(Script& script);
  void send_error(Script& script);
  void send_discovery(Script& script);
  void send_anything(Script& script);

 private:
  struct Conversation {
    net::Envelope inward;
    std::optional<uint32_t> stack_start;  // The number of its first byte of data,
    uint32_t stack_next = 0;              // and of the one after all that it has sent.
    uint32_t acknowledged = 0;            // By the peer.
    uint32_t expected = 0;                // By the stack.
    uint32_t next = 0;
    bool is_called = false;  // It has sent a SYN, and has not acknowledged the peer's.
  };

  Conversation& conversation_for(const net::Envelope& inward);
  Conversation* choose(Script& script);
  net::Envelope envelope_from(Script& script) const;
  void send(Script& script, Conversation& conversation, net::Segment segment, Message options);

  Framer& framer_;
  std::deque<Conversation> conversations_;
  std::map<std::pair<net::TransportAddress, net::TransportAddress>, Conversation*> by_ends_;
  std::deque<Buffer> quotes_;  // The fronts of the stack's last packets, the newest first.
  net::Envelope last_way_back_{{kAddresses[0], 53}, {kOwnAddresses[0], 53}};
  net::IpAddress sought_ = kAddresses[2];
};

}  // namespace cordon::fuzz::packets
