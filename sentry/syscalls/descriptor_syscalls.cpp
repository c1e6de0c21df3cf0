#include <fcntl.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <linux/sockios.h>

#include "sentry/abi/file.h"
#include "sentry/fs/events/dnotify.h"
#include "sentry/security/landlock.h"
#include "sentry/socket/socket_file.h"
#include "sentry/syscalls/row.h"
#include "sentry/tty/terminal_file.h"
#include "sentry/vfs/fd_table.h"
#include "sentry/vfs/file_locks.h"
#include "sentry/vfs/leases.h"
#include "sentry/vfs/permissions.h"
#include "sentry/vfs/signal_owner.h"

namespace cordon::sentry {
namespace {

using LockType = RangeLock::Type;
using OwnerKind = SignalOwner::Kind;

// What fcntl and ioctl return for a command that has no value.
Result<uint64_t> zero_unless(const Result<void>& result) {
  TRY(result);
  return uint64_t{0};
}

Result<void> sys_close(Task& task, Fd fd) {
  FileRef file = TRY(task.fds().get_even_if_path(fd));
  TRY(task.fds().close(fd));
  SocketFile::release(task, std::move(file));
  return {};
}

Result<void> sys_close_range(Task& task, uint32_t first, uint32_t last,
                             Flags<CLOSE_RANGE_UNSHARE | CLOSE_RANGE_CLOEXEC> flags) {
  TRY(flags.known_or(EINVAL));
  if (first > last) return Errno{EINVAL};
  if (flags.has(CLOSE_RANGE_UNSHARE) && task.resources.fds.use_count() > 1) {
    task.resources.fds = TRY(task.fds().copy());
  }
  if (flags.has(CLOSE_RANGE_CLOEXEC)) {
    task.fds().set_close_on_exec_range(first, last);
  } else {
    task.fds().close_range(first, last);
  }
  return {};
}

Result<Fd> sys_dup(Task& task, Fd fd) {
  return task.fds().add(task, TRY(task.fds().get_even_if_path(fd)), CloseOnExec{false});
}

Result<Fd> sys_dup3(Task& task, Fd old_fd, Fd new_fd, Flags<O_CLOEXEC> flags) {
  TRY(flags.known_or(EINVAL));
  if (old_fd == new_fd) return Errno{EINVAL};
  FileRef file = TRY(task.fds().get_even_if_path(old_fd));
  TRY(task.fds().replace(task, new_fd, std::move(file), CloseOnExec{flags.has(O_CLOEXEC)}));
  return new_fd;
}

Result<Fd> sys_dup2(Task& task, Fd old_fd, Fd new_fd) {
  if (old_fd != new_fd) return sys_dup3(task, old_fd, new_fd, {0});
  TRY(task.fds().get_even_if_path(old_fd));
  return old_fd;
}

Result<uint64_t> duplicate_from(Task& task, FileRef file, int32_t lowest, CloseOnExec cloexec) {
  if (static_cast<uint32_t>(lowest) >= task.process().limit(RLIMIT_NOFILE).soft) {
    return Errno{EINVAL};
  }
  const Fd fd = TRY(task.fds().reserve(task, Fd{lowest})).install(std::move(file), cloexec);
  return static_cast<uint64_t>(fd.value);
}

void set_flag(File& file, uint32_t flag, bool on) {
  file.set_flags(on ? file.flags() | flag : file.flags() & ~flag);
}

// A terminal with no owner signals its foreground group, or failing that the caller.
Result<void> choose_owner(const Task& task, const File& file, SignalOwner& owner) {
  const auto* terminal = dynamic_cast<const TerminalFile*>(&file);
  if (terminal == nullptr || owner.id(task.pids()) != Pid{}) return {};
  if (const auto group = terminal->foreground())
    return owner.set(task, OwnerKind::kGroup, group->id().in(task.pids()));
  return owner.set(task, OwnerKind::kProcess, task.process().pid());
}

// ENOTTY for a file that cannot signal.
Result<void> set_async(const Task& task, Fd fd, File& file, bool on) {
  if (on == ((file.flags() & O_ASYNC) != 0)) return {};
  if (!SignalOwner::supports(task, file)) return Errno{ENOTTY};
  SignalOwner& owner = *TRY(file.signal_owner());
  if (on) {
    TRY(choose_owner(task, file, owner));
    owner.start(task, fd);
  } else {
    owner.stop();
  }
  set_flag(file, O_ASYNC, on);
  return {};
}

Result<void> set_status_flags(Task& task, Fd fd, File& file, uint32_t flags) {
  constexpr uint32_t kChangeable = O_APPEND | O_NONBLOCK | O_DIRECT | O_NOATIME;
  if ((flags & ~file.flags() & O_NOATIME) != 0 &&
      !acts_as_owner(task.credentials(), TRY(file.inode().attributes(task)))) {
    return Errno{EPERM};
  }
  const FileType type = file.inode().type();
  if ((flags & ~file.flags() & O_DIRECT) != 0 && type != FileType::kRegular &&
      type != FileType::kFifo) {
    return Errno{EINVAL};
  }
  // Here, unlike in FIOASYNC, Linux ignores O_ASYNC on a file that cannot signal.
  const Result<void> async = set_async(task, fd, file, (flags & O_ASYNC) != 0);
  if (!async.failed_with(ENOTTY)) TRY(async);
  file.set_flags((file.flags() & ~kChangeable) | (flags & kChangeable));
  return {};
}

Result<uint64_t> control_signals(Task& task, File& file, int command, uint64_t argument) {
  SignalOwner& owner = *TRY(file.signal_owner());
  const auto number = static_cast<int32_t>(argument);
  switch (command) {
    case F_SETOWN:
      if (number == INT32_MIN) return Errno{EINVAL};
      return zero_unless(number < 0 ? owner.set(task, OwnerKind::kGroup, Pid{-number})
                                    : owner.set(task, OwnerKind::kProcess, Pid{number}));
    case F_GETOWN: {
      const int64_t id = owner.id(task.pids()).value;
      return static_cast<uint64_t>(owner.kind() == OwnerKind::kGroup ? -id : id);
    }
    case F_SETOWN_EX: {
      const FileOwner wanted = TRY(In<FileOwner>{{argument}}.read(task));
      if (wanted.kind < F_OWNER_TID || wanted.kind > F_OWNER_PGRP) return Errno{EINVAL};
      return zero_unless(owner.set(task, static_cast<OwnerKind>(wanted.kind), wanted.id));
    }
    case F_GETOWN_EX:
      return zero_unless(Out<FileOwner>{{argument}}.write(
          task, {static_cast<int32_t>(owner.kind()), owner.id(task.pids())}));
    case F_SETSIG:
      if (number != 0) TRY(Signal::from(number));
      owner.signal = number;
      return uint64_t{0};
    default: return static_cast<uint64_t>(owner.signal);
  }
}

Result<int64_t> origin_of(Task& task, File& file, int whence) {
  switch (whence) {
    case SEEK_SET: return 0;
    // A file that cannot seek is at 0.
    case SEEK_CUR: return static_cast<int64_t>(file.seek(task, 0, SEEK_CUR).value_or(0));
    case SEEK_END: return static_cast<int64_t>(TRY(file.inode().attributes(task)).size);
    default: return Errno{EINVAL};
  }
}

// A length of 0 reaches to the end of any file, and a negative one backwards from the start.
Result<RangeLock> decode_lock(Task& task, File& file, const Flock& given, bool owned_by_file) {
  const auto start = checked_add(TRY(origin_of(task, file, given.whence)), given.start);
  if (!start) return Errno{EOVERFLOW};
  if (*start < 0 || given.length < -*start) return Errno{EINVAL};
  const int64_t first = given.length < 0 ? *start + given.length : *start;
  std::optional<int64_t> last = given.length < 0 ? *start - 1 : INT64_MAX;
  if (given.length > 0) last = checked_add(*start, given.length - 1);
  if (!last) return Errno{EOVERFLOW};
  if (given.type < F_RDLCK || given.type > F_UNLCK) return Errno{EINVAL};
  if (owned_by_file && given.pid != Pid{}) return Errno{EINVAL};

  return RangeLock{.owner = owned_by_file ? LockOwner{&file} : LockOwner{&task.fds()},
                   .type = static_cast<LockType>(given.type),
                   .first = static_cast<uint64_t>(first),
                   .last = static_cast<uint64_t>(*last),
                   .pid = owned_by_file ? GlobalPid() : task.process().global_pid()};
}

Result<void> get_lock(Task& task, File& file, InOut<Flock> argument, bool owned_by_file) {
  Flock lock = TRY(argument.in().read(task));
  if (lock.type != F_RDLCK && lock.type != F_WRLCK) return Errno{EINVAL};
  const RangeLock wanted = TRY(decode_lock(task, file, lock, owned_by_file));
  lock.type = F_UNLCK;
  if (const std::optional<RangeLock> held = FileLocks::conflict(file.inode(), wanted)) {
    const uint64_t length = held->last == kMaxFileSize ? 0 : held->last - held->first + 1;
    lock = {.type = static_cast<int16_t>(held->type),
            .whence = SEEK_SET,
            .start = static_cast<int64_t>(held->first),
            .length = static_cast<int64_t>(length),
            .pid = held->pid == GlobalPid() ? Pid{-1} : held->pid.in(task.pids())};
  }
  return argument.out().write(task, lock);
}

Result<void> set_lock(Task& task, Fd fd, const FileRef& file, int command, In<Flock> argument) {
  const bool owned_by_file = command == F_OFD_SETLK || command == F_OFD_SETLKW;
  const bool wait = command == F_SETLKW || command == F_OFD_SETLKW;
  const RangeLock wanted = TRY(decode_lock(task, *file, TRY(argument.read(task)), owned_by_file));
  if (wanted.type == LockType::kShared && !file->readable()) return Errno{EBADF};
  if (wanted.type == LockType::kExclusive && !file->writable()) return Errno{EBADF};
  TRY(FileLocks::lock_range(task, file->inode(), wanted, wait));

  // If another thread closed the descriptor meanwhile, no later close would end this lock.
  if (!owned_by_file && task.fds().get(fd).value_or(nullptr) != file) {
    FileLocks::release(file->inode(), wanted.owner);
    return Errno{EBADF};
  }
  return {};
}

// The commands that a descriptor with O_PATH does not take.
Result<uint64_t> control_open_file(Task& task, Fd fd, int command, uint64_t argument) {
  const FileRef file = TRY(task.fds().get(fd));
  switch (command) {
    case F_SETFL:
      return zero_unless(set_status_flags(task, fd, *file, static_cast<uint32_t>(argument)));
    case F_GETLK:
    case F_OFD_GETLK:
      return zero_unless(get_lock(task, *file, {{argument}}, command == F_OFD_GETLK));
    case F_SETLK:
    case F_SETLKW:
    case F_OFD_SETLK:
    case F_OFD_SETLKW: return zero_unless(set_lock(task, fd, file, command, {{argument}}));
    case F_SETOWN:
    case F_GETOWN:
    case F_SETOWN_EX:
    case F_GETOWN_EX:
    case F_SETSIG:
    case F_GETSIG: return control_signals(task, *file, command, argument);
    case F_SETLEASE:
      if (static_cast<uint32_t>(argument) > F_UNLCK) return Errno{EINVAL};
      return zero_unless(Leases::set(task, *file, fd, static_cast<LockType>(argument)));
    case F_GETLEASE: return static_cast<uint64_t>(Leases::get(*file));
    case F_NOTIFY:
      return zero_unless(notify_by_signal(task, *file, fd, static_cast<uint32_t>(argument)));
    default: return file->control(task, command, argument);
  }
}

Result<uint64_t> sys_fcntl(Task& task, Fd fd, int command, uint64_t argument) {
  FileRef file = TRY(task.fds().get_even_if_path(fd));
  switch (command) {
    case F_DUPFD:
    case F_DUPFD_CLOEXEC:
      return duplicate_from(task, std::move(file), static_cast<int32_t>(argument),
                            CloseOnExec{command == F_DUPFD_CLOEXEC});
    case F_GETFD: return TRY(task.fds().close_on_exec(fd)).value ? uint64_t{FD_CLOEXEC} : 0;
    case F_SETFD:
      return zero_unless(task.fds().set_close_on_exec(fd, {(argument & FD_CLOEXEC) != 0}));
    case F_GETFL: return uint64_t{file->flags()};
    default: return control_open_file(task, fd, command, argument);
  }
}

Result<LockType> flock_type(int operation) {
  switch (operation & ~LOCK_NB) {
    case LOCK_SH: return LockType::kShared;
    case LOCK_EX: return LockType::kExclusive;
    case LOCK_UN: return LockType::kNone;
    default: return Errno{EINVAL};
  }
}

Result<void> sys_flock(Task& task, Fd fd, int operation) {
  const LockType type = TRY(flock_type(operation));
  const FileRef file = TRY(task.fds().get(fd));
  if (type != LockType::kNone && !file->readable() && !file->writable()) return Errno{EBADF};
  return FileLocks::lock_whole(task, *file, type, (operation & LOCK_NB) == 0);
}

Result<void> report_unread(Task& task, File& file, Out<int32_t> out) {
  const uint64_t size = TRY(file.inode().attributes(task)).size;
  return out.write(task, static_cast<int32_t>(size - TRY(file.seek(task, 0, SEEK_CUR))));
}

Result<uint64_t> sys_ioctl(Task& task, Fd fd, uint32_t request, Address argument) {
  const FileRef file = TRY(task.fds().get(fd));
  const In<int32_t> setting{argument};
  switch (request) {
    case FIOCLEX:
    case FIONCLEX: return zero_unless(task.fds().set_close_on_exec(fd, {request == FIOCLEX}));
    case FIONBIO: set_flag(*file, O_NONBLOCK, TRY(setting.read(task)) != 0); return uint64_t{0};
    case FIOASYNC: return zero_unless(set_async(task, fd, *file, TRY(setting.read(task)) != 0));
    case FIONREAD:
      if (file->inode().type() != FileType::kRegular) break;
      return zero_unless(report_unread(task, *file, {argument}));
    case FIOSETOWN:
    case SIOCSPGRP:
      if (file->inode().type() != FileType::kSocket) break;
      return control_signals(task, *file, F_SETOWN, static_cast<uint32_t>(TRY(setting.read(task))));
    case FIOGETOWN:
    case SIOCGPGRP: {
      if (file->inode().type() != FileType::kSocket) break;
      const auto owner = static_cast<int32_t>(TRY(control_signals(task, *file, F_GETOWN, 0)));
      return zero_unless(Out<int32_t>{argument}.write(task, owner));
    }
    default: break;
  }
  if (file->inode().type() == FileType::kCharacterDevice &&
      (file->rights & landlock::kControlDevice) == 0) {
    return Errno{EACCES};
  }
  return file->ioctl(task, request, argument);
}

}  // namespace

std::span<const Syscall> descriptor_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_close>(3, "close", "fd"),
      syscall<sys_ioctl>(16, "ioctl", "fd request:x32 argument")
          .partial("The generic requests, and those of terminals, pipes and sockets."),
      syscall<sys_dup>(32, "dup", "fd"),
      syscall<sys_dup2>(33, "dup2", "oldfd newfd"),
      syscall<sys_fcntl>(72, "fcntl", "fd command argument")
          .often_reads(2)
          .partial("No write hints. The host's own programs do not break a lease."),
      syscall<sys_flock>(73, "flock", "fd:file operation:flock_flags"),
      syscall<sys_dup3>(292, "dup3", "oldfd newfd flags:dup_flags"),
      syscall<sys_close_range>(436, "close_range", "first:fd last:fd flags:close_flags"),
  };
  return kRows;
}

}  // namespace cordon::sentry
