// A way out of the stack that carries Ethernet frames: one interface of a container.
#pragma once

#include <memory>

#include "netstack/endpoints/stack.h"
#include "platform/base/unique_fd.h"

namespace cordon::packet {

// The host's stack has the same addresses, and calls out from these ports. What comes to one that
// no guest has is ignored, where any other port would refuse it.
inline constexpr uint16_t kFirstHostPort = 61000;

// The interface lasts until the link is destroyed. Stack::await_delivery says when that would lose
// nothing that has been written.
class Link {
 public:
  // `socket` is a non-blocking AF_PACKET SOCK_RAW socket with PACKET_VNET_HDR, bound to the
  // interface for ETH_P_ALL. It is only read and written. It should have PACKET_IGNORE_OUTGOING,
  // and buffers of a few megabytes: what does not fit the one for receiving is lost.
  //
  // The environment and the stack must outlive the link. EINVAL if no interface could be as
  // described, EEXIST if the name is taken, ENOMEM.
  static Result<std::unique_ptr<Link>> attach(net::Environment& environment, net::Stack& stack,
                                              net::Interface interface, UniqueFd socket);
  virtual ~Link() = default;
};

}  // namespace cordon::packet
