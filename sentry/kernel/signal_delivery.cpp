#include "sentry/kernel/signal_delivery.h"

#include <sys/syscall.h>

#include "sentry/kernel/signal_frame.h"
#include "sentry/kernel/task.h"
#include "sentry/kernel/tracee.h"
#include "sentry/syscalls/dispatch.h"

namespace cordon::sentry {
namespace {

// `handler` is null if none is about to run.
void settle(Task& task, const InterruptedCall& call, const SignalAction* handler) {
  task.call_number = -1;
  const bool restart =
      call.how != EINTR && (handler == nullptr || call.how == kRestartAlways ||
                            (call.how == kInterrupted && (handler->flags & SA_RESTART) != 0));
  if (!restart) {
    task.registers.rax = static_cast<uint64_t>(-EINTR);
    task.take_continuation();
    return;
  }
  constexpr uint64_t kSyscallInstructionSize = 2;
  task.registers.rip -= kSyscallInstructionSize;
  task.registers.rax =
      static_cast<uint64_t>(call.how == kResumeLater ? SYS_restart_syscall : call.number);
}

void take_default_action(Process& process, Signal signal) {
  switch (default_action(process, signal)) {
    case DefaultAction::kIgnore: break;
    case DefaultAction::kTerminate: process.begin_exit(WaitStatus::killed(signal)); break;
    case DefaultAction::kStop:
      // Nobody would continue an orphaned group.
      if (signal == SIGSTOP || !process.group()->is_orphaned()) process.stop(signal);
      break;
  }
}

void run_handler(Task& task, const SignalInfo& info, const SignalAction& action) {
  const Signal signal = info.signal();
  if ((action.flags & SA_RESETHAND) != 0) {
    (*task.process().actions)[signal.index()].handler = SignalAction::kDefault;
  }
  if (!push_signal_frame(task, info, action).ok()) {
    if (signal == SIGSEGV) task.process().begin_exit(WaitStatus::killed(SIGSEGV));
    force_signal(task, SignalInfo::from_kernel(SIGSEGV));
    return;
  }
  task.signals.saved.reset();
  const SignalSet itself = (action.flags & SA_NODEFER) != 0 ? SignalSet{} : SignalSet::of({signal});
  set_blocked_signals(task, task.signals.blocked | action.mask | itself);
  task.call_number = -1;
  if (task.tracee) task.tracee->note_handler_entry();
}

void restore_saved_mask(Task& task) {
  if (const auto saved = std::exchange(task.signals.saved, std::nullopt)) {
    set_blocked_signals(task, *saved);
  }
}

}  // namespace

std::optional<InterruptedCall> InterruptedCall::of(const Task& task) {
  for (const Errno how :
       {Errno{EINTR}, kInterrupted, kRestartAlways, kInterruptedOnce, kResumeLater}) {
    if (task.call_number >= 0 && task.registers.rax == static_cast<uint64_t>(-how.code)) {
      return InterruptedCall{static_cast<int32_t>(task.call_number), how};
    }
  }
  return std::nullopt;
}

void deliver_signals(Task& task, std::optional<InterruptedCall> call) {
  Process& process = task.process();
  // A call may have been interrupted by a signal that it sent to its own process, as a background
  // job's are. Left to another thread, that would have it restart until the other ran.
  if (call) task.signals.chosen = true;
  if (!call) restore_saved_mask(task);
  while (!task.is_killed()) {
    if (task.must_stop()) {
      if (!task.tracee) {
        process.wait_while_stopped(task);
        continue;
      }
      task.tracee->stop_for_trap();
      call = InterruptedCall::of(task);
      continue;
    }
    auto info = dequeue_signal(task, deliverable_signals(task));
    if (!info) {
      if (!call && !task.signals.saved) break;
      if (call) settle(task, *std::exchange(call, std::nullopt), nullptr);
      restore_saved_mask(task);
      continue;
    }
    if (task.tracee) {
      info = task.tracee->stop_for_signal(*info);
      call = InterruptedCall::of(task);
      if (!info) continue;
    }
    task.kernel().subsystem<Dispatcher>().note_signal(task, *info);
    const SignalAction action = process.action(info->signal());
    if (action.handler == SignalAction::kDefault) {
      take_default_action(process, info->signal());
    } else if (action.handler != SignalAction::kIgnore) {
      if (call) settle(task, *std::exchange(call, std::nullopt), &action);
      run_handler(task, *info, action);
    }
  }
  if (!task.is_killed()) task.signals.chosen = false;
}

}  // namespace cordon::sentry
