#include "sentry/kernel/clone.h"

#include <linux/sched.h>

#include "sentry/kernel/process_timers.h"
#include "sentry/kernel/task.h"
#include "sentry/mm/memory.h"
#include "sentry/vfs/fd_table.h"

namespace cordon::sentry {
namespace {

constexpr uint64_t kNamespaceFlags = CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC |
                                     CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWTIME;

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
    auto context =
        TRY(unlocked(parent_, [&] { return resources.memory->space().create_context(); }));
    // A signal to the group, or the end of the process, would have missed the child.
    if (parent_.is_killed() || parent_.process().group_signal_count != group_signals) {
      return kRestartAlways;
    }

    // The kernel lock is held from here until the child is complete.
    const Pid tid = parent_.pids().allocate();
    const auto process =
        has(CLONE_THREAD) ? parent_.process().shared_from_this() : make_process(tid);
    const auto child = std::make_shared<Task>(parent_.kernel(), std::move(slot), tid, process,
                                              std::move(resources));
    child->set_context(std::move(context));
    inherit_state(*child);
    TRY(child->start(nullptr));
    publish(child);

    while (child->exit_duties.vfork_parent && !parent_.is_killed()) parent_.sleep();
    return tid;
  }

 private:
  [[nodiscard]] bool has(uint64_t flags) const { return (request_.flags & flags) != 0; }

  [[nodiscard]] Result<void> check_flags() const {
    if ((has(CLONE_THREAD) && !has(CLONE_SIGHAND)) || (has(CLONE_SIGHAND) && !has(CLONE_VM)) ||
        (has(CLONE_FS) && has(CLONE_NEWNS | CLONE_NEWUSER)) ||
        (has(CLONE_SIGHAND) && has(CLONE_CLEAR_SIGHAND)) ||
        (has(CLONE_PARENT) && parent_.process().pid() == kFirstPid)) {
      return Errno{EINVAL};
    }
    // What a Linux that was built without these answers.
    if (has(CLONE_PIDFD | CLONE_INTO_CGROUP | CLONE_NEWUSER)) return Errno{EINVAL};
    if (has(kNamespaceFlags))
      return Errno{parent_.credentials().has(CAP_SYS_ADMIN) ? EINVAL : EPERM};
    if (has(CLONE_SETTLS) && request_.tls >= kUserSpaceEnd.value) return Errno{EPERM};
    return {};
  }

  [[nodiscard]] Result<void> check_process_limit() const {
    const Credentials& credentials = parent_.credentials();
    const uint64_t limit = parent_.process().limit(RLIMIT_NPROC).soft;
    if (parent_.pids().task_count() < limit || credentials.uid.real == 0 ||
        credentials.has(CAP_SYS_RESOURCE) || credentials.has(CAP_SYS_ADMIN)) {
      return {};
    }
    uint64_t count = 0;
    for (const auto& process : parent_.pids().processes()) {
      if (process->leader().credentials().uid.real != credentials.uid.real) continue;
      count += std::max<size_t>(process->tasks().size(), 1);
    }
    if (count >= limit) return Errno{EAGAIN};
    return {};
  }

  Result<Task::Resources> make_resources() {
    Task::Resources resources = parent_.resources;
    if (!has(CLONE_FILES)) resources.fds = TRY(parent_.fds().copy());
    if (!has(CLONE_FS)) resources.fs = std::make_shared<FsContext>(parent_.fs());
    if (!has(CLONE_VM)) resources.memory = TRY(parent_.memory().fork(parent_));
    return resources;
  }

  std::shared_ptr<Process> make_process(Pid pid) {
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
    const Pid tid = child->tid();
    if (has(CLONE_PARENT_SETTID)) ignore(parent_.copy_out(request_.parent_tid, bytes_of(tid)));
    if (has(CLONE_CHILD_SETTID)) ignore(child->copy_out(request_.child_tid, bytes_of(tid)));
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
