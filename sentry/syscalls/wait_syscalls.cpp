// Waiting for children.
#include <sys/wait.h>

#include "sentry/abi/process.h"
#include "sentry/syscalls/row.h"

namespace cordon::sentry {
namespace {

constexpr uint32_t kCommonOptions =
    WNOHANG | WSTOPPED | WCONTINUED | __WNOTHREAD | __WALL | __WCLONE;

struct Selection {
  idtype_t kind;
  Pid id;
  uint32_t options;

  [[nodiscard]] bool has(uint32_t option) const { return (options & option) != 0; }

  [[nodiscard]] bool includes(const Task& waiter, const Process& child) const {
    if (kind != P_ALL && id != (kind == P_PID ? child.pid() : child.group()->id())) return false;
    if (has(__WNOTHREAD) && child.leader().creator.lock().get() != &waiter) return false;
    return has(__WALL) || has(__WCLONE) == (child.exit_signal != Signal(SIGCHLD));
  }

  [[nodiscard]] bool wants(WaitStatus status) const {
    if (status.kind == WaitStatus::Kind::kStopped) return has(WSTOPPED);
    return has(status.kind == WaitStatus::Kind::kContinued ? WCONTINUED : WEXITED);
  }
};

struct Report {
  WaitStatus status;
  SignalInfo info;
  ResourceUsage usage;
};

// Nothing if WNOHANG finds nothing.
Result<std::optional<Report>> wait_for_child(Task& task, const Selection& selection) {
  Process& process = task.process();
  Process* found = nullptr;
  bool any_could_report = false;
  TRY(wait_until(task, process.child_changes(), kAnyEvent, [&] {
    any_could_report = false;
    for (const auto& child : process.children()) {
      if (!selection.includes(task, *child)) continue;
      any_could_report |= !child->is_zombie();
      if (!child->unreported() || !selection.wants(*child->unreported())) continue;
      found = child.get();
      return true;
    }
    return !any_could_report || selection.has(WNOHANG);
  }));
  if (found == nullptr) {
    if (!any_could_report) return Errno{ECHILD};
    return std::optional<Report>();
  }

  platform::CpuTime time = found->cpu_time();
  time += found->children_cpu_time();
  const Report report{*found->unreported(), child_info(*found, *found->unreported()),
                      ResourceUsage::of(time)};
  if (!selection.has(WNOWAIT)) process.collect(*found);
  return std::optional(report);
}

Result<Pid> sys_wait4(Task& task, Pid pid, Out<int32_t> status, Flags<kCommonOptions> options,
                      Out<ResourceUsage> usage) {
  TRY(options.known_or(EINVAL));
  if (pid.value == INT32_MIN) return Errno{ESRCH};
  Selection selection{
      pid.value > 0 ? P_PID : P_PGID, {std::abs(pid.value)}, options.bits | WEXITED};
  if (pid.value == -1) selection.kind = P_ALL;
  if (pid.value == 0) selection.id = task.process().group()->id();

  const auto report = TRY(wait_for_child(task, selection));
  if (!report) return Pid{};
  TRY(status.write_optional(task, report->status.encoded()));
  TRY(usage.write_optional(task, report->usage));
  return Pid{report->info.pid};
}

Result<void> sys_waitid(Task& task, int32_t kind, Pid id, Out<SignalInfo> info,
                        Flags<kCommonOptions | WEXITED | WNOWAIT> options,
                        Out<ResourceUsage> usage) {
  TRY(options.known_or(EINVAL));
  if (!options.has(WEXITED | WSTOPPED | WCONTINUED)) return Errno{EINVAL};
  if (kind != P_ALL && !(kind == P_PID && id.value > 0) && !(kind == P_PGID && id.value >= 0)) {
    return Errno{EINVAL};
  }
  if (id.value == 0) id = task.process().group()->id();

  const auto report = TRY(wait_for_child(task, {static_cast<idtype_t>(kind), id, options.bits}));
  if (report) TRY(usage.write_optional(task, report->usage));
  return info.write_optional(task, report ? report->info : SignalInfo{});
}

}  // namespace

std::span<const Syscall> wait_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_wait4>(61, "wait4", "pid status:out(wait_status) options:wait_flags usage")
          .partial("The usage holds only CPU times."),
      syscall<sys_waitid>(247, "waitid",
                          "kind:wait_kind id info:out(PaddedSignalInfo) options:wait_flags usage")
          .partial("No P_PIDFD. The usage holds only CPU times."),
  };
  return kRows;
}

}  // namespace cordon::sentry
