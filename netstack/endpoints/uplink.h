// A way out of the stack that carries flows, not packets. The stack plays the remote host itself:
// a TCP connection to the outside ends in a second endpoint, which the uplink reads and writes.
#pragma once

#include "netstack/endpoints/stack.h"

namespace cordon::net {

// The remote host's end of a connection.
class FarEnd {
 public:
  virtual ~FarEnd() = default;

  // Use it like any other, and close it.
  virtual TcpEndpoint& endpoint() = 0;

  // One that was offered is in kSynReceived, with the address that was called as its `local`, until
  // one of these. If the caller gives up first, it goes to kClosed, and these do nothing.
  virtual void answer() = 0;
  virtual void refuse(Errno error) = 0;

  // What the near end has taken from its owner, and that has not come here yet.
  [[nodiscard]] virtual size_t awaited() const = 0;
  // What the near end has asked for. A change comes as a kState.
  [[nodiscard]] virtual KeepAlive keep_alive() const = 0;
};

using FarEndRef = std::shared_ptr<FarEnd>;

// A TCP endpoint that listens, or a UDP endpoint that `bind` gave its port.
struct Service {
  auto operator<=>(const Service&) const = default;

  Protocol protocol = Protocol::kTcp;
  TransportAddress address;  // kAny6 takes IPv4 too, unless `v6_only`.
  bool v6_only = false;
};

// What the stack asks of an uplink. Those that are not const are called as observers are.
class Uplink {
 public:
  virtual ~Uplink() = default;

  // Whether it takes what the guest sends to this address of its own, on loopback or on another
  // interface, while no endpoint is there.
  [[nodiscard]] virtual bool serves_loopback(TransportAddress address) const = 0;
  // Whether it does so even if an endpoint has that port on every address.
  [[nodiscard]] virtual bool outranks_wildcards(TransportAddress /*address*/) const {
    return false;
  }

  virtual void offer(FarEndRef far_end) = 0;
  virtual void forward(Protocol protocol, Datagram datagram) = 0;

  // Once each for each endpoint, with equal arguments, so endpoints that share a port repeat one
  // another. Services that began before the uplink was attached are not told of.
  virtual void note_started(const Service& /*service*/) {}
  virtual void note_stopped(const Service& /*service*/) {}
};

// What an uplink asks of the stack. After it is destroyed, there is no route to the outside.
class Door {
 public:
  virtual ~Door() = default;

  // One more interface whose routes lead to the uplink.
  virtual void add_interface(Interface interface) = 0;

  // Whether a listener, or for UDP any endpoint, would take what is sent there. One that is
  // connected takes only what comes from its peer.
  [[nodiscard]] virtual bool is_served(Protocol protocol, TransportAddress address,
                                       TransportAddress source = {}) const = 0;

  // Connects from any address of the same kind, and from a free port if it names none.
  virtual Result<FarEndRef> call(TransportAddress source, TransportAddress destination) = 0;

  // For ping, `payload` is an echo reply, and the destination's port becomes its identifier.
  virtual void deliver(Protocol protocol, const Envelope& envelope, Bytes payload) = 0;
  // Tells the sender of a datagram that was forwarded that it has failed.
  virtual void report(Protocol protocol, Fault fault) = 0;
};

}  // namespace cordon::net
