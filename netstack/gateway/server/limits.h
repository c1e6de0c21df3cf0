#pragma once

#include "netstack/gateway/protocol/messages.h"
#include "platform/base/duration.h"

namespace cordon::gateway::server {

struct Limits {
  // Those that are opening, open, or still delivering what the guest left in them.
  size_t flows = kMaxFlows;
  // For each published UDP port. One more takes the place of the one that has been silent longest.
  size_t callers = 1024;
  size_t mirrors = kMaxMirrors;

  // For an address that is not a name's last. The last has as long as the host gives it.
  Duration connect = Duration::seconds(3);
  // For finding the proxy, reaching it and hearing its answer.
  Duration proxy = Duration::seconds(30);
  // How long a peer may take nothing of what a guest has left behind.
  Duration delivery = Duration::seconds(60);
  // The same if the guest reset the connection, which is meant to be prompt.
  Duration delivery_before_reset = Duration::seconds(1);
  // After which a datagram flow is closed.
  Duration silence = Duration::seconds(180);
};

}  // namespace cordon::gateway::server
