#pragma once

#include <optional>

#include "sentry/abi/signal.h"

namespace cordon::sentry {

class Task;

// What fork, vfork, clone and clone3 come down to.
struct CloneRequest {
  uint64_t flags = 0;  // CLONE_*.
  std::optional<Signal> exit_signal;
  Address stack;  // Null: the caller's.
  Address parent_tid;
  Address child_tid;
  uint64_t tls = 0;
  Address pidfd;
};

Result<Pid> clone_task(Task& parent, const CloneRequest& request);

// Puts every caught signal back to its default, as exec does.
void reset_signal_handlers(Task& task);

}  // namespace cordon::sentry
