// Timers that send signals.
#include <sys/time.h>
#include <time.h>

#include "sentry/abi/process.h"
#include "sentry/kernel/process_timers.h"
#include "sentry/syscalls/row.h"

namespace cordon::sentry {
namespace {

using Setting = IntervalTimer::Setting;

// An armed timer never reads as zero.
Itimerval to_itimerval(Setting setting) {
  if (!setting.value.is_zero()) setting.value = std::max(setting.value, Duration::microseconds(1));
  return {Timeval::from(setting.interval), Timeval::from(setting.value)};
}

Result<void> sys_getitimer(Task& task, int32_t which, Out<Itimerval> out) {
  return out.write(task, to_itimerval(TRY(task.process().timers().interval_timer(which))->get()));
}

Result<void> sys_setitimer(Task& task, int32_t which, In<Itimerval> in, Out<Itimerval> out) {
  const Itimerval wanted = TRY(in.read_optional(task)).value_or(Itimerval{});
  const Duration interval = TRY(wanted.interval.to_duration());
  Setting setting{TRY(wanted.value.to_duration()), interval};
  if (setting.value.is_zero() && which == ITIMER_REAL) setting = {};
  SignalTimer& timer = *TRY(task.process().timers().interval_timer(which));
  const Setting old = timer.get();
  timer.set(setting, false);
  return out.write_optional(task, to_itimerval(old));
}

Result<int64_t> sys_alarm(Task& task, uint32_t seconds) {
  SignalTimer& timer = *TRY(task.process().timers().interval_timer(ITIMER_REAL));
  const Duration left = timer.get().value;
  timer.set({Duration::seconds(seconds)}, false);
  if (left.is_zero()) return 0;
  return std::max<int64_t>((left + Duration::milliseconds(500)).in_seconds(), 1);
}

Result<void> sys_timer_create(Task& task, int32_t clock_id, In<SignalEvent> in, Out<int32_t> out) {
  constexpr uint64_t kTimerCost = sizeof(SignalTimer) + 256;
  const auto requested = TRY(in.read_optional(task));
  Clock clock = TRY(Clock::find(task, clock_id));
  if (!Clock::takes_timers(clock_id)) return Errno{EOPNOTSUPP};
  ProcessTimers& timers = task.process().timers();
  const int32_t id = TRY(timers.next_id());
  const SignalEvent event =
      requested.value_or(SignalEvent{static_cast<uint64_t>(id), SIGALRM, SIGEV_SIGNAL});

  std::optional<std::weak_ptr<Task>> thread;
  if (event.notify == SIGEV_THREAD_ID) {
    const auto target = task.pids().find_task(event.thread);
    if (!target || &target->process() != &task.process()) return Errno{EINVAL};
    thread = target;
  } else if (event.notify != SIGEV_SIGNAL && event.notify != SIGEV_THREAD &&
             event.notify != SIGEV_NONE) {
    return Errno{EINVAL};
  }
  std::optional<SignalInfo> info;
  if (event.notify != SIGEV_NONE) {
    info = {.number = TRY(Signal::from(event.signal)).number(),
            .code = SI_TIMER,
            .pid = id,
            .value = event.value};
  }
  Charge charge = TRY(Charge::of(task.kernel().heap(), kTimerCost));
  TRY(out.write(task, id));
  timers.add(id, std::make_unique<SignalTimer>(task.process(), std::move(clock), info,
                                               std::move(thread), std::move(charge)));
  return {};
}

Result<void> sys_timer_settime(Task& task, int32_t id, Flags<TIMER_ABSTIME> flags,
                               In<Itimerspec> in, Out<Itimerspec> out) {
  if (in.is_null()) return Errno{EINVAL};
  const Setting setting = TRY(Setting::from(TRY(in.read(task))));
  SignalTimer& timer = *TRY(task.process().timers().find(id));
  const Setting old = timer.get();
  timer.set(setting.value.is_zero() ? Setting{} : setting, flags.has(TIMER_ABSTIME));
  return out.write_optional(task, old.to_spec());
}

Result<void> sys_timer_gettime(Task& task, int32_t id, Out<Itimerspec> out) {
  return out.write(task, TRY(task.process().timers().find(id))->get().to_spec());
}

Result<int32_t> sys_timer_getoverrun(Task& task, int32_t id) {
  return TRY(task.process().timers().find(id))->overruns();
}

Result<void> sys_timer_delete(Task& task, int32_t id) {
  TRY(task.process().timers().find(id));
  task.process().timers().remove(id);
  return {};
}

}  // namespace

std::span<const Syscall> timer_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_getitimer>(36, "getitimer", "which:interval_timer setting"),
      syscall<sys_alarm>(37, "alarm", "seconds"),
      syscall<sys_setitimer>(38, "setitimer", "which:interval_timer new old"),
      syscall<sys_timer_create>(222, "timer_create", "clock event id:out(timer)"),
      syscall<sys_timer_settime>(223, "timer_settime", "id:timer flags:timer_flags new old"),
      syscall<sys_timer_gettime>(224, "timer_gettime", "id:timer setting"),
      syscall<sys_timer_getoverrun>(225, "timer_getoverrun", "id:timer"),
      syscall<sys_timer_delete>(226, "timer_delete", "id:timer"),
  };
  return kRows;
}

}  // namespace cordon::sentry
