#include "sentry/kernel/process_timers.h"

#include <sys/time.h>

#include "sentry/kernel/task.h"

namespace cordon::sentry {

SignalTimer::SignalTimer(Process& process, Clock clock, std::optional<SignalInfo> info,
                         std::optional<std::weak_ptr<Task>> thread, Charge charge)
    : process_(process),
      info_(info),
      thread_(std::move(thread)),
      charge_(std::move(charge)),
      timer_(std::move(clock), [this] { expire(); }) {}

void SignalTimer::set(IntervalTimer::Setting setting, bool absolute) {
  // A POSIX timer's signal goes with its setting; an alarm that has rung stays rung.
  if (info_ && info_->code == SI_TIMER) withdraw();
  overruns_ = 0;
  timer_.set(setting, absolute);
}

void SignalTimer::expire() {
  const auto thread = thread_ ? thread_->lock() : nullptr;
  if (!info_ || pending_ || (thread_ && !thread)) return;
  const auto sent =
      thread ? send_signal(*thread, *info_, this) : send_signal(process_, *info_, this);
  pending_ = sent.value_or(false);
  // An ignored signal must not keep the event loop busy.
  if (!pending_) timer_.take_expirations(Duration::milliseconds(10));
}

void SignalTimer::withdraw() {
  if (!std::exchange(pending_, false)) return;
  process_.pending.withdraw(*this);
  if (const auto thread = thread_ ? thread_->lock() : nullptr)
    thread->signals.pending.withdraw(*this);
}

void SignalTimer::on_dequeue(SignalInfo& info) {
  pending_ = false;
  const uint64_t expirations = std::max<uint64_t>(timer_.take_expirations(), 1);
  overruns_ = static_cast<int32_t>(std::min<uint64_t>(expirations - 1, INT32_MAX));
  if (info.code == SI_TIMER) info.uid = static_cast<uint32_t>(overruns_);
}

Result<SignalTimer*> ProcessTimers::interval_timer(int32_t which) {
  if (which < ITIMER_REAL || which > ITIMER_PROF) return Errno{EINVAL};
  constexpr std::array<Signal, 3> kSignals{SIGALRM, SIGVTALRM, SIGPROF};
  const auto index = static_cast<size_t>(which);
  if (!interval_timers_[index]) {
    Kernel& kernel = process_.kernel();
    interval_timers_[index] = std::make_unique<SignalTimer>(
        process_,
        which == ITIMER_REAL ? Clock::monotonic(kernel)
                             : Clock::process_cpu(process_, which == ITIMER_VIRTUAL),
        SignalInfo::from_kernel(kSignals[index]), std::nullopt, Charge(kernel.heap()));
  }
  return interval_timers_[index].get();
}

Result<int32_t> ProcessTimers::next_id() {
  if (posix_.size() >= process_.limit(RLIMIT_SIGPENDING).soft) return Errno{EAGAIN};
  for (;;) {
    const int32_t id = next_id_;
    next_id_ = id == INT32_MAX ? 0 : id + 1;
    if (!posix_.contains(id)) return id;
  }
}

Result<SignalTimer*> ProcessTimers::find(int32_t id) const {
  const auto found = posix_.find(id);
  if (found == posix_.end()) return Errno{EINVAL};
  return found->second.get();
}

void ProcessTimers::enforce_cpu_limit() {
  if (!cpu_limit_) {
    cpu_limit_.emplace(Clock::process_cpu(process_, false), [this] { cpu_limit_reached(); });
  }
  const uint64_t seconds = process_.limit(RLIMIT_CPU).soft;
  const Duration limit =
      Duration::seconds(static_cast<int64_t>(seconds)) + Duration::nanoseconds(1);
  cpu_limit_->set({seconds > INT32_MAX ? Duration() : limit}, true);
}

// Like Linux, warns each second by raising the soft limit until it meets the hard one.
void ProcessTimers::cpu_limit_reached() {
  Limit& limit = process_.settings.limits[RLIMIT_CPU];
  if (limit.soft >= limit.hard) {
    raise_signal(process_, SIGKILL);
    return;
  }
  ++limit.soft;
  raise_signal(process_, SIGXCPU);
  enforce_cpu_limit();
}

}  // namespace cordon::sentry
