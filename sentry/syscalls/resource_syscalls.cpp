// Limits and usage.
#include "sentry/abi/process.h"
#include "sentry/kernel/process_timers.h"
#include "sentry/mm/memory.h"
#include "sentry/syscalls/row.h"

namespace cordon::sentry {
namespace {

bool may_set_limits(const Task& task, const Task& target) {
  const Credentials& ours = task.credentials();
  const Credentials& theirs = target.credentials();
  return &task == &target || ours.has_in(target.users(), CAP_SYS_RESOURCE) ||
         (theirs.uid.are_all(ours.uid.real) && theirs.gid.are_all(ours.gid.real));
}

Result<void> set_limit(Task& task, const Task& target, uint32_t resource, Limit wanted) {
  Process& process = target.process();
  Limit& limit = process.settings.limits[resource];
  if (wanted.soft > wanted.hard) return Errno{EINVAL};
  if ((resource == RLIMIT_NOFILE && wanted.hard > kMaxOpenFiles) ||
      (wanted.hard > limit.hard && !task.credentials().has(CAP_SYS_RESOURCE))) {
    return Errno{EPERM};
  }
  limit = wanted;
  if (resource == RLIMIT_CPU && !process.is_zombie()) process.timers().enforce_cpu_limit();
  if (const auto memory = target.resources.memory; memory && resource == RLIMIT_STACK) {
    memory->grow_stack(task, wanted.soft);
  }
  return {};
}

Result<void> sys_prlimit64(Task& task, Pid pid, uint32_t resource, In<Limit> in, Out<Limit> out) {
  const auto wanted = TRY(in.read_optional(task));
  const auto target = TRY(find_task_or_self(task, pid));
  if (!may_set_limits(task, *target)) return Errno{EPERM};
  if (resource >= RLIM_NLIMITS) return Errno{EINVAL};
  const Limit old = target->process().settings.limits[resource];
  if (wanted) TRY(set_limit(task, *target, resource, *wanted));
  return out.write_optional(task, old);
}

Result<void> sys_getrlimit(Task& task, uint32_t resource, Out<Limit> out) {
  if (resource >= RLIM_NLIMITS) return Errno{EINVAL};
  return out.write(task, task.process().settings.limits[resource]);
}

Result<void> sys_setrlimit(Task& task, uint32_t resource, In<Limit> in) {
  const Limit wanted = TRY(in.read(task));
  if (resource >= RLIM_NLIMITS) return Errno{EINVAL};
  return set_limit(task, task, resource, wanted);
}

Result<void> sys_getrusage(Task& task, int32_t who, Out<ResourceUsage> out) {
  if (who == RUSAGE_CHILDREN)
    return out.write(task, ResourceUsage::of(task.process().children_cpu_time()));
  if (who != RUSAGE_SELF && who != RUSAGE_THREAD) return Errno{EINVAL};
  auto usage = ResourceUsage::of(who == RUSAGE_SELF ? task.process().cpu_time() : task.cpu_time());
  usage.peak_resident_kib = task.memory().resident_size(task) / kKiB;
  return out.write(task, usage);
}

Result<int64_t> sys_times(Task& task, Out<ProcessTimes> out) {
  const platform::CpuTime own = task.process().cpu_time();
  const platform::CpuTime& children = task.process().children_cpu_time();
  TRY(out.write_optional(task, {own.user / kClockTick, own.system / kClockTick,
                                children.user / kClockTick, children.system / kClockTick}));
  return task.kernel().uptime() / kClockTick;
}

}  // namespace

std::span<const Syscall> resource_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_getrlimit>(97, "getrlimit", "resource limit"),
      syscall<sys_getrusage>(98, "getrusage", "who:usage_subject usage")
          .partial("CPU times, and the caller's own peak resident size."),
      syscall<sys_times>(100, "times", "times"),
      syscall<sys_setrlimit>(160, "setrlimit", "resource limit"),
      syscall<sys_prlimit64>(302, "prlimit64", "pid resource new old"),
  };
  return kRows;
}

}  // namespace cordon::sentry
