#pragma once

#include <functional>
#include <memory>

#include "sentry/abi/time.h"
#include "sentry/kernel/blocking.h"
#include "sentry/kernel/event_loop.h"

namespace cordon::sentry {

class Process;

// What a clockid_t names: one of the machine's clocks, or the CPU time of a task or a process.
class Clock {
 public:
  // EINVAL unless `task` has such a clock.
  static Result<Clock> find(Task& task, int32_t id);
  static Clock monotonic(Kernel& kernel);
  static Clock realtime(Kernel& kernel);
  static Clock process_cpu(Process& process, bool user_only);

  // The CPU clock of something that has gone stands still at zero.
  [[nodiscard]] Duration now() const;
  // Linux has no sleeps or timers on its raw and coarse clocks.
  static bool takes_timers(int32_t id);
  [[nodiscard]] bool counts_cpu_time() const { return cpu_; }
  // The earliest moment at which this clock could read `time`.
  [[nodiscard]] Deadline deadline_for(Duration time) const;
  [[nodiscard]] Kernel& kernel() const { return *kernel_; }

 private:
  Clock(Kernel& kernel, bool cpu, std::function<Duration()> read)
      : kernel_(&kernel), cpu_(cpu), read_(std::move(read)) {}

  Kernel* kernel_;
  bool cpu_;
  std::function<Duration()> read_;
};

// A timer that expires once or at intervals, as behind setitimer, timer_create and timerfd.
//
// It calls back at an expiry and then stays quiet until `take_expirations`, so a short interval
// that nobody attends to costs nothing.
class IntervalTimer {
 public:
  struct Setting {
    Duration value;  // Zero: disarmed.
    Duration interval;

    static Result<Setting> from(const Itimerspec& spec) {
      const Duration interval = TRY(spec.interval.to_duration());
      return Setting{TRY(spec.value.to_duration()), interval};
    }
    [[nodiscard]] Itimerspec to_spec() const {
      return {Timespec::from(interval), Timespec::from(value)};
    }
  };

  IntervalTimer(Clock clock, std::function<void()> on_expiry);

  // Forgets expirations that were not taken.
  void set(Setting setting, bool absolute);
  // The value is the time left.
  [[nodiscard]] Setting get() const;
  // Whether `take_expirations` would give any.
  [[nodiscard]] bool expired() const;
  // The next callback comes no sooner than `rest` from now.
  uint64_t take_expirations(Duration rest = {});
  [[nodiscard]] const Clock& clock() const { return clock_; }

 private:
  void ring();

  Clock clock_;
  std::function<void()> on_expiry_;
  std::optional<Duration> expiry_;  // The first that has not been taken.
  Duration interval_;
  Alarm alarm_;
};

}  // namespace cordon::sentry
