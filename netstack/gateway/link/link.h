// The sentry's side of the gateway: eth0, and a flow for each conversation that goes through it.
#pragma once

#include <memory>
#include <vector>

#include "netstack/endpoints/uplink.h"
#include "netstack/gateway/protocol/messages.h"
#include "platform/base/unique_fd.h"

namespace cordon::gateway {

// If the gateway dies, eth0 stays: its connections are reset, and new ones fail with ENETUNREACH.
class Link {
 public:
  struct Options {
    std::vector<Destinations> loopback;      // What the gateway may serve of the guest's loopback.
    uint64_t descriptor_limit = UINT64_MAX;  // The sentry's and the gateway's.
    Scope scope = Scope::kPolicy;
    std::vector<net::Interface> interfaces;  // For kNamespace.
    // Called when a `status` may have changed.
    std::function<void()> on_mirrored = [] {};
  };

  // The environment and the stack must outlive the link.
  static Result<std::unique_ptr<Link>> attach(net::Environment& environment, net::Stack& stack,
                                              UniqueFd control, Options options);
  virtual ~Link() = default;

  // The stack's services are mirrored without these. They get the host's port ahead of one.
  virtual void reserve(const net::Service& service) = 0;
  virtual void release(const net::Service& service) = 0;
  // EAGAIN while the host's port is being bound. EADDRINUSE or EACCES if the guest may not have it.
  [[nodiscard]] virtual Result<void> status(const net::Service& service) const = 0;
};

}  // namespace cordon::gateway
