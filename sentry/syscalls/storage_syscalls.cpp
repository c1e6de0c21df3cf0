// The calls on a file's size, on its space, and on when it reaches the disk.
#include <fcntl.h>

#include "sentry/security/landlock.h"
#include "sentry/syscalls/path_arguments.h"
#include "sentry/syscalls/row.h"
#include "sentry/vfs/leases.h"
#include "sentry/vfs/metadata.h"
#include "sentry/vfs/mount_namespace.h"
#include "sentry/vfs/permissions.h"

namespace cordon::sentry {
namespace {

Result<void> sys_truncate(Task& task, InString path, int64_t size) {
  if (size < 0) return Errno{EINVAL};
  const Path file = TRY(resolve_argument(task, kCurrentDirectory, path));
  Inode& inode = file.inode();
  if (inode.type() == FileType::kDirectory) return Errno{EISDIR};
  if (inode.type() != FileType::kRegular) return Errno{EINVAL};
  TRY(file.mount->check_writable());
  TRY(check_access(task, inode, kMayWrite));
  TRY(landlock::check(task.credentials(), file, landlock::kTruncate));
  TRY(Leases::clear_way(task, inode, /*writes=*/true, /*wait=*/true));
  const ContentClaim claim = TRY(ContentClaim::of(inode, ContentClaim::Use::kWrite));
  return change_size(task, file, static_cast<uint64_t>(size));
}

Result<void> sys_ftruncate(Task& task, Fd fd, int64_t size) {
  if (size < 0) return Errno{EINVAL};
  const FileRef file = TRY(task.fds().get(fd));
  if (file->inode().type() != FileType::kRegular || !file->writable()) return Errno{EINVAL};
  if ((file->rights & landlock::kTruncate) == 0) return Errno{EACCES};
  return change_size(task, file->path(), static_cast<uint64_t>(size));
}

bool is_allocation_mode(int mode) {
  const bool keeps_size = (mode & FALLOC_FL_KEEP_SIZE) != 0;
  switch (mode & ~FALLOC_FL_KEEP_SIZE) {
    case 0:
    case FALLOC_FL_ZERO_RANGE:
    case FALLOC_FL_UNSHARE_RANGE: return true;
    case FALLOC_FL_PUNCH_HOLE: return keeps_size;
    case FALLOC_FL_COLLAPSE_RANGE:
    case FALLOC_FL_INSERT_RANGE: return !keeps_size;
    default: return false;
  }
}

Result<void> sys_fallocate(Task& task, Fd fd, int mode, int64_t offset, int64_t size) {
  const FileRef file = TRY(task.fds().get(fd));
  if (offset < 0 || size <= 0) return Errno{EINVAL};
  if (!is_allocation_mode(mode)) return Errno{EOPNOTSUPP};
  if (!file->writable()) return Errno{EBADF};
  Inode& inode = file->inode();
  if (inode.type() == FileType::kFifo) return Errno{ESPIPE};
  if (inode.type() != FileType::kRegular) return Errno{ENODEV};
  if (!checked_add(offset, size)) return Errno{EFBIG};
  return change_space(task, file->path(), mode, static_cast<uint64_t>(offset),
                      static_cast<uint64_t>(size));
}

Result<void> sys_fsync(Task& task, Fd fd) {
  const FileRef file = TRY(task.fds().get(fd));
  return file->sync(task);
}

Result<void> sys_sync(Task& task) {
  const std::vector<std::shared_ptr<Mount>> mounts = task.namespaces().mounts->mounts();
  for (const auto& mount : mounts) {
    if (mount->flags().read_only) continue;
    ignore(mount->root()->inode()->file_system().sync(task));  // sync has no way to report it.
  }
  return {};
}

Result<void> sys_syncfs(Task& task, Fd fd) {
  const FileRef file = TRY(task.fds().get(fd));
  return file->inode().file_system().sync(task);
}

Result<void> sys_sync_file_range(
    Task& task, Fd fd, int64_t offset, int64_t size,
    Flags<SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER> flags) {
  const FileRef file = TRY(task.fds().get(fd));
  TRY(flags.known_or(EINVAL));
  if (offset < 0 || size < 0 || !checked_add(offset, size)) return Errno{EINVAL};
  const FileType type = file->inode().type();
  if (type != FileType::kRegular && type != FileType::kDirectory) return Errno{ESPIPE};
  // Starting to write without waiting for it is a hint.
  if (!flags.has(SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WAIT_AFTER)) return {};
  return file->inode().sync(task);
}

// These two are hints about the page cache, which is the host's to manage.
Result<void> sys_fadvise64(Task& task, Fd fd, int64_t /*offset*/, int64_t size, int advice) {
  const FileRef file = TRY(task.fds().get(fd));
  if (file->inode().type() == FileType::kFifo) return Errno{ESPIPE};
  if (size < 0 || advice < POSIX_FADV_NORMAL || advice > POSIX_FADV_NOREUSE) return Errno{EINVAL};
  return {};
}

Result<void> sys_readahead(Task& task, Fd fd, int64_t /*offset*/, int64_t size) {
  const FileRef file = TRY(task.fds().get_readable(fd));
  if (file->inode().type() != FileType::kRegular || size < 0) return Errno{EINVAL};
  return {};
}

}  // namespace

std::span<const Syscall> storage_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_fsync>(74, "fsync", "fd"),
      syscall<sys_fsync>(75, "fdatasync", "fd"),
      syscall<sys_truncate>(76, "truncate", "path size:offset"),
      syscall<sys_ftruncate>(77, "ftruncate", "fd:file size:offset"),
      syscall<sys_sync>(162, "sync", ""),
      syscall<sys_readahead>(187, "readahead", "fd:file offset size:offset"),
      syscall<sys_fadvise64>(221, "fadvise64", "fd:file offset size:offset advice:file_advice"),
      syscall<sys_sync_file_range>(277, "sync_file_range",
                                   "fd:file offset size:offset flags:sync_flags"),
      syscall<sys_fallocate>(285, "fallocate", "fd:file mode:allocate_flags offset size:offset"),
      syscall<sys_syncfs>(306, "syncfs", "fd"),
  };
  return kRows;
}

}  // namespace cordon::sentry
