// The clock page. The host and the vDSO both run this code, so they agree to the nanosecond.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "platform/platform.h"

namespace cordon::kvm {

using Clock = platform::Host::Clock;

// The time-stamp counter, no earlier than the loads before it. Otherwise a thread could see another
// thread's reading, and then make an earlier one.
inline uint64_t read_counter() {
  uint32_t low = 0;
  uint32_t high = 0;
  asm volatile("lfence; rdtsc" : "=a"(low), "=d"(high) : : "memory");
  return uint64_t{high} << 32 | low;
}

// A clock as a function of the counter.
struct ClockLine {
  static constexpr int kFractionBits = 32;

  int64_t base = 0;    // Nanoseconds.
  uint64_t slope = 0;  // Nanoseconds a tick, in fixed point.

  [[nodiscard]] Duration after(uint64_t ticks) const {
    const auto elapsed = static_cast<int64_t>(__uint128_t{ticks} * slope >> kFractionBits);
    return Duration::nanoseconds(base) + Duration::nanoseconds(elapsed);
  }
};

// What the clocks will read while the counter is in [start, start + span). All zeros is no
// forecast.
struct Forecast {
  uint64_t start = 0;
  uint64_t span = 0;
  std::array<ClockLine, 4> lines{};  // By Clock.

  [[nodiscard]] const ClockLine& line(Clock clock) const {
    return lines[static_cast<size_t>(clock)];
  }
};

// A forecast under a sequence lock.
class ClockPage {
 public:
  // Nothing if the counter is outside the forecast, or if that is being replaced. A reader never
  // spins, since the writer may have been preempted.
  template <class Counter>
  [[nodiscard]] std::optional<Duration> read(Clock clock, const Counter& counter) const {
    const uint64_t sequence = get(sequence_);
    const uint64_t ticks = counter() - get(forecast_.start);
    const bool covered = ticks < get(forecast_.span);
    const ClockLine line{get(forecast_.line(clock).base), get(forecast_.line(clock).slope)};
    if (!covered || sequence % 2 != 0 || get(sequence_) != sequence) return std::nullopt;
    return line.after(ticks);
  }

  // One writer at a time, who counts its writes from 1. Nothing is read back from the page.
  void write(const Forecast& forecast, uint64_t count) {
    set(sequence_, 2 * count - 1);
    set(forecast_.start, forecast.start);
    set(forecast_.span, forecast.span);
    for (size_t i = 0; i < forecast.lines.size(); ++i) {
      set(forecast_.lines[i].base, forecast.lines[i].base);
      set(forecast_.lines[i].slope, forecast.lines[i].slope);
    }
    set(sequence_, 2 * count);
  }

 private:
  template <class T>
  static T get(const T& field) {
    return __atomic_load_n(&field, __ATOMIC_ACQUIRE);
  }
  template <class T>
  static void set(T& field, T value) {
    __atomic_store_n(&field, value, __ATOMIC_RELEASE);
  }

  uint64_t sequence_ = 0;
  Forecast forecast_;
};

}  // namespace cordon::kvm
