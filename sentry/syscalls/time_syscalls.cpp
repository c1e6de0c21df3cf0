// Reading clocks, and sleeping.
#include <sys/timex.h>
#include <time.h>

#include "sentry/abi/process.h"
#include "sentry/kernel/clock.h"
#include "sentry/syscalls/row.h"

namespace cordon::sentry {
namespace {

constexpr const char* kHostOwnsTime = "The clocks are the host's, so setting one gives EPERM.";

Result<void> sys_clock_gettime(Task& task, int32_t id, Out<Timespec> out) {
  return out.write(task, Timespec::from(TRY(Clock::find(task, id)).now()));
}

// The coarse clocks are as fine as the others.
Result<void> sys_clock_getres(Task& task, int32_t id, Out<Timespec> out) {
  TRY(Clock::find(task, id));
  return out.write_optional(task, {0, 1});
}

Result<void> sys_gettimeofday(Task& task, Out<Timeval> time, Out<std::array<int32_t, 2>> zone) {
  TRY(time.write_optional(task, Timeval::from(task.kernel().realtime())));
  return zone.write_optional(task, {});
}

Result<int64_t> sys_time(Task& task, Out<int64_t> out) {
  const int64_t seconds = task.kernel().realtime().in_seconds();
  TRY(out.write_optional(task, seconds));
  return seconds;
}

Result<void> sys_clock_settime(Task& task, int32_t id, In<Timespec> in) {
  if (id != CLOCK_REALTIME) return Errno{EINVAL};
  TRY(TRY(in.read(task)).to_duration());
  return Errno{EPERM};
}

Result<void> sys_settimeofday(Task& task, In<Timeval> in) {
  if (const auto time = TRY(in.read_optional(task))) TRY(time->to_duration());
  return Errno{EPERM};
}

// How well the host keeps time is not known, so the clock shows as one that nothing disciplines.
Result<int32_t> sys_clock_adjtime(Task& task, int32_t id, InOut<ClockDiscipline> setting) {
  const uint32_t modes = TRY(setting.in().read(task)).modes;
  TRY(Clock::find(task, id));
  if (id != CLOCK_REALTIME) return Errno{EOPNOTSUPP};
  if (modes != 0 && modes != ADJ_OFFSET_SS_READ) return Errno{EPERM};
  TRY(setting.out().write(task, {.modes = modes,
                                 .status = STA_UNSYNC,
                                 .precision = 1,
                                 .time = Timeval::from(task.kernel().realtime()),
                                 .tick = kClockTick / Duration::microseconds(1)}));
  return TIME_ERROR;
}

Result<int32_t> sys_adjtimex(Task& task, InOut<ClockDiscipline> setting) {
  return sys_clock_adjtime(task, CLOCK_REALTIME, setting);
}

struct Sleep {
  Clock clock;
  Duration end;
  bool absolute;
  Out<Timespec> left;

  Result<uint64_t> operator()(Task& task) const {
    // A CPU clock may not have got there by the earliest moment that it could have.
    while (clock.now() < end) {
      if (wait_until(
              task, [] { return false; }, clock.deadline_for(end))
              .failed_with(ETIMEDOUT))
        continue;
      if (absolute) return kInterruptedOnce;
      TRY(left.write_optional(task, Timespec::from(std::max(end - clock.now(), Duration()))));
      return task.resume_later(*this);
    }
    return 0U;
  }
};

Result<uint64_t> sys_clock_nanosleep(Task& task, int32_t id, Flags<TIMER_ABSTIME> flags,
                                     In<Timespec> in, Out<Timespec> left) {
  Clock clock = TRY(Clock::find(task, id));
  if (id == CLOCK_THREAD_CPUTIME_ID || !Clock::takes_timers(id)) return Errno{EOPNOTSUPP};
  const Duration time = TRY(TRY(in.read(task)).to_duration());
  if (flags.has(TIMER_ABSTIME)) return Sleep{std::move(clock), time, true, {}}(task);
  // Setting the date does not change a relative sleep.
  if (id == CLOCK_REALTIME) clock = Clock::monotonic(task.kernel());
  return Sleep{clock, clock.now() + time, false, left}(task);
}

Result<uint64_t> sys_nanosleep(Task& task, In<Timespec> in, Out<Timespec> left) {
  return sys_clock_nanosleep(task, CLOCK_MONOTONIC, {0}, in, left);
}

}  // namespace

std::span<const Syscall> time_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_nanosleep>(35, "nanosleep", "time left"),
      syscall<sys_gettimeofday>(96, "gettimeofday", "time zone"),
      syscall<sys_settimeofday>(164, "settimeofday", "time").partial(kHostOwnsTime),
      syscall<sys_time>(201, "time", "seconds"),
      syscall<sys_clock_settime>(227, "clock_settime", "clock time").partial(kHostOwnsTime),
      syscall<sys_clock_gettime>(228, "clock_gettime", "clock time"),
      syscall<sys_clock_getres>(229, "clock_getres", "clock resolution"),
      syscall<sys_clock_nanosleep>(230, "clock_nanosleep", "clock flags:timer_flags time left"),
      syscall<sys_adjtimex>(159, "adjtimex", "setting").partial(kHostOwnsTime),
      syscall<sys_clock_adjtime>(305, "clock_adjtime", "clock setting").partial(kHostOwnsTime),
  };
  return kRows;
}

}  // namespace cordon::sentry
