#include "sentry/fs/events/event_files.h"

#include <fcntl.h>
#include <poll.h>

#include "sentry/abi/poll.h"
#include "sentry/kernel/task.h"
#include "sentry/mm/cursor_values.h"

namespace cordon::sentry {
namespace {

constexpr uint64_t kMaxCount = UINT64_MAX - 1;

// Which member of siginfo's union a signal uses.
enum class Layout { kSender, kQueued, kTimer, kChild, kFault, kPoll };

Layout layout_of(const SignalInfo& info) {
  constexpr auto kFaults = SignalSet::of({SIGILL, SIGFPE, SIGSEGV, SIGBUS, SIGTRAP});
  if (info.code == SI_TIMER) return Layout::kTimer;
  if (info.code == SI_SIGIO) return Layout::kPoll;
  if (info.code < 0) return Layout::kQueued;
  if (info.code == SI_USER || info.code >= SI_KERNEL) return Layout::kSender;
  if (info.number == SIGCHLD) return Layout::kChild;
  return kFaults.has(info.signal()) ? Layout::kFault : Layout::kPoll;
}

SignalfdRecord record_of(const SignalInfo& info) {
  SignalfdRecord record{.number = info.number, .error = info.error, .code = info.code};
  const Layout layout = layout_of(info);
  const auto low_half = static_cast<int32_t>(info.value);
  if (layout == Layout::kSender || layout == Layout::kQueued || layout == Layout::kChild) {
    record.pid = info.pid;
    record.uid = info.uid;
  }
  if (layout == Layout::kQueued || layout == Layout::kTimer) {
    record.integer = low_half;
    record.pointer = info.value;
  }
  if (layout == Layout::kTimer) {
    record.timer = info.pid;
    record.overruns = info.uid;
  } else if (layout == Layout::kChild) {
    record.status = low_half;
    record.user_ticks = info.user_ticks;
    record.system_ticks = info.system_ticks;
  } else if (layout == Layout::kFault) {
    record.address = info.fault_address();
  } else if (layout == Layout::kPoll) {
    record.band = info.pid;
    record.fd = low_half;
  }
  return record;
}

}  // namespace

EventFile::EventFile(Path path, uint32_t flags)
    : File(std::move(path), O_RDWR | (flags & O_NONBLOCK)) {}

Result<size_t> CounterFile::read(Task& /*task*/, Sink& sink) {
  if (sink.remaining() < sizeof(count_)) return Errno{EINVAL};
  if (count_ == 0) return Errno{EAGAIN};
  const uint64_t taken = semaphore_ ? 1 : count_;
  TRY(put_value(sink, taken));
  count_ -= taken;
  changes_.notify(POLLOUT);
  return sizeof(taken);
}

Result<size_t> CounterFile::write(Task& /*task*/, Source& source) {
  if (source.remaining() != sizeof(count_)) return Errno{EINVAL};
  const auto added = TRY(peek_value<uint64_t>(source));
  if (added > kMaxCount) return Errno{EINVAL};
  if (added > kMaxCount - count_) return Errno{EAGAIN};
  source.skip(sizeof(added));
  count_ += added;
  changes_.notify(POLLIN);
  return sizeof(added);
}

// None of these files reports POLLRDNORM or POLLWRNORM.
Events CounterFile::poll(const Task& /*task*/) {
  return (count_ > 0 ? POLLIN : 0) | (count_ < kMaxCount ? POLLOUT : 0);
}

TimerFile::TimerFile(Path path, uint32_t flags, Clock clock)
    : EventFile(std::move(path), flags),
      timer_(std::move(clock), [this] { changes_.notify(POLLIN); }) {}

Result<size_t> TimerFile::read(Task& /*task*/, Sink& sink) {
  if (sink.remaining() < sizeof(uint64_t)) return Errno{EINVAL};
  const uint64_t expirations = timer_.take_expirations();
  if (expirations == 0) return Errno{EAGAIN};
  return put_value(sink, expirations);
}

Events TimerFile::poll(const Task& /*task*/) { return timer_.expired() ? POLLIN : 0; }

void SignalFile::set_mask(Task& task, SignalSet mask) {
  mask_ = mask & ~kUnblockableSignals;
  task.process().signal_arrivals().notify();
}

Result<size_t> SignalFile::read(Task& task, Sink& sink) {
  if (sink.remaining() < sizeof(SignalfdRecord)) return Errno{EINVAL};
  size_t total = 0;
  while (sink.remaining() >= sizeof(SignalfdRecord)) {
    const auto info = dequeue_signal(task, mask_);
    const Result<size_t> size = info ? put_value(sink, record_of(*info)) : Errno{EAGAIN};
    if (!size.ok()) return total != 0 ? total : size;
    total += *size;
  }
  return total;
}

Events SignalFile::poll(const Task& task) {
  return (pending_signals(task) & mask_).empty() ? 0 : POLLIN;
}

WaitQueue* SignalFile::wait_queue(const Task& task) { return &task.process().signal_arrivals(); }

}  // namespace cordon::sentry
