#pragma once

#include <memory>
#include <optional>
#include <set>

#include "platform/platform.h"
#include "sentry/kernel/signal_delivery.h"
#include "sentry/syscalls/table.h"

namespace cordon::sentry {

class Tracer;
struct WaitStatus;

// Runs the call that a task has stopped at.
class Dispatcher {
 public:
  Dispatcher();

  [[nodiscard]] const platform::InputTable& inputs() const { return inputs_; }

  // Puts the result in the task's registers. If the call was interrupted, that is not yet the last
  // word.
  std::optional<InterruptedCall> dispatch(Task& task);
  // For a call by the 32-bit convention.
  void refuse_foreign(Task& task);

  // Before any guest code runs.
  void start_tracing(std::shared_ptr<Tracer> tracer) { tracer_ = std::move(tracer); }
  // These do nothing unless there is a tracer.
  void note_signal(const Task& task, const SignalInfo& info);
  void note_exit(const Task& task, WaitStatus status);

 private:
  std::optional<InterruptedCall> invoke(Task& task);
  Errno refuse(const Task& task, int32_t number, const Syscall* row);

  SyscallTable table_;
  platform::InputTable inputs_{};
  std::array<uint8_t, 512>
      outputs_{};  // For each call, a bit for each argument that points to one.
  std::set<int32_t> reported_;
  std::shared_ptr<Tracer> tracer_;
  bool reported_foreign_ = false;
};

}  // namespace cordon::sentry
