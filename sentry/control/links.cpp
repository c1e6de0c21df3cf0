#include "sentry/control/links.h"

#include "netstack/gateway/link/link.h"
#include "sentry/socket/network.h"

namespace cordon::sentry {

Links::Links(Kernel& kernel, uint64_t descriptor_limit, Send send)
    : descriptor_limit_(descriptor_limit), send_(std::move(send)), network_(Network::of(kernel)) {
  network_->on_unreachable = [this](net::TransportAddress destination) {
    if (!std::exchange(has_wanted_outside_, true)) send_(control::OutsideWanted{destination});
  };
}

Links::~Links() { network_->on_unreachable = nullptr; }

Result<void> Links::handle(control::NetworkRequest request, std::vector<UniqueFd> handles) {
  return std::visit([&](auto& body) { return this->attach(std::move(body), std::move(handles)); },
                    request);
}

Result<void> Links::attach(control::AttachGateway request, std::vector<UniqueFd> handles) {
  if (handles.size() != 1 || gateway_) return Errno{EINVAL};
  gateway_ = TRY(gateway::Link::attach(*network_, network_->stack(), std::move(handles[0]),
                                       {std::move(request.loopback), descriptor_limit_}));
  network_->on_unreachable = nullptr;
  return {};
}

}  // namespace cordon::sentry
