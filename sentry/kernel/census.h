#pragma once

#include <condition_variable>
#include <memory>
#include <vector>

namespace cordon::sentry {

class Task;

// What the kernel must end before it can be destroyed.
struct Census {
  std::vector<std::shared_ptr<Task>> inits;
  size_t host_threads = 0;
  std::condition_variable thread_left;
};

}  // namespace cordon::sentry
