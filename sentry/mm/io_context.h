#pragma once

#include <deque>

#include "platform/base/budget.h"
#include "sentry/abi/file.h"
#include "sentry/kernel/wait_queue.h"

namespace cordon::sentry {

inline constexpr uint32_t kMaxIoEvents = 65536;  // fs.aio-max-nr, here for each context.

// What io_setup makes: the results that have not been fetched.
class IoContext {
 public:
  IoContext(size_t its_capacity, Charge charge)
      : capacity(its_capacity), charge_(std::move(charge)) {}

  const size_t capacity;
  std::deque<IoEvent> events;
  size_t in_progress = 0;
  bool is_destroyed = false;
  WaitQueue changes;

 private:
  Charge charge_;
};

}  // namespace cordon::sentry
