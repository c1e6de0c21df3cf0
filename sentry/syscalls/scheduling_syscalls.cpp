// Priorities, policies and affinity. The host schedules the guest's threads, so these are checked,
// kept and inherited as on Linux, but are only hints. Real-time policies are promises, and are
// refused.
#include <sched.h>

#include <algorithm>

#include "sentry/abi/process.h"
#include "sentry/abi/time.h"
#include "sentry/syscalls/row.h"

namespace cordon::sentry {
namespace {

constexpr int32_t kMinNice = -20;
constexpr int32_t kMaxNice = 19;
constexpr int32_t kMaxRealtimePriority = 99;
constexpr const char* kOnlyAHint = "Kept and inherited, but the host does the scheduling.";

Result<std::shared_ptr<Task>> find_target(Task& task, Pid tid) {
  if (tid.value < 0) return Errno{EINVAL};
  return find_task_or_self(task, tid);
}

Result<void> check_owner(const Task& task, const Task& target) {
  const Uid ours = task.credentials().uid.effective;
  const Credentials::Ids& theirs = target.credentials().uid;
  if (ours == theirs.real || ours == theirs.effective ||
      task.credentials().has_in(target.users(), CAP_SYS_NICE))
    return {};
  return Errno{EPERM};
}

Result<std::vector<Task*>> select_tasks(Task& task, int32_t kind, uint32_t id) {
  const Pid pid{static_cast<int32_t>(id)};
  if (kind == PRIO_PROCESS) return std::vector{TRY(find_task_or_self(task, pid)).get()};
  if (kind != PRIO_PGRP && kind != PRIO_USER) return Errno{EINVAL};
  const auto group = id == 0 ? task.process().group() : task.pids().find_group(pid);
  const Uid user =
      id == 0 ? task.credentials().uid.real : task.users().uids.accept(id).value_or(kNoId);
  std::vector<Task*> selected;
  for (const auto& process : task.pids().processes()) {
    for (Task* each : process->tasks()) {
      if (kind == PRIO_PGRP ? process->group() == group : each->credentials().uid.real == user) {
        selected.push_back(each);
      }
    }
  }
  if (selected.empty()) return Errno{ESRCH};
  return selected;
}

// The call and RLIMIT_NICE count from 1, the lowest priority, to 40.
uint64_t as_priority(int32_t nice) { return static_cast<uint64_t>(kMaxNice + 1 - nice); }

Result<uint64_t> sys_getpriority(Task& task, int32_t kind, uint32_t id) {
  int32_t lowest = kMaxNice;
  for (const Task* each : TRY(select_tasks(task, kind, id)))
    lowest = std::min(lowest, each->settings.nice);
  return as_priority(lowest);
}

Result<void> set_nice(const Task& task, Task& target, int32_t nice) {
  TRY(check_owner(task, target));
  if (nice < target.settings.nice && as_priority(nice) > target.process().limit(RLIMIT_NICE).soft &&
      !task.credentials().has(CAP_SYS_NICE)) {
    return Errno{EACCES};
  }
  target.settings.nice = nice;
  return {};
}

Result<void> sys_setpriority(Task& task, int32_t kind, uint32_t id, int32_t nice) {
  Result<void> result;
  for (Task* each : TRY(select_tasks(task, kind, id))) {
    if (const auto one = set_nice(task, *each, std::clamp(nice, kMinNice, kMaxNice)); !one.ok())
      result = one;
  }
  return result;
}

Result<void> sys_sched_yield(Task& task) {
  unlocked(task, [&] { task.kernel().host().yield(); });
  return {};
}

Result<int32_t> sys_sched_get_priority_max(Task& /*task*/, int32_t policy) {
  if (policy == SCHED_FIFO || policy == SCHED_RR) return kMaxRealtimePriority;
  if (policy == SCHED_OTHER || policy == SCHED_BATCH || policy == SCHED_IDLE ||
      policy == SCHED_DEADLINE)
    return 0;
  return Errno{EINVAL};
}

Result<int32_t> sys_sched_get_priority_min(Task& task, int32_t policy) {
  return std::min(TRY(sys_sched_get_priority_max(task, policy)), 1);
}

Result<void> check_policy(Task& task, const Task& target, int32_t policy, int32_t priority) {
  const int32_t highest = TRY(sys_sched_get_priority_max(task, policy));
  if (policy == SCHED_DEADLINE || priority < std::min(highest, 1) || priority > highest)
    return Errno{EINVAL};
  if (priority != 0) return Errno{EPERM};
  return check_owner(task, target);
}

// As sched_getscheduler gives it.
int32_t policy_of(const Task& task) {
  return task.settings.policy | (task.settings.resets_policy_on_fork ? SCHED_RESET_ON_FORK : 0);
}

Result<void> set_policy(Task& task, Pid tid, std::optional<int32_t> wanted, In<int32_t> in) {
  if (in.is_null() || tid.value < 0) return Errno{EINVAL};
  const int32_t priority = TRY(in.read(task));
  const auto target = TRY(find_target(task, tid));
  const int32_t policy = wanted.value_or(policy_of(*target));
  TRY(check_policy(task, *target, policy & ~SCHED_RESET_ON_FORK, priority));
  target->settings.policy = policy & ~SCHED_RESET_ON_FORK;
  target->settings.resets_policy_on_fork = (policy & SCHED_RESET_ON_FORK) != 0;
  return {};
}

Result<void> sys_sched_setattr(Task& task, Pid tid, In<SchedulingAttributes> in, Flags<0> flags) {
  using Attributes = SchedulingAttributes;
  if (in.is_null() || tid.value < 0 || flags.bits != 0) return Errno{EINVAL};
  const uint32_t size = TRY(In<uint32_t>{in.address}.read(task));
  auto read =
      InBytes{in.address, size != 0 ? size : Attributes::kFirstSize}.read_extensible<Attributes>(
          task, Attributes::kFirstSize);
  if (read.failed_with(EINVAL) || read.failed_with(E2BIG)) {
    TRY(Out<uint32_t>{in.address}.write(task, sizeof(Attributes)));
    return Errno{E2BIG};
  }
  const Attributes wanted = TRY(read);
  const auto target = TRY(find_target(task, tid));
  if ((wanted.flags &
       ~(Attributes::kResetOnFork | Attributes::kKeepPolicy | Attributes::kKeepParameters)) != 0)
    return Errno{EINVAL};
  const int32_t policy =
      (wanted.flags & Attributes::kKeepPolicy) != 0 ? target->settings.policy : wanted.policy;
  if (policy == SCHED_DEADLINE) return Errno{EPERM};
  TRY(check_policy(task, *target, policy, wanted.priority));
  if ((wanted.flags & Attributes::kKeepParameters) == 0 &&
      !set_nice(task, *target, std::clamp(wanted.nice, kMinNice, kMaxNice)).ok()) {
    return Errno{EPERM};
  }
  target->settings.policy = policy;
  target->settings.resets_policy_on_fork = (wanted.flags & Attributes::kResetOnFork) != 0;
  return {};
}

Result<void> sys_sched_getattr(Task& task, Pid tid, Address out, uint32_t size, Flags<0> flags) {
  if (out.is_null() || size < SchedulingAttributes::kFirstSize || size > kPageSize ||
      flags.bits != 0)
    return Errno{EINVAL};
  const Task::Settings& settings = TRY(find_target(task, tid))->settings;
  const SchedulingAttributes attributes{
      .size = std::min<uint32_t>(size, sizeof attributes),
      .policy = settings.policy,
      .flags = settings.resets_policy_on_fork ? SchedulingAttributes::kResetOnFork : 0,
      .nice = settings.nice};
  return task.copy_out(out, bytes_of(attributes).first(attributes.size));
}

// The kinds of subject are those of setpriority, counted from 1. A priority has a class in its top
// bits.
constexpr int kIoClassShift = 13;
enum IoClass : int32_t { kNoClass, kRealtime, kBestEffort, kIdle };

Result<void> sys_ioprio_set(Task& task, int32_t kind, uint32_t id, int32_t priority) {
  const int32_t io_class = priority >> kIoClassShift & 7;
  if (io_class > kIdle || (io_class == kNoClass && (priority & 7) != 0) || kind < 1)
    return Errno{EINVAL};
  if (io_class == kRealtime && !task.credentials().has(CAP_SYS_NICE) &&
      !task.credentials().has(CAP_SYS_ADMIN))
    return Errno{EPERM};
  for (Task* each : TRY(select_tasks(task, kind - 1, id))) {
    TRY(check_owner(task, *each));
    each->settings.io_priority = static_cast<uint16_t>(priority);
  }
  return {};
}

Result<uint16_t> sys_ioprio_get(Task& task, int32_t kind, uint32_t id) {
  if (kind < 1) return Errno{EINVAL};
  uint16_t best = UINT16_MAX;
  for (const Task* each : TRY(select_tasks(task, kind - 1, id)))
    best = std::min(best, each->settings.io_priority);
  return best;
}

Result<void> sys_sched_setscheduler(Task& task, Pid tid, int32_t policy, In<int32_t> priority) {
  if (policy < 0) return Errno{EINVAL};
  return set_policy(task, tid, policy, priority);
}

Result<void> sys_sched_setparam(Task& task, Pid tid, In<int32_t> priority) {
  return set_policy(task, tid, std::nullopt, priority);
}

Result<int32_t> sys_sched_getscheduler(Task& task, Pid tid) {
  return policy_of(*TRY(find_target(task, tid)));
}

Result<void> sys_sched_getparam(Task& task, Pid tid, Out<int32_t> priority) {
  if (priority.is_null()) return Errno{EINVAL};
  TRY(find_target(task, tid));
  return priority.write(task, 0);
}

// Linux reports its fair scheduler's slice, which is of this order.
Result<void> sys_sched_rr_get_interval(Task& task, Pid tid, Out<Timespec> out) {
  TRY(find_target(task, tid));
  return out.write(task, Timespec::from(Duration::milliseconds(4)));
}

size_t mask_size(const Task& task) { return align_up(task.kernel().options().cpu_count, 64) / 8; }

bool may_use(const Task& task, size_t cpu) {
  return task.settings.excluded_cpus.empty() || !task.settings.excluded_cpus[cpu];
}

Result<size_t> sys_sched_getaffinity(Task& task, Pid tid, uint32_t size, Out<uint8_t> out) {
  if (size < mask_size(task) || size % sizeof(uint64_t) != 0) return Errno{EINVAL};
  const auto target = TRY(find_task_or_self(task, tid));
  std::vector<uint8_t> mask(mask_size(task));
  for (size_t cpu = 0; cpu < task.kernel().options().cpu_count; ++cpu) {
    if (may_use(*target, cpu)) mask[cpu / 8] |= static_cast<uint8_t>(1 << cpu % 8);
  }
  TRY(out.write_array(task, mask));
  return mask.size();
}

Result<void> sys_sched_setaffinity(Task& task, Pid tid, uint32_t size, In<uint8_t> in) {
  auto mask = TRY(in.read_array(task, std::min<size_t>(size, mask_size(task))));
  mask.resize(mask_size(task));
  const auto target = TRY(find_task_or_self(task, tid));
  TRY(check_owner(task, *target));
  std::vector<bool> excluded(task.kernel().options().cpu_count);
  for (size_t cpu = 0; cpu < excluded.size(); ++cpu)
    excluded[cpu] = (mask[cpu / 8] >> cpu % 8 & 1) == 0;
  if (std::find(excluded.begin(), excluded.end(), false) == excluded.end()) return Errno{EINVAL};
  target->settings.excluded_cpus = std::move(excluded);
  return {};
}

// Spreads threads over the CPUs that they may use, for the sake of per-CPU caches.
Result<void> sys_getcpu(Task& task, Out<uint32_t> cpu_out, Out<uint32_t> node) {
  const uint32_t count = task.kernel().options().cpu_count;
  uint32_t cpu = static_cast<uint32_t>(task.tid().value) % count;
  while (!may_use(task, cpu)) cpu = (cpu + 1) % count;
  TRY(cpu_out.write_optional(task, cpu));
  return node.write_optional(task, 0);
}

}  // namespace

std::span<const Syscall> scheduling_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_sched_yield>(24, "sched_yield", ""),
      syscall<sys_getpriority>(140, "getpriority", "kind:priority_subject id:pid"),
      syscall<sys_setpriority>(141, "setpriority", "kind:priority_subject id:pid nice")
          .partial(kOnlyAHint),
      syscall<sys_sched_setparam>(142, "sched_setparam", "tid parameters"),
      syscall<sys_sched_getparam>(143, "sched_getparam", "tid parameters"),
      syscall<sys_sched_setscheduler>(144, "sched_setscheduler", "tid policy parameters")
          .partial(
              "Real-time policies give EPERM. Others are kept, but the host does the scheduling."),
      syscall<sys_sched_getscheduler>(145, "sched_getscheduler", "tid"),
      syscall<sys_sched_get_priority_max>(146, "sched_get_priority_max", "policy"),
      syscall<sys_sched_get_priority_min>(147, "sched_get_priority_min", "policy"),
      syscall<sys_sched_rr_get_interval>(148, "sched_rr_get_interval", "tid interval")
          .partial("A nominal figure, since the host does the scheduling."),
      syscall<sys_sched_setaffinity>(203, "sched_setaffinity", "tid size:u32=size(mask) mask")
          .partial(kOnlyAHint),
      syscall<sys_sched_getaffinity>(204, "sched_getaffinity", "tid size:u32=size(mask) mask"),
      syscall<sys_getcpu>(309, "getcpu", "cpu node")
          .partial("A CPU of the task's affinity, not the host's."),
      syscall<sys_ioprio_set>(251, "ioprio_set", "kind:io_subject id:pid priority:x32")
          .partial(kOnlyAHint),
      syscall<sys_ioprio_get>(252, "ioprio_get", "kind:io_subject id:pid"),
      syscall<sys_sched_setattr>(314, "sched_setattr",
                                 "tid attributes:in(SchedulingAttributes) flags")
          .partial("As sched_setscheduler."),
      syscall<sys_sched_getattr>(
          315, "sched_getattr",
          "tid attributes:out(SchedulingAttributes) size:u32=size(attributes) flags"),
  };
  return kRows;
}

}  // namespace cordon::sentry
