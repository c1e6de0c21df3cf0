#include "tools/cordon/sandbox/warden.h"

#include <signal.h>

#include <algorithm>
#include <chrono>

namespace cordon::sandbox {
namespace {

constexpr Duration kShortestNap = Duration::milliseconds(5);
constexpr Duration kLongestNap = Duration::milliseconds(250);
// About as fast as one processor can fill new pages, in bytes for each microsecond.
constexpr uint64_t kFillRate = 4000;
// How long the sentry has to kill a process and get its pages back, before it is asked again.
constexpr Duration kTimeToKill = Duration::milliseconds(100);
// And before it is taken to have failed.
constexpr Duration kTimeToRecover = Duration::seconds(10);
// A sandbox may save up its CPU time over this long, as in a cgroup.
constexpr Duration kCpuPeriod = Duration::milliseconds(100);
// By then it has been measured as it is.
constexpr Duration kStillnessToDoze = kLongestNap * 2;
// A census can miss a process that forks and ends while it is taken.
constexpr Duration kLongestDoze = Duration::seconds(10);

Duration scaled(Duration time, uint64_t numerator, uint64_t denominator) {
  return Duration::microseconds(time * static_cast<int64_t>(numerator) /
                                Duration::microseconds(static_cast<int64_t>(denominator)));
}

}  // namespace

Warden::Warden(pid_t sentry, Duties duties) : sentry_(sentry), duties_(std::move(duties)) {
  if (!duties_.time && !duties_.memory && !duties_.millicpus) return;
  // Signals are for the main thread.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  thread_ = std::thread([this] { keep_watch(); });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

Warden::~Warden() {
  if (!thread_.joinable()) return;
  std::unique_lock lock(mutex_);
  is_dismissed_ = true;
  dismissed_.notify_one();
  lock.unlock();
  doze_.end();
  thread_.join();
}

void Warden::hold(bool held) { stop_for(kHeld, held); }

void Warden::stop_for(Reason reason, bool stopped) {
  const std::lock_guard lock(mutex_);
  const unsigned before = reasons_;
  reasons_ = stopped ? before | reason : before & ~unsigned{reason};
  // It is sent again each time, since the sentry continues a new stub after checking it.
  if (stopped) killpg(sentry_, SIGSTOP);
  if (before != 0 && reasons_ == 0) killpg(sentry_, SIGCONT);
}

void Warden::kill_for(Overrun overrun) {
  overrun_ = overrun;
  killpg(sentry_, SIGKILL);
}

void Warden::keep_watch() {
  Meter meter(sentry_);
  const Duration start = cpu_.checked_at = monotonic_now();
  const Duration deadline = start + duties_.time.value_or(Duration::forever());
  Duration memory_due = duties_.memory ? start : Duration::forever();
  Duration cpu_due = duties_.millicpus ? start : Duration::forever();
  Duration memory_nap = Duration::forever();
  while (overrun_ == Overrun::kNone) {
    const Duration now = monotonic_now();
    if (now >= deadline) return kill_for(Overrun::kTime);
    if (now >= std::min(memory_due, cpu_due)) meter.take_census();
    // On a host with many processes, looking must not become the launcher's main work.
    const Duration least = (monotonic_now() - now) * 4;
    if (now >= memory_due) {
      memory_nap = check_memory(meter);
      memory_due = std::max(memory_nap, least) + monotonic_now();
    }
    if (now >= cpu_due) cpu_due = std::max(ration_cpu(meter), least) + monotonic_now();

    if (may_doze(meter)) {
      // All wake together, and so share a census.
      doze_.sleep(meter.activity(),
                  duties_.millicpus ? std::min(memory_nap, kCpuPeriod) : memory_nap,
                  std::min(deadline, next_multiple(now, kLongestDoze)));
      cpu_.checked_at = std::max(cpu_.checked_at, monotonic_now() - kCpuPeriod);
      if (duties_.memory) memory_due = now;
      if (duties_.millicpus) cpu_due = now;
    }
    const Duration nap =
        std::min({deadline, memory_due, cpu_due, now + Duration::seconds(86'400)}) -
        monotonic_now();
    std::unique_lock lock(mutex_);
    if (dismissed_.wait_for(lock, std::chrono::nanoseconds(nap.in_nanoseconds()),
                            [&] { return is_dismissed_; })) {
      return;
    }
  }
}

// One that has been stopped for its debt is still, but not idle.
bool Warden::may_doze(const Meter& meter) const {
  const bool has_saved_up =
      !duties_.millicpus || cpu_.credit == scaled(kCpuPeriod, *duties_.millicpus, 1000);
  return meter.stillness() >= kStillnessToDoze && has_saved_up && !memory_.over_since;
}

// A guest that made this slow, with many forks, could otherwise outrun it.
Meter::Memory Warden::measure_exactly(Meter& meter, const Meter::Memory& rough) {
  const bool stops = !duties_.has_memory_ceiling && memory_.exact_cost > Duration::milliseconds(50);
  if (stops) stop_for(kMeasuring, true);
  const Duration start = monotonic_now();
  Meter::Memory memory = meter.exact_memory(rough);
  memory_.exact_cost = monotonic_now() - start;
  if (stops) stop_for(kMeasuring, false);
  return memory;
}

Duration Warden::check_memory(Meter& meter) {
  const uint64_t limit = *duties_.memory;
  Meter::Memory memory = meter.rough_memory();
  Duration least = kShortestNap;
  if (memory.total > limit) {
    memory = measure_exactly(meter, memory);
    least = std::clamp(memory_.exact_cost, kShortestNap, Duration::milliseconds(50));
  }
  if (memory.total > limit) {
    reclaim(std::move(memory));
    return least;
  }
  memory_.over_since.reset();
  if (std::max(memory.total, memory_.told) - std::min(memory.total, memory_.told) > kMiB) {
    duties_.tell({memory_.told = memory.total});
  }
  const uint64_t time_to_fill = (limit - memory.total) / (kFillRate * duties_.cpu_count);
  return std::clamp(Duration::microseconds(static_cast<int64_t>(time_to_fill)), least, kLongestNap);
}

void Warden::reclaim(Meter::Memory memory) {
  constexpr size_t kMostVictims = 256;
  const uint64_t limit = *duties_.memory;
  const uint64_t slack = memory_ceiling(limit) - limit;
  const Duration now = monotonic_now();
  {
    const std::lock_guard lock(mutex_);
    // A sentry that is stopped cannot be blamed.
    if (!memory_.over_since || (reasons_ & kHeld) != 0) memory_.over_since = now;
  }
  if (now - *memory_.over_since > kTimeToRecover ||
      memory.total > 2 * memory_ceiling(limit) + kGiB) {
    return kill_for(Overrun::kMemory);
  }
  if (now - memory_.asked_at < kTimeToKill && memory.total < memory_.asked_with + slack / 2) return;
  const bool is_falling = now - memory_.asked_at < kTimeToKill * 10 &&
                          *memory_.over_since < memory_.asked_at &&
                          memory.total + kMiB < memory_.asked_with;
  memory_.asked_at = now;
  memory_.asked_with = memory.total;
  if (is_falling) return;

  control::MemoryUse request{memory_.told = memory.total, memory.total - limit};
  std::sort(memory.holders.begin(), memory.holders.end(),
            [](const Meter::Holder& a, const Meter::Holder& b) { return a.size > b.size; });
  memory.holders.resize(std::min(memory.holders.size(), kMostVictims));
  for (const Meter::Holder& holder : memory.holders)
    request.holders.push_back({holder.inner_pid, holder.size});
  duties_.tell(request);
}

Duration Warden::ration_cpu(Meter& meter) {
  const uint64_t share = *duties_.millicpus;
  const Duration now = monotonic_now();
  const Duration total = meter.cpu_time();
  const Duration earned = scaled(now - std::exchange(cpu_.checked_at, now), share, 1000);
  const Duration spent = total - std::exchange(cpu_.used, total);
  cpu_.credit = std::min(cpu_.credit + earned - spent, scaled(kCpuPeriod, share, 1000));

  // The sentry needs to run in order to free memory. The debt stays.
  const bool is_in_debt = cpu_.credit < Duration() && !memory_.over_since;
  stop_for(kInDebt, is_in_debt);
  if (is_in_debt) {
    return std::clamp(scaled(Duration() - cpu_.credit, 1000, share), kShortestNap, kCpuPeriod);
  }
  return spent.is_zero() && cpu_.credit > earned ? kCpuPeriod : kShortestNap * 4;
}

}  // namespace cordon::sandbox
