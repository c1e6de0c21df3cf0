// The sentry's end of the control channel.
#pragma once

#include <memory>

#include "platform/base/channel.h"
#include "sentry/control/protocol.h"
#include "sentry/kernel/kernel.h"

namespace cordon::sentry {

// The kernel's log goes to the launcher, so `channel` must outlive the kernel.
Kernel::Options kernel_options(control::Configuration configuration, const Channel& channel);

// Tells the launcher why the sentry is about to leave.
void send_last_words(const Channel& channel, const Failure& failure);

// Serves requests from the kernel's event loop, and stops the loop when the launcher has gone.
// Make and destroy it under the kernel lock.
class ControlServer {
 public:
  static Result<std::shared_ptr<ControlServer>> create(Kernel& kernel, Channel& channel,
                                                       uint64_t descriptor_limit);
  virtual ~ControlServer() = default;
};

}  // namespace cordon::sentry
