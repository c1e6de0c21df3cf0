#pragma once

#include <memory>
#include <vector>

#include "platform/platform.h"

namespace cordon::sentry {

class Task;

// What the kernel must end before it can be destroyed.
struct Census {
  std::vector<std::shared_ptr<Task>> inits;
  size_t host_threads = 0;
  std::unique_ptr<platform::Parker> undertaker;  // Woken when one of those leaves, if there is one.
};

}  // namespace cordon::sentry
