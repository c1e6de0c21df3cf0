#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "platform/base/unique_fd.h"
#include "sentry/control/protocol.h"
#include "sentry/kernel/event_loop.h"

namespace cordon::packet {
class Link;
}

namespace cordon::sentry {

class Kernel;
class Network;
struct NetSysctls;

// The sandbox's ways out, as the launcher attaches them.
class Links {
 public:
  using Send = std::function<void(const control::Event&)>;

  Links(Kernel& kernel, uint64_t descriptor_limit, Send send);
  ~Links();

  Result<void> handle(control::NetworkRequest request, std::vector<UniqueFd> handles);

 private:
  struct Gateway;

  Result<void> carry_out(control::AttachGateway request, UniqueFd socket);
  Result<void> carry_out(control::AttachInterface request, UniqueFd socket);
  Result<void> carry_out(control::AwaitDelivery request, UniqueFd socket);
  Result<void> carry_out(control::AttachCapture request, UniqueFd socket);
  void await_delivery();

  Kernel& kernel_;
  uint64_t descriptor_limit_;
  Send send_;
  std::shared_ptr<Network> network_;
  NetSysctls& sysctls_;
  std::shared_ptr<Gateway> gateway_;  // A task that waits for one of the host's ports shares it.
  std::vector<std::unique_ptr<packet::Link>> interfaces_;
  UniqueFd delivery_;
  Duration closing_deadline_;
  Alarm closing_alarm_;
  bool has_wanted_outside_ = false;
};

}  // namespace cordon::sentry
