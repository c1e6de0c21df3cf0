#include "sentry/kernel/clone.h"

#include <linux/ptrace.h>
#include <linux/sched.h>

#include "platform/base/defer.h"
#include "sentry/fs/events/pid_file.h"
#include "sentry/ipc/semaphores.h"
#include "sentry/kernel/process_timers.h"
#include "sentry/kernel/task.h"
#include "sentry/kernel/tracee.h"
#include "sentry/kernel/unshare.h"
#include "sentry/mm/memory.h"
#include "sentry/mm/spare_contexts.h"
#include "sentry/vfs/fd_table.h"

namespace cordon::sentry {
namespace {

class Cloner {
 public:
  Cloner(Task& parent, const CloneRequest& request) : parent_(parent), request_(request) {}

  Result<Pid> run() {
    TRY(check_flags());
    TRY(check_process_limit());
    if (parent_.needs_attention()) return kRestartAlways;
    Charge slot = TRY(Charge::of(parent_.kernel().task_slots(), 1));

    const uint64_t group_signals = parent_.process().group_signal_count;
    Task::Resources resources = TRY(make_resources());
    auto context = TRY(find_context(*resources.memory));
    // A signal to the group, or the end of the process, would have missed the child.
    if (parent_.is_killed() || parent_.process().group_signal_count != group_signals) {
      return kRestartAlways;
    }

    const auto child = TRY(make_child(std::move(slot), std::move(resources), std::move(context)));
    const Pid tid = child->global_tid().in(parent_.pids());
    if (!has(CLONE_UNTRACED)) tell_tracer(event(), *child);
    while (child->exit_duties.vfork_parent && !parent_.is_killed()) parent_.sleep();
    if (has(CLONE_VFORK)) tell_tracer(PTRACE_EVENT_VFORK_DONE, *child);
    return tid;
  }

 private:
  [[nodiscard]] bool has(uint64_t flags) const { return (request_.flags & flags) != 0; }

  [[nodiscard]] Result<void> check_flags() const {
    const bool changes_pids =
        has(CLONE_NEWPID) || parent_.namespaces().pids_for_children.get() != &parent_.pids();
    if ((has(CLONE_THREAD) &&
         (!has(CLONE_SIGHAND) || has(CLONE_NEWUSER | CLONE_PIDFD) || changes_pids)) ||
        (has(CLONE_SIGHAND) && !has(CLONE_VM)) ||
        (has(CLONE_FS) && has(CLONE_NEWNS | CLONE_NEWUSER)) ||
        (has(CLONE_SYSVSEM) && has(CLONE_NEWIPC)) || (has(CLONE_PIDFD) && has(CLONE_DETACHED)) ||
        (has(CLONE_SIGHAND) && has(CLONE_CLEAR_SIGHAND)) ||
        (has(CLONE_PARENT) && parent_.process().pid() == kFirstPid)) {
      return Errno{EINVAL};
    }
    // What a Linux that was built without these answers.
    if (has(CLONE_INTO_CGROUP | CLONE_NEWTIME)) return Errno{EINVAL};
    if (has(CLONE_SETTLS) && request_.tls >= kUserSpaceEnd.value) return Errno{EPERM};
    return {};
  }

  [[nodiscard]] Result<void> check_process_limit() const {
    const Credentials& credentials = parent_.credentials();
    const uint64_t limit = parent_.process().limit(RLIMIT_NPROC).soft;
    const PidNamespace& pids = parent_.pids().outermost();
    if (pids.task_count() < limit || credentials.uid.real == 0 ||
        credentials.has(CAP_SYS_RESOURCE) || credentials.has(CAP_SYS_ADMIN)) {
      return {};
    }
    uint64_t count = 0;
    for (const auto& process : pids.processes()) {
      if (process->leader().credentials().uid.real != credentials.uid.real) continue;
      count += std::max<size_t>(process->tasks().size(), 1);
    }
    if (count >= limit) return Errno{EAGAIN};
    return {};
  }

  Result<Task::Resources> make_resources() {
    if (has(CLONE_SYSVSEM)) SemaphoreUndo::of(parent_);
    Task::Resources resources = parent_.resources;
    if (!has(CLONE_SYSVSEM)) resources.semaphore_undo.reset();
    if (!has(CLONE_FILES)) resources.fds = TRY(parent_.fds().copy());
    if (!has(CLONE_FS)) resources.fs = std::make_shared<FsContext>(parent_.fs());
    TRY(make_namespaces(parent_, resources, request_.flags));
    resources.namespaces.pids = resources.namespaces.pids_for_children;
    if (!has(CLONE_VM)) resources.memory = TRY(parent_.memory().fork(parent_));
    return resources;
  }

  Result<std::unique_ptr<platform::Context>> find_context(Memory& memory) {
    if (auto spare = memory.spare_contexts().take()) return spare;
    return unlocked(parent_, [&] { return memory.space().create_context(); });
  }

