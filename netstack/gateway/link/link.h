// The sentry's side of the gateway: eth0, and a flow for each conversation that goes through it.
#pragma once

#include <memory>
#include <vector>

#include "netstack/endpoints/stack.h"
#include "netstack/gateway/protocol/messages.h"
#include "platform/base/unique_fd.h"

namespace cordon::gateway {

// If the gateway dies, eth0 stays: its connections are reset, and new ones fail with ENETUNREACH.
class Link {
 public:
  struct Options {
    std::vector<Destinations> loopback;      // What the gateway may serve of the guest's loopback.
    uint64_t descriptor_limit = UINT64_MAX;  // The sentry's and the gateway's.
  };

  // The environment and the stack must outlive the link.
  static Result<std::unique_ptr<Link>> attach(net::Environment& environment, net::Stack& stack,
                                              UniqueFd control, Options options);
  virtual ~Link() = default;
};

}  // namespace cordon::gateway
