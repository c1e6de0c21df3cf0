#pragma once

#include "platform/base/duration.h"
#include "platform/base/result.h"

namespace cordon::sentry {

struct Timespec {
  int64_t seconds = 0;
  int64_t nanoseconds = 0;

  // `time` is not negative.
  static Timespec from(Duration time) { return {time.in_seconds(), time.subsecond_nanoseconds()}; }
  // EINVAL if negative or not normalized.
  [[nodiscard]] Result<Duration> to_duration() const {
    if (seconds < 0 || nanoseconds < 0 || nanoseconds >= 1'000'000'000) return Errno{EINVAL};
    return Duration::seconds(seconds) + Duration::nanoseconds(nanoseconds);
  }
  auto operator<=>(const Timespec&) const = default;
};

struct Timeval {
  int64_t seconds = 0;
  int64_t microseconds = 0;

  static Timeval from(Duration time) {
    return {time.in_seconds(), time.subsecond_nanoseconds() / 1000};
  }
  [[nodiscard]] Result<Duration> to_duration() const {
    if (microseconds < 0 || microseconds >= 1'000'000) return Errno{EINVAL};
    return Timespec{seconds, microseconds * 1000}.to_duration();
  }
};

struct Itimerspec {
  Timespec interval;
  Timespec value;
};

struct Itimerval {
  Timeval interval;
  Timeval value;
};

// The unit of clock_t.
inline constexpr Duration kClockTick = Duration::milliseconds(10);

}  // namespace cordon::sentry
