#pragma once

#include "netstack/endpoints/datagram.h"

namespace cordon::net {

// Is shown what passes between endpoints, far ends included, and to and from an uplink. A carrier's
// packets are not shown. None of these may call the stack, and each says whether it wants more.
class Tap {
 public:
  virtual ~Tap() = default;

  // An IP packet, just before it is delivered. Of its checksums only ICMP's is filled in.
  virtual bool see(Bytes packet) = 0;

  // Inside the stack, a sender is told directly that a SYN or a datagram has failed, with no
  // packet.
  virtual bool see_failure(Bytes packet, Errno error) = 0;
  // The same for a datagram that an uplink has taken.
  virtual bool see_failure(Protocol protocol, const Fault& fault) = 0;
};

}  // namespace cordon::net
