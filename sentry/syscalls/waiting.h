// What the calls that wait for files have in common.
#pragma once

#include "sentry/abi/time.h"
#include "sentry/syscalls/arguments.h"

namespace cordon::sentry {

// Nothing stands for no limit.
using Timeout = std::optional<Duration>;

inline Timeout timeout_from_milliseconds(int32_t milliseconds) {
  return milliseconds < 0 ? Timeout() : Duration::milliseconds(milliseconds);
}

inline Result<Timeout> read_timeout(const Task& task, In<Timespec> timeout) {
  if (timeout.is_null()) return Timeout();
  return TRY(TRY(timeout.read(task)).to_duration());
}

inline Deadline deadline_after(const Task& task, Timeout timeout) {
  return timeout ? task.kernel().monotonic() + *timeout : kNoDeadline;
}

inline Duration time_until(const Task& task, Deadline deadline) {
  return std::max(deadline - task.kernel().monotonic(), Duration());
}

// Blocks `mask`, unless that is null, for the length of the call.
inline Result<void> mask_signals_for_call(Task& task, In<SignalSet> mask, uint64_t size) {
  if (mask.is_null()) return {};
  if (size != sizeof(SignalSet)) return Errno{EINVAL};
  set_temporary_signal_mask(task, TRY(mask.read(task)));
  return {};
}

}  // namespace cordon::sentry
