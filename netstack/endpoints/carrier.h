// A way out of the stack that carries packets, which may be lost, late, repeated or forged. The
// carrier has all that lies below TCP and UDP, and the stack sees no byte of a header.
#pragma once

#include "netstack/endpoints/segment.h"
#include "netstack/endpoints/stack.h"

namespace cordon::net {

// Word that a packet did not arrive.
struct Setback {
  Errno error;
  bool is_final = false;  // Trying again would not help.
  uint32_t mtu = 0;       // With EMSGSIZE: what would have.

  // The packet.
  Protocol protocol = Protocol::kTcp;
  Envelope envelope;
  uint32_t sequence = 0;
  Bytes payload;  // A datagram's, cut short.
};

// What the stack asks of a carrier. None of these may call the dock, except to count.
class Carrier {
 public:
  // The most data that `send` takes in a segment.
  static constexpr size_t kLargestBurst = 65000;

  virtual ~Carrier() = default;

  // More data than `segment_size` is cut into segments of that size on the way.
  virtual void send(const Route& route, const Segment& segment, uint16_t segment_size) = 0;
  // As for a DatagramEndpoint. It fits one IP packet, though perhaps not the route's MTU.
  virtual void send(const Route& route, Protocol protocol, const Envelope& envelope,
                    Bytes payload) = 0;

  // While this holds, TCP sends no data. Dock::resume ends that.
  [[nodiscard]] virtual bool is_congested() const = 0;
  // Whether all that it was given has left, or been dropped.
  [[nodiscard]] virtual bool is_drained() const = 0;
  // Those whose hardware addresses it has found out.
  [[nodiscard]] virtual std::vector<Neighbour> neighbours() const = 0;
};

// What a carrier asks of the stack. Destroying it removes the interface, and ends its connections
// with ENETUNREACH and no word to their peers.
class Dock {
 public:
  virtual ~Dock() = default;

  // Whether an interface other than loopback has it.
  [[nodiscard]] virtual bool is_own(const IpAddress& address) const = 0;
  [[nodiscard]] virtual bool is_broadcast(const IpAddress& address) const = 0;
  [[nodiscard]] virtual bool is_port_taken(Protocol protocol, uint16_t port) const = 0;
  virtual void count_received(size_t size) = 0;
  virtual void count_sent(size_t size) = 0;

  // The rest are called only inside `work`. What they call for is sent after it, all at once, and
  // observers are called. One of those may destroy the dock.
  virtual void in_turn(FunctionRef<void()> work) = 0;

  // The source is another host's, and the destination is the stack's own or, for UDP, a broadcast.
  // These say whether any endpoint is there. For ping, `payload` is an echo reply, whose identifier
  // is the destination's port.
  virtual bool deliver(const Segment& segment) = 0;
  virtual bool deliver(Protocol protocol, const Envelope& envelope, Bytes payload) = 0;
  virtual void report(const Setback& setback) = 0;
  virtual void resume() = 0;
};

}  // namespace cordon::net
