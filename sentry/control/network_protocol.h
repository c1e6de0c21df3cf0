// The part of the control protocol that is about the sandbox's ways out.
#pragma once

#include <variant>
#include <vector>

#include "netstack/endpoints/interface.h"
#include "netstack/gateway/protocol/messages.h"
#include "platform/base/wire.h"

namespace cordon::control {

// Comes with the control socket to the gateway. There is at most one.
struct AttachGateway {
  // What the gateway may serve of the guest's loopback.
  std::vector<gateway::Destinations> loopback;
  gateway::Scope scope = gateway::Scope::kPolicy;
  std::vector<net::Interface> interfaces;  // For kNamespace.
  uint16_t first_unprivileged_port = 0;    // Where the guests' ports are other processes' too.
  WIRE_FIELDS(loopback, scope, interfaces, first_unprivileged_port);
};

// Comes with its packet socket.
struct AttachInterface {
  net::Interface interface;
  WIRE_FIELDS(interface);
};

// Comes with a socket, which the sentry closes once the packet links have delivered what the guests
// have written.
struct AwaitDelivery {
  uint8_t unused = 0;
  WIRE_FIELDS(unused);
};

// Comes with one end of a Channel, on which the sentry sends each packet that does not go by a
// packet link, until the launcher closes the other. A message is a Stamp, and then an IP packet.
struct AttachCapture {
  using Stamp = int64_t;  // Nanoseconds, by the real-time clock.

  uint8_t unused = 0;
  WIRE_FIELDS(unused);
};

using NetworkRequest = std::variant<AttachGateway, AttachInterface, AwaitDelivery, AttachCapture>;

}  // namespace cordon::control
