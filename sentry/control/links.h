#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "platform/base/unique_fd.h"
#include "sentry/control/protocol.h"

namespace cordon::gateway {
class Link;
}

namespace cordon::sentry {

class Kernel;
class Network;

// The sandbox's ways out, as the launcher attaches them.
class Links {
 public:
  using Send = std::function<void(const control::Event&)>;

  Links(Kernel& kernel, uint64_t descriptor_limit, Send send);
  ~Links();

  Result<void> handle(control::NetworkRequest request, std::vector<UniqueFd> handles);

 private:
  Result<void> attach(control::AttachGateway request, std::vector<UniqueFd> handles);

  uint64_t descriptor_limit_;
  Send send_;
  std::shared_ptr<Network> network_;
  std::unique_ptr<gateway::Link> gateway_;
  bool has_wanted_outside_ = false;
};

}  // namespace cordon::sentry
