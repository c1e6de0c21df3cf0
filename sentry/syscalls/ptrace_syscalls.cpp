// Beginning a trace, and making the traced task stop and go.
#include <linux/capability.h>
#include <linux/ptrace.h>

#include "sentry/kernel/tracee.h"
#include "sentry/security/landlock.h"
#include "sentry/syscalls/groups.h"
#include "sentry/syscalls/row.h"
#include "sentry/syscalls/traced_state.h"

namespace cordon::sentry {
namespace {

Result<uint32_t> options_from(uint64_t bits) {
  if ((bits & ~uint64_t{PTRACE_O_MASK & ~PTRACE_O_SUSPEND_SECCOMP}) != 0) return Errno{EINVAL};
  return static_cast<uint32_t>(bits);
}

Result<void> trace_me(Task& task) {
  Process& parent = *task.process().parent();
  if (task.tracee) return Errno{EPERM};
  // An init would never let it go on, and a parent that is leaving has let go of its tracees.
  if (parent.parent() == nullptr || parent.is_exiting()) return {};
  std::shared_ptr<Task> tracer = task.process().leader().creator.lock();
  if (!tracer || &tracer->process() != &parent || tracer->is_killed())
    tracer = parent.tasks().back()->shared_from_this();
  if (tracer->is_killed()) return {};
  if (!landlock::may_reach(tracer->credentials(), task.credentials())) return Errno{EPERM};
  const Credentials& theirs = tracer->credentials();
  const Credentials& ours = task.credentials();
  const bool has_no_more =
      theirs.user_namespace == ours.user_namespace && (ours.permitted & ~theirs.permitted) == 0;
  if (!has_no_more && !theirs.has_in(task.users(), CAP_SYS_PTRACE)) return Errno{EPERM};
  return Tracee::attach(task, *tracer, {.authority = task.resources.credentials});
}

Result<void> attach(Task& task, Task& target, bool seizes, Address address, Address data) {
  Tracee::Terms terms{.is_seized = seizes, .authority = task.resources.credentials};
  if (seizes) {
    const Result<uint32_t> options = options_from(data.value);
    if (!address.is_null() || !options.ok()) return Errno{EIO};
    terms.options = *options;
  }
  // A task without memory runs no guest code: it is an init, or not yet a program, or leaving.
  if (&target.process() == &task.process() || !target.resources.memory || target.is_killed() ||
      target.tracee || !task.may_trace(target)) {
    return Errno{EPERM};
  }
  TRY(Tracee::attach(target, task, std::move(terms)));
  if (!seizes) raise_signal(target, SIGSTOP);
  return {};
}

std::optional<Tracee::Pace> pace_for(int64_t request) {
  switch (request) {
    case PTRACE_DETACH:
    case PTRACE_CONT: return Tracee::Pace{};
    case PTRACE_SYSCALL: return Tracee::Pace{.stops_at_calls = true};
    case PTRACE_SINGLESTEP: return Tracee::Pace{.steps = true};
    case PTRACE_SYSEMU: return Tracee::Pace{.skips_calls = true};
    case PTRACE_SYSEMU_SINGLESTEP: return Tracee::Pace{.skips_calls = true, .steps = true};
    default: return std::nullopt;
  }
}

Result<uint64_t> direct(Task& task, Task& target, int64_t request, Address address, Address data) {
  Tracee& tracee = *target.tracee;
  if (const auto pace = pace_for(request)) {
    if (data.value > Signal::kCount) return Errno{EIO};
    const auto signal = data.is_null()
                            ? std::nullopt
                            : std::optional(TRY(Signal::from(static_cast<int64_t>(data.value))));
    if (request == PTRACE_DETACH) {
      tracee.detach(signal);
    } else {
      tracee.resume(*pace, signal);
    }
  } else if (request == PTRACE_SETOPTIONS || request == PTRACE_OLDSETOPTIONS) {
    tracee.terms.options = TRY(options_from(data.value));
  } else if (request == PTRACE_LISTEN) {
    const std::optional<SignalInfo>& info = tracee.stop().info;
    if (!tracee.terms.is_seized || !info || info->code >> 8 != PTRACE_EVENT_STOP) return Errno{EIO};
    tracee.listen();
  } else {
    return access_traced_state(task, target, request, address, data);
  }
  return 0U;
}

Result<uint64_t> sys_ptrace(Task& task, int64_t request, Pid tid, Address address, Address data) {
  if (request == PTRACE_TRACEME) {
    TRY(trace_me(task));
    return 0U;
  }
  const std::shared_ptr<Task> target = task.pids().find_task(tid);
  if (!target) return Errno{ESRCH};
  if (request == PTRACE_ATTACH || request == PTRACE_SEIZE) {
    TRY(attach(task, *target, request == PTRACE_SEIZE, address, data));
    return 0U;
  }

  const std::shared_ptr<Tracee> tracee = target->tracee;
  if (!tracee || &tracee->tracer() != &task) return Errno{ESRCH};
  if (request == PTRACE_KILL) {
    raise_signal(*target, SIGKILL);
  } else if (request == PTRACE_INTERRUPT) {
    if (!tracee->terms.is_seized) return Errno{EIO};
    tracee->interrupt();
  } else {
    if (!tracee->takes_requests()) return Errno{ESRCH};
    return direct(task, *target, request, address, data);
  }
  return 0U;
}

}  // namespace

std::span<const Syscall> ptrace_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_ptrace>(101, "ptrace", "request:ptrace_request tid address data")
          .partial("No hardware breakpoints or watchpoints, no stepping by blocks, and no access "
                   "to seccomp filters."),
  };
  return kRows;
}

}  // namespace cordon::sentry
