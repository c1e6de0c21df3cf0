// Making, replacing and ending processes, and their groups and sessions.
#include <fcntl.h>

#include <linux/sched.h>

#include "sentry/abi/process.h"
#include "sentry/kernel/clone.h"
#include "sentry/kernel/exec.h"
#include "sentry/syscalls/exec_strings.h"
#include "sentry/syscalls/row.h"
#include "sentry/vfs/fd_table.h"
#include "sentry/vfs/open.h"

namespace cordon::sentry {
namespace {

Result<std::optional<Signal>> signal_or_none(uint64_t number) {
  if (number == 0) return std::optional<Signal>();
  return std::optional(TRY(Signal::from(static_cast<int64_t>(number))));
}

Result<Pid> sys_fork(Task& task) { return clone_task(task, {.exit_signal = Signal(SIGCHLD)}); }

Result<Pid> sys_vfork(Task& task) {
  return clone_task(task, {.flags = CLONE_VM | CLONE_VFORK, .exit_signal = Signal(SIGCHLD)});
}

Result<Pid> sys_clone(Task& task, uint32_t flags, Address stack, Address parent_tid,
                      Address child_tid, uint64_t tls) {
  // They would be written to the same place.
  if ((flags & CLONE_PIDFD) != 0 && (flags & CLONE_PARENT_SETTID) != 0) return Errno{EINVAL};
  return clone_task(task, {.flags = flags & ~uint32_t{CSIGNAL},
                           .exit_signal = signal_or_none(flags & CSIGNAL).value_or(std::nullopt),
                           .stack = stack,
                           .parent_tid = parent_tid,
                           .child_tid = child_tid,
                           .tls = tls,
                           .pidfd = parent_tid});
}

Result<Pid> sys_clone3(Task& task, InBytes in) {
  const auto arguments = TRY(in.read_extensible<CloneArguments>(task, CLONE_ARGS_SIZE_VER0));
  constexpr uint64_t kKnown =
      (UINT32_MAX & ~uint64_t{CLONE_DETACHED | (CSIGNAL & ~CLONE_NEWTIME)}) | CLONE_CLEAR_SIGHAND |
      CLONE_INTO_CGROUP;
  const auto stack = Range::sized(arguments.stack, arguments.stack_size);
  if ((arguments.flags & ~kKnown) != 0 || arguments.chosen_tid_count != 0 ||
      !arguments.chosen_tids.is_null() || !stack || stack->end > kUserSpaceEnd ||
      arguments.stack.is_null() != stack->empty() ||
      ((arguments.flags & (CLONE_THREAD | CLONE_PARENT)) != 0 && arguments.exit_signal != 0)) {
    return Errno{EINVAL};
  }
  const auto exit_signal = TRY(signal_or_none(arguments.exit_signal));
  return clone_task(task, {.flags = arguments.flags,
                           .exit_signal = exit_signal,
                           .stack = stack->end,
                           .parent_tid = arguments.parent_tid,
                           .child_tid = arguments.child_tid,
                           .tls = arguments.tls,
                           .pidfd = arguments.pidfd});
}

Result<void> sys_execveat(Task& task, Fd directory, InString path, In<Address> arguments,
                          In<Address> environment,
                          Flags<AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW> flags) {
  Program program{.name = TRY(path.read(task))};
  TRY(flags.known_or(EINVAL));
  FileRef file = TRY(open_executable(task, directory, program.name, flags.bits));
  if (directory != kCurrentDirectory && !program.name.starts_with('/')) {
    const std::string rest = program.name.empty() ? "" : "/" + program.name;
    program.name = "/dev/fd/" + std::to_string(directory.value) + rest;
    program.name_will_vanish = task.fds().close_on_exec(directory).value_or({true}).value;
  }
  const Charge charge = TRY(read_exec_strings(task, arguments, environment, program));
  TRY(prepare_program(task, program, std::move(file)));
  const Result<void> started = execute(task, program);
  if (started.ok() || task.is_killed()) return {};
  // The host's being short of processes is no fault of the program's.
  if (started.failed_with(EAGAIN)) return started;
  task.process().begin_exit(WaitStatus::killed(SIGSEGV));
  return {};
}

Result<void> sys_execve(Task& task, InString path, In<Address> arguments, In<Address> environment) {
  return sys_execveat(task, kCurrentDirectory, path, arguments, environment, {0});
}

Result<void> sys_exit(Task& task, int32_t code) {
  task.request_exit(WaitStatus::exited(code));
  return {};
}

Result<void> sys_exit_group(Task& task, int32_t code) {
  task.process().begin_exit(WaitStatus::exited(code));
  return {};
}

Result<Pid> sys_getpid(Task& task) { return task.process().pid(); }
Result<Pid> sys_getppid(Task& task) { return task.process().parent_pid(task.pids()); }
Result<Pid> sys_gettid(Task& task) { return task.tid(); }
Result<Pid> sys_getpgrp(Task& task) { return task.process().group()->id().in(task.pids()); }

Result<Pid> sys_getpgid(Task& task, Pid pid) {
  return TRY(find_task_or_self(task, pid))->process().group()->id().in(task.pids());
}

Result<Pid> sys_getsid(Task& task, Pid pid) {
  return TRY(find_task_or_self(task, pid))->process().session()->id().in(task.pids());
}

Result<void> sys_setpgid(Task& task, Pid pid, Pid pgid) {
  Process& caller = task.process();
  if (pid.value == 0) pid = caller.pid();
  if (pgid.value == 0) pgid = pid;
  if (pgid.value < 0) return Errno{EINVAL};
  Process& target = TRY(find_task_or_self(task, pid))->process();
  if (target.global_pid().in(task.pids()) != pid) return Errno{EINVAL};
  if (&target != &caller) {
    if (target.parent() != &caller) return Errno{ESRCH};
    if (target.session() != caller.session()) return Errno{EPERM};
    if (target.has_execed) return Errno{EACCES};
  }
  if (target.leads_session()) return Errno{EPERM};

  auto group = task.pids().find_group(pgid);
  const bool usable = group && group->session() == caller.session();
  if (pgid != pid && (!usable || group->members().empty())) return Errno{EPERM};
  target.join(usable ? std::move(group)
                     : std::make_shared<ProcessGroup>(caller.session(), target.global_pid()));
  return {};
}

Result<Pid> sys_setsid(Task& task) {
  Process& process = task.process();
  const Pid pid = process.pid();
  const auto group = task.pids().find_group(pid);
  if (group && !group->members().empty()) return Errno{EPERM};
  process.join(std::make_shared<ProcessGroup>(std::make_shared<Session>(process.global_pid()),
                                              process.global_pid()));
  process.settings.left_terminal = false;
  return pid;
}

}  // namespace

std::span<const Syscall> process_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_getpid>(39, "getpid", ""),
      syscall<sys_clone>(56, "clone",
                         "flags:clone_flags stack parent_tid:word child_tid:word tls:x64")
          .partial("No time namespaces, and no pidfd for a thread."),
      syscall<sys_fork>(57, "fork", ""),
      syscall<sys_vfork>(58, "vfork", ""),
      syscall<sys_execve>(59, "execve", "path arguments:in(strings) environment:in(strings)")
          .partial("x86-64 only. File capabilities grant nothing."),
      syscall<sys_exit>(60, "exit", "code"),
      syscall<sys_setpgid>(109, "setpgid", "pid pgid"),
      syscall<sys_getppid>(110, "getppid", ""),
      syscall<sys_getpgrp>(111, "getpgrp", ""),
      syscall<sys_setsid>(112, "setsid", ""),
      syscall<sys_getpgid>(121, "getpgid", "pid"),
      syscall<sys_getsid>(124, "getsid", "pid"),
      syscall<sys_gettid>(186, "gettid", ""),
      syscall<sys_exit_group>(231, "exit_group", "code"),
      syscall<sys_execveat>(
          322, "execveat",
          "directory:dirfd path arguments:in(strings) environment:in(strings) flags:at_flags")
          .partial("As execve."),
      syscall<sys_clone3>(435, "clone3", "arguments:in(CloneArguments) size")
          .partial("As clone, and no set_tid or cgroup."),
  };
  return kRows;
}

}  // namespace cordon::sentry
