// UDP and ping. A ping datagram is a whole ICMP echo message, whose identifier and checksum the
// stack fills in. The caller of `send` checks that it is an echo request.
#pragma once

#include <vector>

#include "netstack/endpoints/endpoint.h"
#include "platform/base/duration.h"

namespace cordon::net {

// What the headers say.
struct Envelope {
  TransportAddress source;
  TransportAddress destination;
  uint8_t hop_limit = 64;
  uint8_t traffic_class = 0;
};

struct Datagram {
  Envelope envelope;
  uint32_t interface = 0;  // The index of the one that it came by.
  std::vector<std::byte> payload;
  Duration arrived;  // By Environment::now.
};

// A datagram that could not be delivered.
struct Fault {
  Errno error;
  Datagram datagram;  // Its payload may be cut short, or missing.
};

class DatagramEndpoint : public Endpoint {
 public:
  // Overrides for one datagram.
  struct Hints {
    std::optional<IpAddress> source;
    std::optional<uint8_t> hop_limit;
    std::optional<uint8_t> traffic_class;
  };

  // Both bind a free port if need be. "Any" stands for loopback. ENETUNREACH, EINVAL; EACCES for a
  // broadcast that the settings do not allow.
  virtual Result<void> connect(TransportAddress peer) = 0;
  // Never waits: what the receiver has no room for is lost. EMSGSIZE.
  virtual Result<void> send(TransportAddress peer, Bytes payload, const Hints& hints) = 0;

  [[nodiscard]] virtual bool is_connected() const = 0;
  // Also gives up whatever of its own address `bind` did not name.
  virtual void disconnect() = 0;

  // Null if there is none. Good until the next call into the stack.
  [[nodiscard]] virtual const Datagram* next() const = 0;
  virtual void drop_next() = 0;

  // A fault gives an error if the endpoint is connected or `keeps_faults`, and is kept if the
  // latter.
  [[nodiscard]] virtual bool has_fault() const = 0;
  virtual std::optional<Fault> take_fault() = 0;
};

using DatagramRef = std::shared_ptr<DatagramEndpoint>;

}  // namespace cordon::net
