#pragma once

#include <vector>

#include "platform/platform.h"
#include "sentry/kernel/event_loop.h"

namespace cordon::sentry {

// The contexts of tasks that have just left an address space of their own accord, for the next that
// it starts. That a context has stopped is the guest's claim, so none is kept for long.
class SpareContexts {
 public:
  explicit SpareContexts(Kernel& kernel) : kernel_(kernel), expiry_(kernel, [this] { clear(); }) {}

  void keep(std::unique_ptr<platform::Context> context);
  // Null if there is none.
  std::unique_ptr<platform::Context> take();
  void clear();

 private:
  Kernel& kernel_;
  std::vector<std::unique_ptr<platform::Context>> contexts_;
  Alarm expiry_;
};

}  // namespace cordon::sentry
