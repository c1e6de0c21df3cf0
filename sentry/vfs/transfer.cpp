#include "sentry/vfs/transfer.h"

#include "sentry/kernel/task.h"

namespace cordon::sentry {
namespace {

// The waiting of one call. The file's timeout covers all of it, from the first wait on.
class Waiter {
 public:
  Waiter(Task& task, File& file, Events events, bool dont_wait)
      : task_(task), file_(file), events_(events), dont_wait_(dont_wait) {}

  Result<size_t> retry(FunctionRef<Result<size_t>()> attempt) {
    Result<size_t> result = attempt();
    if (!result.failed_with(EAGAIN) || dont_wait_ || file_.nonblocking()) return result;
    WaitQueue* queue = file_.wait_queue(task_);
    if (queue == nullptr) return result;

    const std::optional<Duration> timeout = file_.timeout(events_);
    if (timeout && deadline_ == kNoDeadline) deadline_ = task_.kernel().monotonic() + *timeout;
    const auto done = [&] {
      result = attempt();
      return !result.failed_with(EAGAIN);
    };
    const Result<void> waited = wait_until(task_, *queue, events_, done, deadline_);
    if (waited.ok() || waited.failed_with(ETIMEDOUT)) return result;
    return timeout ? Errno{EINTR} : waited.error();
  }

 private:
  Task& task_;
  File& file_;
  Events events_;
  bool dont_wait_;
  Deadline deadline_ = kNoDeadline;
};

}  // namespace

Result<size_t> retry_until_ready(Task& task, File& file, Events events,
                                 FunctionRef<Result<size_t>()> attempt, bool dont_wait) {
  return Waiter(task, file, events, dont_wait).retry(attempt);
}

Result<size_t> transfer_all(Task& task, File& file, Events events, const Cursor& cursor,
                            FunctionRef<Result<size_t>()> attempt, bool dont_wait) {
  Waiter waiter(task, file, events, dont_wait);
  for (size_t total = 0;;) {
    const Result<size_t> moved = waiter.retry(attempt);
    if (!moved.ok()) return total != 0 ? total : moved;
    total += *moved;
    if (*moved == 0 || cursor.remaining() == 0) return total;
  }
}

void raise_sigpipe(Task& task) {
  ignore(send_signal(task, signal_from(task, SIGPIPE, SI_USER)));  // Only real-time ones fail.
}

}  // namespace cordon::sentry
