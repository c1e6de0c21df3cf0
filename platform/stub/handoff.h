// Passing control between a guest thread and its sentry thread. Both sides run this code.
//
// Waiting decides the speed. Sleeping costs 10-20 us a call. Spinning costs almost nothing with a
// spare core, and more than sleeping without one. So a waiter spins briefly if its peer is on
// another CPU, then yields for a while, then sleeps. Beside busy processes a yield can lose a whole
// time slice, so the sentry keeps count of lateness, and turns yielding off for a time.
#pragma once

#include <sys/syscall.h>

#include <linux/futex.h>

#include "platform/stub/pages.h"

namespace cordon::stub {

enum Side : uint32_t { kSentry = 0, kGuest = 1 };
inline constexpr uint32_t kSleeper = 2;

inline constexpr auto kMicrosecond = static_cast<uint64_t>(MICROSECOND_TICKS);
inline constexpr uint64_t kSpinTime = 5 * kMicrosecond;
inline constexpr auto kYieldTime = static_cast<uint64_t>(YIELD_TICKS);
// A yield that takes longer has let another thread run.
inline constexpr auto kLoneYield = static_cast<uint64_t>(LONE_YIELD_TICKS);
inline constexpr int kMaxTurns = 3;

inline int64_t raw_syscall(int64_t number, uint64_t a = 0, uint64_t b = 0, uint64_t c = 0) {
  asm volatile("xor %%r10d, %%r10d; syscall"
               : "+a"(number)
               : "D"(a), "S"(b), "d"(c)
               : "rcx", "r10", "r11", "memory");
  return number;
}

inline void futex(const uint32_t& word, int operation, uint32_t value) {
  raw_syscall(SYS_futex, reinterpret_cast<uint64_t>(&word), static_cast<uint64_t>(operation),
              value);
}

template <class T>
T read_once(const T& shared) {
  return __atomic_load_n(&shared, __ATOMIC_ACQUIRE);
}

template <class T>
void write_once(T& shared, T value) {
  __atomic_store_n(&shared, value, __ATOMIC_RELEASE);
}

// The time, and the CPU that it was read on.
struct Moment {
  uint64_t ticks;
  uint32_t cpu;

  static Moment now() {
    Moment moment{};
    moment.ticks = __builtin_ia32_rdtscp(&moment.cpu);
    return moment;
  }
};

inline Side peer_of(Side side) { return side == kSentry ? kGuest : kSentry; }

inline bool holds(const Baton& baton, Side side) {
  return (read_once(baton.holder) & ~kSleeper) == side;
}

// Returns the CPU that it was passed on.
inline uint32_t pass(Baton& baton, Side from) {
  const Moment now = Moment::now();
  write_once(baton.cpus[from], now.cpu);
  write_once(baton.passed_at, now.ticks);
  if ((__atomic_exchange_n(&baton.holder, peer_of(from), __ATOMIC_SEQ_CST) & kSleeper) != 0) {
    futex(baton.holder, FUTEX_WAKE, 1);
  }
  return now.cpu;
}

// Yields until `has_come`, and says whether that was so before sleeping became the better way.
// Alone on its CPU a yield costs nobody anything. In company, each that brings nothing is two
// switches.
template <class Condition>
bool yield_until(Condition has_come, uint64_t& now) {
  const uint64_t start = now;
  for (int turns = 0; !has_come();) {
    if (turns == kMaxTurns || now - start > kYieldTime) return false;
    const uint64_t before = now;
    raw_syscall(SYS_sched_yield);
    now = __builtin_ia32_rdtsc();
    if (now - before > kLoneYield) ++turns;
  }
  return true;
}

// Waits for the baton for as long as that is better than sleeping. Returns whether it came, and
// says in `lateness` how long it had been there by the end of a yield.
inline bool wait_awake(Baton& baton, Side side, bool may_yield, uint64_t& lateness) {
  const Moment start = Moment::now();
  uint64_t now = start.ticks;
  lateness = 0;
  if (read_once(baton.cpus[peer_of(side)]) != start.cpu) {
    for (; now - start.ticks < kSpinTime; now = __builtin_ia32_rdtsc()) {
      if (holds(baton, side)) return true;
      __builtin_ia32_pause();
    }
  }
  const auto has_come = [&] { return holds(baton, side); };
  if (!(may_yield ? yield_until(has_come, now) : has_come())) return false;
  const uint64_t passed_at = read_once(baton.passed_at);
  if (now > passed_at) lateness = now - passed_at;
  return true;
}

// Sleeps once, unless the baton has come. Returns whether it has.
inline bool wait_asleep(Baton& baton, Side side) {
  uint32_t awake = peer_of(side);
  const uint32_t asleep = awake | kSleeper;
  __atomic_compare_exchange_n(&baton.holder, &awake, asleep, false, __ATOMIC_SEQ_CST,
                              __ATOMIC_SEQ_CST);
  if (holds(baton, side)) return true;
  futex(baton.holder, FUTEX_WAIT, asleep);
  return holds(baton, side);
}

}  // namespace cordon::stub
