#pragma once

#include "netstack/endpoints/environment.h"
#include "netstack/endpoints/segment.h"
#include "netstack/lwip/packet.h"

struct netif;
struct tcp_pcb;

namespace cordon::net {

// lwIP, with one interface that has every address and whose output is a queue.
//
// lwIP keeps its connections in global lists, which it searches from the front. Here those lists
// are empty between calls, and hold one connection during a call. So nothing slows down as
// connections multiply, and nothing of one engine is left for another to see.
class Engine {
 public:
  static constexpr size_t kEchoHeaderSize = 8;
  // As much as fits a packet whose size is a 16-bit number.
  static constexpr size_t max_payload(Protocol protocol, bool is_v4) {
    return UINT16_MAX - (is_v4 ? 20 : 40) - (protocol == Protocol::kUdp ? 8 : 0);
  }

  explicit Engine(Environment& environment);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  // The oldest that lwIP has sent.
  std::optional<Packet> next_packet();

  // Both addresses are of one kind, and the payload is at most `max_payload`. UDP needs a source
  // port.
  void send_udp(const Envelope& envelope, Bytes payload);
  // `message` is at least kEchoHeaderSize long.
  void send_echo(const Envelope& envelope, uint16_t identifier, Bytes message);

  // Has lwIP answer a packet that is for no endpoint: TCP with a reset, an echo with its reply.
  void input(const Packet& packet);

 private:
  friend class TcpBlock;
  struct Parts;

  // Points lwIP at this engine.
  netif& select();
  // Drops what lwIP sends.
  void mute(bool is_muted);
  // Leaves its options out.
  void input(const Segment& segment);
  // What a connection's handshake reports to.
  tcp_pcb& listener();

  std::unique_ptr<Parts> parts_;
};

}  // namespace cordon::net