  // The kernel lock is held until the child is complete.
  Result<std::shared_ptr<Task>> make_child(Charge slot, Task::Resources resources,
                                           std::unique_ptr<platform::Context> context) {
    PidNamespace& pids = *resources.namespaces.pids;
    if (pids.is_closed()) return Errno{ENOMEM};
    const GlobalPid tid = pids.allocate();
    // A failure must not use up pid 1.
    Defer give_back([&pids, held = tid] {
      if (held.own() == kFirstPid) pids.last_pid = {};
    });
    const auto process =
        has(CLONE_THREAD) ? parent_.process().shared_from_this() : make_process(tid);
    auto child = std::make_shared<Task>(parent_.kernel(), std::move(slot), tid, process,
                                        std::move(resources));
    child->set_context(std::move(context));
    inherit_state(*child);

    std::optional<FdTable::Slot> pidfd;
    FileRef pid_file;
    if (has(CLONE_PIDFD)) {
      pid_file = TRY(PidFile::create(parent_, process, 0));
      pidfd.emplace(TRY(parent_.fds().reserve(parent_)));
      TRY(parent_.copy_out(request_.pidfd, bytes_of(pidfd->fd())));
    }
    TRY(child->start(nullptr));
    give_back.cancel();
    if (pidfd) std::move(*pidfd).install(std::move(pid_file), CloseOnExec{true});
    publish(child);
    inherit_tracer(*child);
    return child;
  }

  [[nodiscard]] int32_t event() const {
    if (has(CLONE_VFORK)) return PTRACE_EVENT_VFORK;
    return request_.exit_signal == Signal(SIGCHLD) ? PTRACE_EVENT_FORK : PTRACE_EVENT_CLONE;
  }

  void inherit_tracer(Task& child) const {
    const std::shared_ptr<Tracee>& trace = parent_.tracee;
    if (!trace || !(has(CLONE_PTRACE) || (!has(CLONE_UNTRACED) && trace->wants(event())))) return;
    // A child must not slip away from its tracer for want of memory.
    if (!Tracee::attach(child, trace->tracer(), trace->terms).ok()) {
      return child.process().begin_exit(WaitStatus::killed(SIGKILL));
    }
    if (trace->terms.is_seized) return child.tracee->interrupt();
    child.signals.pending.add({.number = SIGSTOP}, std::nullopt, nullptr);
  }

  void tell_tracer(int32_t event, const Task& child) const {
    if (!parent_.tracee) return;
    const Pid tid = child.global_tid().in(parent_.tracee->tracer().pids());
    parent_.tracee->stop_for_event(event, static_cast<uint64_t>(tid.value));
  }

  std::shared_ptr<Process> make_process(const GlobalPid& pid) {
    const Process& source = parent_.process();
    auto actions =
        has(CLONE_SIGHAND) ? source.actions : std::make_shared<SignalActions>(*source.actions);
    auto process = std::make_shared<Process>(parent_.kernel(), pid, source.group(), source.settings,
                                             std::move(actions));
    process->exit_signal = has(CLONE_PARENT) ? source.exit_signal : request_.exit_signal;
    return process;
  }

  void inherit_state(Task& child) {
    child.settings = parent_.settings;
    child.settings.default_timer_slack = parent_.settings.timer_slack;
    if (std::exchange(child.settings.resets_policy_on_fork, false)) {
      child.settings.nice = std::max(child.settings.nice, 0);
    }
    child.call_number = parent_.call_number;
    child.signals.blocked = parent_.signals.blocked;
    // Two threads cannot share a signal stack.
    if (!has(CLONE_VM) || has(CLONE_VFORK)) child.signals.stack = parent_.signals.stack;
    if (has(CLONE_CLEAR_SIGHAND)) reset_signal_handlers(child);
    if (has(CLONE_CHILD_CLEARTID)) child.exit_duties.clear_tid = request_.child_tid;
    if (has(CLONE_VFORK)) child.exit_duties.vfork_parent = parent_.shared_from_this();
    child.creator = has(CLONE_PARENT | CLONE_THREAD) ? parent_.process().leader().creator
                                                     : parent_.weak_from_this();

    child.registers = parent_.registers;
    child.registers.rax = 0;
    if (!request_.stack.is_null()) child.registers.rsp = request_.stack.value;
    if (has(CLONE_SETTLS)) child.registers.fs_base = request_.tls;
    FpState fp;
    parent_.context().save_fp(fp);
    child.context().load_fp(fp);
  }

  void publish(const std::shared_ptr<Task>& child) {
    Process& process = child->process();
    process.add_task(child);
    if (!has(CLONE_THREAD)) {
      Process& source = parent_.process();
      (has(CLONE_PARENT) ? *source.parent() : source).adopt(process.shared_from_this());
      if (process.limit(RLIMIT_CPU).soft != kUnlimited) process.timers().enforce_cpu_limit();
    }
    // Linux ignores faults here.
    const Pid tid = child->global_tid().in(parent_.pids());
    if (has(CLONE_PARENT_SETTID)) ignore(parent_.copy_out(request_.parent_tid, bytes_of(tid)));
    if (has(CLONE_CHILD_SETTID))
      ignore(child->copy_out(request_.child_tid, bytes_of(child->tid())));
  }

  Task& parent_;
  const CloneRequest& request_;
};

}  // namespace

Result<Pid> clone_task(Task& parent, const CloneRequest& request) {
  return Cloner(parent, request).run();
}

void reset_signal_handlers(Task& task) {
  auto actions = std::make_shared<SignalActions>();
  for (size_t index = 0; index < actions->size(); ++index) {
    const Address handler = (*task.process().actions)[index].handler;
    if (handler == SignalAction::kIgnore) (*actions)[index].handler = handler;
  }
  task.process().actions = std::move(actions);
}

}  // namespace cordon::sentry
