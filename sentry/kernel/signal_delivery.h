// What happens between a task's leaving the kernel and its entering the guest.
#pragma once

#include <optional>

#include "sentry/abi/signal.h"

namespace cordon::sentry {

class Task;

// A call that ended with one of the errors of blocking.h, or with EINTR.
struct InterruptedCall {
  int32_t number;
  Errno how;

  // As the task's registers have it, which is where a tracer reads and changes it.
  static std::optional<InterruptedCall> of(const Task& task);
};

// Takes signals, stopping or setting up handlers as they require, and settles whether `call`
// restarts.
void deliver_signals(Task& task, std::optional<InterruptedCall> call);

}  // namespace cordon::sentry
