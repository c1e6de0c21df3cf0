// How a task waits, and what a signal does to the call that it waits in.
#pragma once

#include "platform/base/duration.h"
#include "platform/base/function_ref.h"
#include "platform/base/result.h"
#include "sentry/kernel/wait_queue.h"

namespace cordon::sentry {

class Task;

// Errors that the guest never sees. Each restarts the call if the signal runs no handler; they
// differ in what follows a handler.
inline constexpr Errno kInterrupted{512};      // Restart under SA_RESTART, else EINTR.
inline constexpr Errno kRestartAlways{513};    // Restart.
inline constexpr Errno kInterruptedOnce{514};  // EINTR.
inline constexpr Errno kResumeLater{516};      // EINTR. See Task::resume_later.

// A reading of the monotonic clock.
using Deadline = Duration;
inline constexpr Deadline kNoDeadline = Duration::forever();

// The one way to wait. Sleeps until `done` holds, trying it first and after each `Task::wake`.
// Fails with kInterrupted when the task has a signal, a stop or an exit to attend to, and with
// ETIMEDOUT. `done` runs under the kernel lock, and may itself open Unlocked scopes.
Result<void> wait_until(Task& task, FunctionRef<bool()> done, Deadline deadline = kNoDeadline);

// The same, waking at each of `events` on `queue`.
Result<void> wait_until(Task& task, WaitQueue& queue, Events events, FunctionRef<bool()> done,
                        Deadline deadline = kNoDeadline);

// A watch that wakes `task`, for waiting on several queues at once.
class WakingWatch : public Watch {
 public:
  WakingWatch(Task& task, WaitQueue& queue, Events interest);
};

}  // namespace cordon::sentry
