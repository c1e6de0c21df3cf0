#include "sentry/abi/time.h"
#include "sentry/fs/events/pid_file.h"
#include "sentry/fs/proc/proc.h"
#include "sentry/kernel/signal_frame.h"
#include "sentry/syscalls/row.h"
#include "sentry/syscalls/waiting.h"
#include "sentry/vfs/fd_table.h"

namespace cordon::sentry {
namespace {

Result<void> check_set_size(uint64_t size) {
  if (size != sizeof(SignalSet)) return Errno{EINVAL};
  return {};
}

Result<void> sys_rt_sigaction(Task& task, int32_t number, In<SignalAction> in,
                              Out<SignalAction> out, uint64_t set_size) {
  constexpr uint64_t kExposeTagBits = 0x800;
  constexpr uint64_t kKnownFlags = SA_NOCLDSTOP | SA_NOCLDWAIT | SA_SIGINFO | SA_ONSTACK |
                                   SA_RESTART | SA_NODEFER | SA_RESETHAND | kExposeTagBits |
                                   SignalAction::kHasRestorer;
  TRY(check_set_size(set_size));
  auto wanted = TRY(in.read_optional(task));
  const Signal signal = TRY(Signal::from(number));
  const SignalAction old = task.process().action(signal);
  if (wanted) {
    if (kUnblockableSignals.has(signal)) return Errno{EINVAL};
    wanted->flags &= kKnownFlags;
    wanted->mask = wanted->mask & ~kUnblockableSignals;
    set_signal_action(task.process(), signal, *wanted);
  }
  return out.write_optional(task, old);
}

Result<void> sys_rt_sigprocmask(Task& task, int32_t how, In<SignalSet> in, Out<SignalSet> out,
                                uint64_t set_size) {
  TRY(check_set_size(set_size));
  const SignalSet old = task.signals.blocked;
  if (const auto set = TRY(in.read_optional(task))) {
    switch (how) {
      case SIG_BLOCK: set_blocked_signals(task, old | *set); break;
      case SIG_UNBLOCK: set_blocked_signals(task, old & ~*set); break;
      case SIG_SETMASK: set_blocked_signals(task, *set); break;
      default: return Errno{EINVAL};
    }
  }
  return out.write_optional(task, old);
}

Result<uint64_t> sys_rt_sigreturn(Task& task) {
  task.take_continuation();
  if (!pop_signal_frame(task).ok()) force_signal(task, SignalInfo::from_kernel(SIGSEGV));
  return task.registers.rax;
}

Result<void> sys_rt_sigpending(Task& task, OutBytes out) {
  if (out.size > sizeof(SignalSet)) return Errno{EINVAL};
  const SignalSet set = pending_signals(task) & task.signals.blocked;
  return task.copy_out(out.address, bytes_of(set).first(out.size));
}

Result<int32_t> sys_rt_sigtimedwait(Task& task, In<SignalSet> in, Out<PaddedSignalInfo> out,
                                    In<Timespec> timeout, uint64_t set_size) {
  TRY(check_set_size(set_size));
  const SignalSet wanted = TRY(in.read(task)) & ~kUnblockableSignals;
  const Deadline deadline = deadline_after(task, TRY(read_timeout(task, timeout)));

  std::optional<SignalInfo> info;
  const auto take = [&] { return (info = dequeue_signal(task, wanted)).has_value(); };
  const Result<void> waited =
      wait_until(task, task.process().signal_arrivals(), kAnyEvent, take, deadline);
  if (!waited.ok()) return Errno{waited.failed_with(ETIMEDOUT) ? EAGAIN : EINTR};
  TRY(out.write_optional(task, {*info}));
  return info->number;
}

Result<void> sys_pause(Task& task) {
  // Only an interruption ends it.
  ignore(wait_until(task, [] { return false; }));
  return kInterruptedOnce;
}

Result<void> sys_rt_sigsuspend(Task& task, In<SignalSet> in, uint64_t set_size) {
  TRY(check_set_size(set_size));
  set_temporary_signal_mask(task, TRY(in.read(task)));
  return sys_pause(task);
}

Result<void> sys_sigaltstack(Task& task, In<SignalStack> in, Out<SignalStack> out) {
  const SignalStack old = get_signal_stack(task);
  if (const auto wanted = TRY(in.read_optional(task))) TRY(set_signal_stack(task, *wanted));
  return out.write_optional(task, old);
}

Result<uint64_t> sys_restart_syscall(Task& task) {
  const Task::Continuation rest = task.take_continuation();
  if (!rest) return Errno{EINTR};
  return rest(task);
}

// Nothing for signal 0, which only asks whether a signal could be sent.
Result<std::optional<SignalInfo>> checked(const SignalInfo& info) {
  if (info.number == 0) return std::optional<SignalInfo>();
  TRY(Signal::from(info.number));
  return std::optional(info);
}

SignalInfo sent_by(const Task& task, int32_t number, int32_t code) {
  SignalInfo info = signal_from(task, SIGHUP, code);
  info.number = number;
  return info;
}

// To the process that thread `tid` belongs to.
Result<void> send_to_process(Task& task, Pid tid, const SignalInfo& unchecked) {
  const auto target = task.pids().find_task(tid);
  if (!target) return Errno{ESRCH};
  const auto info = TRY(checked(unchecked));
  if (!may_signal(task, *target, unchecked.number)) return Errno{EPERM};
  if (info) TRY(send_signal(target->process(), for_receiver(*info, task, *target)));
  return {};
}

Result<void> send_to_thread(Task& task, std::optional<Pid> pid, Pid tid,
                            const SignalInfo& unchecked) {
  if (tid.value <= 0 || (pid && pid->value <= 0)) return Errno{EINVAL};
  const auto target = task.pids().find_task(tid);
  if (!target || (pid && target->process().global_pid().in(task.pids()) != *pid))
    return Errno{ESRCH};
  const auto info = TRY(checked(unchecked));
  if (!may_signal(task, *target, unchecked.number)) return Errno{EPERM};
  if (info) TRY(send_signal(*target, for_receiver(*info, task, *target)));
  return {};
}

// Those that may not be signalled are passed over.
Result<void> send_to_all(Task& task, const SignalInfo& info) {
  Result<void> result = Errno{ESRCH};
  for (const auto& process : task.pids().processes()) {
    const Pid pid = process->global_pid().in(task.pids());
    if (pid == kFirstPid || process.get() == &task.process()) continue;
    ++process->group_signal_count;
    const Result<void> one = send_to_process(task, pid, info);
    result = one.failed_with(EPERM) ? Result<void>() : one;
  }
  return result;
}

Result<void> sys_kill(Task& task, Pid pid, int32_t number) {
  const SignalInfo info = sent_by(task, number, SI_USER);
  if (pid.value > 0) return send_to_process(task, pid, info);
  if (pid.value == -1) return send_to_all(task, info);
  if (pid.value == INT32_MIN) return Errno{ESRCH};
  const auto group = pid.value == 0 ? task.process().group() : task.pids().find_group({-pid.value});
  if (!group) return Errno{ESRCH};
  return send_signal(task, *group, TRY(checked(info)));
}

Result<void> sys_tkill(Task& task, Pid tid, int32_t number) {
  return send_to_thread(task, std::nullopt, tid, sent_by(task, number, SI_TKILL));
}

Result<void> sys_tgkill(Task& task, Pid pid, Pid tid, int32_t number) {
  return send_to_thread(task, pid, tid, sent_by(task, number, SI_TKILL));
}

// Only to itself may a task pose as the kernel or as kill.
Result<SignalInfo> read_queued_info(Task& task, Pid target, int32_t number, In<SignalInfo> in) {
  SignalInfo info = TRY(in.read(task));
  if ((info.code >= 0 || info.code == SI_TKILL) && target != task.tid()) return Errno{EPERM};
  info.number = number;
  return info;
}

Result<void> sys_rt_sigqueueinfo(Task& task, Pid pid, int32_t number, In<SignalInfo> in) {
  return send_to_process(task, pid, TRY(read_queued_info(task, pid, number, in)));
}

Result<void> sys_rt_tgsigqueueinfo(Task& task, Pid pid, Pid tid, int32_t number,
                                   In<SignalInfo> in) {
  const Result<SignalInfo> info = read_queued_info(task, tid, number, in);
  if (info.failed_with(EPERM) && (pid.value <= 0 || tid.value <= 0)) return Errno{EINVAL};
  if (!info.ok()) return info.error();
  return send_to_thread(task, pid, tid, *info);
}

Result<void> sys_pidfd_send_signal(Task& task, Fd fd, int32_t number, In<SignalInfo> in,
                                   Flags<0> flags) {
  TRY(flags.known_or(EINVAL));
  const FileRef file = TRY(task.fds().get(fd));
  auto found = PidFile::process_of(*file);
  if (found.failed_with(EBADF)) found = process_of_directory(file->inode());
  const Pid pid = TRY(found)->global_pid().in(task.pids());
  if (pid == Pid{}) return Errno{EINVAL};
  if (in.is_null()) return send_to_process(task, pid, sent_by(task, number, SI_USER));
  if (TRY(in.read(task)).number != number) return Errno{EINVAL};
  return sys_rt_sigqueueinfo(task, pid, number, in);
}

}  // namespace

std::span<const Syscall> signal_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_rt_sigaction>(13, "rt_sigaction", "signal new old set_size:mask_size"),
      syscall<sys_rt_sigprocmask>(14, "rt_sigprocmask",
                                  "how:mask_change set old set_size:mask_size"),
      syscall<sys_rt_sigreturn>(15, "rt_sigreturn", ""),
      syscall<sys_pause>(34, "pause", ""),
      syscall<sys_kill>(62, "kill", "pid signal"),
      syscall<sys_rt_sigpending>(127, "rt_sigpending", "set:out(SignalSet) set_size"),
      syscall<sys_rt_sigtimedwait>(128, "rt_sigtimedwait", "set info timeout set_size:mask_size")
          .returns("signal"),
      syscall<sys_rt_sigqueueinfo>(129, "rt_sigqueueinfo", "pid signal info:in(PaddedSignalInfo)"),
      syscall<sys_rt_sigsuspend>(130, "rt_sigsuspend", "set set_size:mask_size"),
      syscall<sys_sigaltstack>(131, "sigaltstack", "new old"),
      syscall<sys_tkill>(200, "tkill", "tid signal"),
      syscall<sys_restart_syscall>(219, "restart_syscall", ""),
      syscall<sys_tgkill>(234, "tgkill", "pid tid signal"),
      syscall<sys_rt_tgsigqueueinfo>(297, "rt_tgsigqueueinfo",
                                     "pid tid signal info:in(PaddedSignalInfo)"),
      syscall<sys_pidfd_send_signal>(424, "pidfd_send_signal",
                                     "fd:pidfd signal info:in(PaddedSignalInfo) flags")
          .partial("To a process, and not to a thread or a group."),
  };
  return kRows;
}

}  // namespace cordon::sentry
