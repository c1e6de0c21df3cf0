#include "tools/cordon/sandbox/doze.h"

#include <algorithm>
#include <bit>

namespace cordon::sandbox {
namespace {

// So that the looks at a sandbox with many processes hold up no other's.
constexpr Duration kPeriodPerProcess = Duration::microseconds(10);

// A power of two, so that different periods fall due together.
Duration rounded_down(Duration period) {
  return Duration::nanoseconds(
      static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(period.in_nanoseconds()))));
}

}  // namespace

struct Doze::Sleeper {
  const Meter::Activity* activity;
  Duration period;
  Duration due;
  std::condition_variable* woken;
  bool is_stirred = false;
};

struct Doze::Room {
  std::mutex mutex;
  std::list<Sleeper> sleepers;
};

Doze::Room& Doze::room() {
  static Room room;
  return room;
}

// Returns when the next is due.
Duration Doze::look(std::list<Sleeper>& sleepers) {
  const Duration now = monotonic_now();
  Duration next = Duration::forever();
  for (Sleeper& sleeper : sleepers) {
    if (now >= sleeper.due) {
      sleeper.due = next_multiple(now, sleeper.period);
      sleeper.is_stirred |= !sleeper.activity->is_current();
      if (sleeper.is_stirred) sleeper.woken->notify_one();
    }
    next = std::min(next, sleeper.due);
  }
  return next;
}

void Doze::sleep(const Meter::Activity& activity, Duration period, Duration deadline) {
  period = rounded_down(
      std::max(period, kPeriodPerProcess * static_cast<int64_t>(activity.pids.size())));
  auto& [mutex, sleepers] = room();
  std::unique_lock lock(mutex);
  const auto self = sleepers.insert(
      sleepers.end(), {&activity, period, next_multiple(monotonic_now(), period), &woken_});
  if (self->period < sleepers.front().period) sleepers.front().woken->notify_one();
  for (;;) {
    const Duration next = self == sleepers.begin() ? std::min(look(sleepers), deadline) : deadline;
    const Duration now = monotonic_now();
    if (self->is_stirred || has_ended_ || now >= deadline) break;
    woken_.wait_for(lock, std::chrono::nanoseconds((next - now).in_nanoseconds()));
  }
  const bool was_first = self == sleepers.begin();
  sleepers.erase(self);
  if (was_first && !sleepers.empty()) sleepers.front().woken->notify_one();
}

void Doze::end() {
  const std::lock_guard lock(room().mutex);
  has_ended_ = true;
  woken_.notify_one();
}

}  // namespace cordon::sandbox
