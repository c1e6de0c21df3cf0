#include "sentry/kernel/clock.h"

#include <time.h>

#include "sentry/kernel/task.h"

namespace cordon::sentry {
namespace {

using HostClock = platform::Host::Clock;

// A negative clock id holds a pid, a flag for "thread", and which time to count.
constexpr int32_t kThreadFlag = 4;
constexpr int32_t kKindMask = 3;
constexpr int32_t kUserTime = 1;

std::function<Duration()> machine_reader(Kernel& kernel, HostClock clock) {
  return [&host = kernel.host(), clock] { return host.now(clock); };
}

template <class Owner>
std::function<Duration()> cpu_reader(Owner& owner, bool user_only) {
  return [weak = owner.weak_from_this(), user_only] {
    const auto alive = weak.lock();
    const platform::CpuTime time = alive ? alive->cpu_time() : platform::CpuTime{};
    return user_only ? time.user : time.total();
  };
}

}  // namespace

Result<Clock> Clock::find(Task& task, int32_t id) {
  Kernel& kernel = task.kernel();
  switch (id) {
    case CLOCK_REALTIME:
    case CLOCK_REALTIME_COARSE:
    case CLOCK_REALTIME_ALARM:
    case CLOCK_TAI: return realtime(kernel);
    case CLOCK_MONOTONIC:
    case CLOCK_MONOTONIC_COARSE: return monotonic(kernel);
    case CLOCK_MONOTONIC_RAW:
      return Clock(kernel, false, machine_reader(kernel, HostClock::kMonotonicRaw));
    case CLOCK_BOOTTIME:
    case CLOCK_BOOTTIME_ALARM:
      return Clock(kernel, false, machine_reader(kernel, HostClock::kBoottime));
    case CLOCK_PROCESS_CPUTIME_ID: return process_cpu(task.process(), false);
    case CLOCK_THREAD_CPUTIME_ID: return Clock(kernel, true, cpu_reader(task, false));
    default: break;
  }
  if (id >= 0 || (id & kKindMask) == kKindMask) return Errno{EINVAL};

  const Pid pid{~(id >> 3)};
  const bool user_only = (id & kKindMask) == kUserTime;
  const auto owner = pid.value == 0 ? task.shared_from_this() : task.pids().find_task(pid);
  if (!owner) return Errno{EINVAL};
  if ((id & kThreadFlag) != 0) {
    if (&owner->process() != &task.process()) return Errno{EINVAL};
    return Clock(kernel, true, cpu_reader(*owner, user_only));
  }
  if (owner.get() != &task && owner->process().pid() != pid) return Errno{EINVAL};
  return process_cpu(owner->process(), user_only);
}

Clock Clock::monotonic(Kernel& kernel) {
  return {kernel, false, machine_reader(kernel, HostClock::kMonotonic)};
}

Clock Clock::realtime(Kernel& kernel) {
  return {kernel, false, machine_reader(kernel, HostClock::kRealtime)};
}

Clock Clock::process_cpu(Process& process, bool user_only) {
  return {process.kernel(), true, cpu_reader(process, user_only)};
}

bool Clock::takes_timers(int32_t id) {
  return id != CLOCK_MONOTONIC_RAW && id != CLOCK_REALTIME_COARSE && id != CLOCK_MONOTONIC_COARSE;
}

Duration Clock::now() const { return read_(); }

Deadline Clock::deadline_for(Duration time) const {
  Duration wait = time - now();
  if (cpu_ && wait > Duration()) {
    // CPU time passes fastest with every CPU busy. Look no more often than Linux's tick would.
    const int64_t soonest = wait.in_nanoseconds() / kernel_->options().cpu_count;
    wait = std::max(Duration::nanoseconds(soonest), Duration::milliseconds(1));
  }
  return kernel_->monotonic() + wait;
}

IntervalTimer::IntervalTimer(Clock clock, std::function<void()> on_expiry)
    : clock_(std::move(clock)),
      on_expiry_(std::move(on_expiry)),
      alarm_(clock_.kernel(), [this] { ring(); }) {}

void IntervalTimer::set(Setting setting, bool absolute) {
  interval_ = setting.interval;
  expiry_.reset();
  alarm_.cancel();
  if (setting.value.is_zero()) return;
  expiry_ = absolute ? setting.value : clock_.now() + setting.value;
  alarm_.set(clock_.deadline_for(*expiry_));
}

IntervalTimer::Setting IntervalTimer::get() const {
  if (!expiry_) return {Duration(), interval_};
  const Duration left = *expiry_ - clock_.now();
  if (left > Duration()) return {left, interval_};
  if (interval_.is_zero()) return {};
  return {left + interval_ * ((Duration() - left) / interval_ + 1), interval_};
}

bool IntervalTimer::expired() const { return expiry_ && *expiry_ <= clock_.now(); }

uint64_t IntervalTimer::take_expirations(Duration rest) {
  if (!expired()) return 0;
  if (interval_.is_zero()) {
    set({}, false);
    return 1;
  }
  const int64_t count = std::max(clock_.now() - *expiry_, Duration()) / interval_ + 1;
  *expiry_ += interval_ * count;
  alarm_.set(std::max(clock_.deadline_for(*expiry_), clock_.kernel().monotonic() + rest));
  return static_cast<uint64_t>(count);
}

void IntervalTimer::ring() {
  if (expired()) {
    on_expiry_();
  } else {
    alarm_.set(clock_.deadline_for(*expiry_));
  }
}

}  // namespace cordon::sentry
