// Calls by which one process looks into another.
#include <fcntl.h>

#include <linux/kcmp.h>

#include "sentry/fs/events/pid_file.h"
#include "sentry/mm/memory.h"
#include "sentry/syscalls/groups.h"
#include "sentry/syscalls/row.h"
#include "sentry/vfs/fd_table.h"

namespace cordon::sentry {
namespace {

Result<Fd> sys_pidfd_open(Task& task, Pid pid, Flags<O_NONBLOCK> flags) {
  TRY(flags.known_or(EINVAL));
  if (pid.value <= 0) return Errno{EINVAL};
  const auto process = task.pids().find_process(pid);
  if (!process) return Errno{task.pids().find_task(pid) ? ENOENT : ESRCH};
  return task.fds().add(task, TRY(PidFile::create(task, process, flags.bits)), CloseOnExec{true});
}

Result<Fd> sys_pidfd_getfd(Task& task, Fd process, Fd theirs, Flags<0> flags) {
  TRY(flags.known_or(EINVAL));
  const Task& target = TRY(PidFile::process_of(*TRY(task.fds().get(process))))->leader();
  if (!task.may_trace(target)) return Errno{EPERM};
  if (!target.resources.fds) return Errno{ESRCH};
  return task.fds().add(task, TRY(target.fds().get_even_if_path(theirs)), CloseOnExec{true});
}

Result<std::shared_ptr<Memory>> memory_of(const Task& task, Pid pid) {
  const auto target = task.pids().find_task(pid);
  if (!target || !target->resources.memory) return Errno{ESRCH};
  if (!task.may_trace(*target)) return Errno{EPERM};
  return target->resources.memory;
}

// Stops at the first fault on either side.
Result<size_t> copy_across(Task& task, Source& source, Sink& sink) {
  std::vector<std::byte> buffer(std::min({source.remaining(), sink.remaining(), 64 * kKiB}));
  const auto step = [&]() -> Result<size_t> {
    return sink.put(Bytes(buffer).first(TRY(source.take(buffer))));
  };
  while (source.remaining() != 0 && sink.remaining() != 0 && !task.is_killed()) {
    const Result<size_t> moved = unlocked(task, step);
    if (!moved.ok() && sink.done() == 0) return moved;
    if (moved.value_or(0) < buffer.size()) break;
  }
  return sink.done();
}

Result<size_t> sys_process_vm_readv(Task& task, Pid pid, OutIovecs ours, InIovecs theirs,
                                    uint64_t flags) {
  if (flags != 0) return Errno{EINVAL};
  Sink sink = TRY(ours.sink(task));
  if (sink.remaining() == 0) return size_t{0};
  Source source = TRY(theirs.source(task));
  const auto memory = TRY(memory_of(task, pid));
  source.redirect(memory->space());
  return copy_across(task, source, sink);
}

Result<size_t> sys_process_vm_writev(Task& task, Pid pid, InIovecs ours, OutIovecs theirs,
                                     uint64_t flags) {
  if (flags != 0) return Errno{EINVAL};
  Source source = TRY(ours.source(task));
  if (source.remaining() == 0) return size_t{0};
  Sink sink = TRY(theirs.sink(task));
  const auto memory = TRY(memory_of(task, pid));
  sink.redirect(memory->space());
  return copy_across(task, source, sink);
}

Result<const void*> resource_of(const Task& task, int32_t kind, uint64_t index) {
  const Task::Resources& resources = task.resources;
  switch (kind) {
    case KCMP_FILE:
      if (!resources.fds) return Errno{EBADF};
      return TRY(task.fds().get_even_if_path(Fd{static_cast<int32_t>(index)})).get();
    case KCMP_VM: return resources.memory.get();
    case KCMP_FILES: return resources.fds.get();
    case KCMP_FS: return resources.fs.get();
    case KCMP_SIGHAND: return task.process().actions.get();
    case KCMP_IO: return nullptr;  // No task has such a context.
    case KCMP_SYSVSEM: return resources.semaphore_undo.get();
    case KCMP_EPOLL_TFD: return Errno{EOPNOTSUPP};
    default: return Errno{EINVAL};
  }
}

// An order would tell of the sentry's addresses, so this gives Linux's answer for "unequal, in no
// order".
Result<int32_t> sys_kcmp(Task& task, Pid first, Pid second, int32_t kind, uint64_t first_index,
                         uint64_t second_index) {
  constexpr int32_t kUnordered = 3;
  const auto one = task.pids().find_task(first);
  const auto other = task.pids().find_task(second);
  if (!one || !other) return Errno{ESRCH};
  if (!task.may_trace(*one) || !task.may_trace(*other)) return Errno{EPERM};
  const void* resource = TRY(resource_of(*one, kind, first_index));
  return resource == TRY(resource_of(*other, kind, second_index)) ? 0 : kUnordered;
}

}  // namespace

std::span<const Syscall> inspection_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_process_vm_readv>(310, "process_vm_readv",
                                    "pid ours our_count theirs their_count flags"),
      syscall<sys_process_vm_writev>(311, "process_vm_writev",
                                     "pid ours our_count theirs their_count flags"),
      syscall<sys_kcmp>(312, "kcmp", "first second kind:comparison first_index:fd second_index:fd")
          .partial("Tells equal from unequal, and gives no order. No KCMP_EPOLL_TFD."),
      syscall<sys_pidfd_open>(434, "pidfd_open", "pid flags:pidfd_flags")
          .returns("pidfd")
          .partial("No PIDFD_THREAD, and no ioctls."),
      syscall<sys_pidfd_getfd>(438, "pidfd_getfd", "process:pidfd theirs flags"),
  };
  return kRows;
}

}  // namespace cordon::sentry
