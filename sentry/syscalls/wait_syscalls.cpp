// Waiting for children.
#include <sys/wait.h>

#include "sentry/abi/process.h"
#include "sentry/fs/events/pid_file.h"
#include "sentry/kernel/tracee.h"
#include "sentry/syscalls/row.h"
#include "sentry/vfs/fd_table.h"

namespace cordon::sentry {
namespace {

constexpr uint32_t kCommonOptions =
    WNOHANG | WSTOPPED | WCONTINUED | __WNOTHREAD | __WALL | __WCLONE;

constexpr int32_t kByPidFile = 3;  // P_PIDFD

struct Selection {
  idtype_t kind;
  GlobalPid id;
  uint32_t options;

  // Of a `kind` other than P_ALL. For a group, 0 is the waiter's own.
  static Result<Selection> by_number(const Task& waiter, idtype_t kind, Pid id, uint32_t options) {
    if (kind == P_PID) {
      if (const auto task = waiter.pids().find_task(id))
        return Selection{kind, task->global_tid(), options};
    } else if (const auto group =
                   id == Pid{} ? waiter.process().group() : waiter.pids().find_group(id)) {
      return Selection{kind, group->id(), options};
    }
    return Errno{ECHILD};
  }

  [[nodiscard]] bool has(uint32_t option) const { return (options & option) != 0; }

  [[nodiscard]] bool names(const Task& task) const {
    return kind == P_ALL ||
           id == (kind == P_PID ? task.global_tid() : task.process().group()->id());
  }

  [[nodiscard]] bool includes(const Task& waiter, const Process& child) const {
    if (!names(child.leader())) return false;
    if (has(__WNOTHREAD) && child.leader().creator.lock().get() != &waiter) return false;
    return has(__WALL) || has(__WCLONE) == (child.exit_signal != Signal(SIGCHLD));
  }

  [[nodiscard]] bool includes_tracee(const Task& waiter, const Task& traced) const {
    return names(traced) && (!has(__WNOTHREAD) || &traced.tracee->tracer() == &waiter);
  }

  [[nodiscard]] bool wants(WaitStatus status) const {
    if (status.is_trap) return true;
    if (status.kind == WaitStatus::Kind::kStopped) return has(WSTOPPED);
    return has(status.kind == WaitStatus::Kind::kContinued ? WCONTINUED : WEXITED);
  }
};

struct Report {
  WaitStatus status;
  SignalInfo info;
  ResourceUsage usage;
};

struct Finding {
  std::shared_ptr<Task> task;  // Null if nobody has anything to report.
  bool is_for_tracer = false;
  bool any_could_report = false;
};

Finding look(const Task& waiter, const Selection& selection) {
  Finding finding;
  for (const auto& child : waiter.process().children()) {
    if (!selection.includes(waiter, *child)) continue;
    // A zombie with nothing to report is being held by a tracer.
    finding.any_could_report |= !child->is_zombie() || !child->unreported();
    if (child->unreported() && selection.wants(*child->unreported()))
      return {child->leader().shared_from_this()};
  }
  for (const auto& traced : waiter.process().tracees) {
    if (!selection.includes_tracee(waiter, *traced)) continue;
    finding.any_could_report = true;
    const std::optional<WaitStatus>& status = traced->tracee->unreported();
    if (status && selection.wants(*status)) return {traced, true};
  }
  return finding;
}

// Nothing if WNOHANG finds nothing.
Result<std::optional<Report>> wait_for_child(Task& task, const Selection& selection) {
  Finding found;
  TRY(wait_until(task, task.process().child_changes(), kAnyEvent, [&] {
    found = look(task, selection);
    return found.task || !found.any_could_report || selection.has(WNOHANG);
  }));
  if (!found.task) {
    if (!found.any_could_report) return Errno{ECHILD};
    return std::optional<Report>();
  }

  Process& child = found.task->process();
  platform::CpuTime time = child.cpu_time();
  time += child.children_cpu_time();
  const WaitStatus status =
      found.is_for_tracer ? *found.task->tracee->unreported() : *child.unreported();
  const Report report{status, child_info(task, *found.task, status), ResourceUsage::of(time)};
  if (selection.has(WNOWAIT)) return std::optional(report);
  if (found.is_for_tracer) {
    found.task->tracee->collect();
  } else {
    task.process().collect(child);
  }
  return std::optional(report);
}

Result<Pid> sys_wait4(Task& task, Pid pid, Out<int32_t> status, Flags<kCommonOptions> options,
                      Out<ResourceUsage> usage) {
  TRY(options.known_or(EINVAL));
  if (pid.value == INT32_MIN) return Errno{ESRCH};
  Selection selection{P_ALL, {}, options.bits | WEXITED};
  if (pid.value != -1) {
    selection = TRY(Selection::by_number(task, pid.value > 0 ? P_PID : P_PGID,
                                         {std::abs(pid.value)}, selection.options));
  }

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
  Selection selection{P_ALL, {}, options.bits};
  if (kind == kByPidFile && id.value >= 0) {
    const FileRef file = TRY(task.fds().get(Fd{id.value}));
    auto process = PidFile::process_of(*file);
    if (process.failed_with(ESRCH)) return Errno{ECHILD};
    const GlobalPid pid = TRY(process)->global_pid();
    selection = {P_PID, pid, options.bits | (file->nonblocking() ? WNOHANG : 0)};
  } else if ((kind == P_PID && id.value > 0) || (kind == P_PGID && id.value >= 0)) {
    selection = TRY(Selection::by_number(task, static_cast<idtype_t>(kind), id, options.bits));
  } else if (kind != P_ALL) {
    return Errno{EINVAL};
  }

  const auto report = TRY(wait_for_child(task, selection));
  if (!report && !options.has(WNOHANG)) return Errno{EAGAIN};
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
          .partial("The usage holds only CPU times."),
  };
  return kRows;
}

}  // namespace cordon::sentry
