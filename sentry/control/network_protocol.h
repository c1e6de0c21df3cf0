// The part of the control protocol that is about the sandbox's ways out.
#pragma once

#include <variant>
#include <vector>

#include "netstack/gateway/protocol/messages.h"
#include "platform/base/wire.h"

namespace cordon::control {

// Comes with the control socket to the gateway, and gives the sandbox its eth0. There is at most
// one.
struct AttachGateway {
  // What the gateway may serve of the guest's loopback.
  std::vector<gateway::Destinations> loopback;
  WIRE_FIELDS(loopback);
};

using NetworkRequest = std::variant<AttachGateway>;

}  // namespace cordon::control
