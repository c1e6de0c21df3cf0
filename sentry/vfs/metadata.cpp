#include "sentry/vfs/metadata.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "sentry/kernel/task.h"
#include "sentry/vfs/mount.h"
#include "sentry/vfs/notify.h"
#include "sentry/vfs/permissions.h"

namespace cordon::sentry {
namespace {

// Every change of attributes comes through here.
Result<void> apply(Task& task, Inode& inode, const AttributeChange& change) {
  TRY(inode.set_attributes(task, change));
  if (change.permissions) inode.vfs.lacks_set_ids = false;
  return {};
}

// The same, for a change that was asked for.
Result<void> apply(Task& task, const Path& path, const AttributeChange& change) {
  TRY(apply(task, path.inode(), change));
  // Linux takes the setting of only one time for a read or a write.
  const bool has_one_time = change.accessed.has_value() != change.modified.has_value();
  const uint32_t use = change.accessed ? IN_ACCESS : IN_MODIFY;
  notify(*path.dentry, change.size || has_one_time ? use : IN_ATTRIB);
  return {};
}

Errno exceed_size_limit(Task& task) {
  raise_signal(task, SIGXFSZ);
  return Errno{EFBIG};
}

Result<void> check_growth(Task& task, Inode& inode, uint64_t size) {
  if (size <= task.process().limit(RLIMIT_FSIZE).soft) return {};
  if (size <= TRY(inode.attributes(task)).size) return {};
  return exceed_size_limit(task);
}

Result<std::optional<Timespec>> time_to_set(Timespec wanted, Timespec now) {
  if (wanted.nanoseconds == UTIME_OMIT) return std::optional<Timespec>();
  if (wanted.nanoseconds == UTIME_NOW) return std::optional(now);
  if (wanted.nanoseconds < 0 || wanted.nanoseconds >= 1'000'000'000) return Errno{EINVAL};
  return std::optional(wanted);
}

}  // namespace

Result<void> change_mode(Task& task, const Path& path, uint32_t permissions) {
  TRY(path.mount->check_writable());
  if (path.inode().type() == FileType::kSymlink) return Errno{EOPNOTSUPP};
  const Attributes file = TRY(path.inode().attributes(task));
  if (!acts_as_owner(task.credentials(), file)) return Errno{EPERM};
  if (!may_keep_setgid(task.credentials(), file)) permissions &= ~uint32_t{S_ISGID};
  return apply(task, path, {.permissions = permissions & ALLPERMS});
}

Result<void> change_owner(Task& task, const Path& path, Uid uid, Gid gid) {
  TRY(path.mount->check_writable());
  const Attributes file = TRY(path.inode().attributes(task));
  const Credentials& who = task.credentials();
  if (!who.has_over(file.uid, file.gid, CAP_CHOWN)) {
    const bool owner = who.uid.filesystem == file.uid;
    if (uid != kNoId && !(owner && uid == file.uid)) return Errno{EPERM};
    if (gid != kNoId && !(owner && (gid == file.gid || who.in_group(gid)))) return Errno{EPERM};
  }

  AttributeChange change;
  if (uid != kNoId) change.uid = uid;
  if (gid != kNoId) change.gid = gid;
  // Even for root, and even if the ids stay the same.
  const uint32_t permissions = without_set_ids(who, file);
  if (path.inode().type() != FileType::kDirectory && permissions != file.permissions) {
    if (!acts_as_owner(who, file)) return Errno{EPERM};
    change.permissions = permissions;
  }
  return apply(task, path, change);
}

Result<void> change_times(Task& task, const Path& path, Timespec accessed, Timespec modified) {
  const Timespec now = Timespec::from(task.kernel().realtime());
  AttributeChange change{.accessed_now = accessed.nanoseconds == UTIME_NOW,
                         .modified_now = modified.nanoseconds == UTIME_NOW};
  change.accessed = TRY(time_to_set(accessed, now));
  change.modified = TRY(time_to_set(modified, now));
  TRY(path.mount->check_writable());

  const Attributes file = TRY(path.inode().attributes(task));
  if (!acts_as_owner(task.credentials(), file)) {
    // Whoever may write a file may touch it, but not choose its times.
    if (!change.accessed_now || !change.modified_now) return Errno{EPERM};
    if (!permits(task.credentials(), path.inode().type(), file, kMayWrite)) return Errno{EACCES};
  }
  return apply(task, path, change);
}

Result<void> change_size(Task& task, const Path& path, uint64_t size) {
  Inode& inode = path.inode();
  const SleepingMutex::Guard guard(task, inode.vfs.mutex, LockRank::kFileData);
  TRY(check_growth(task, inode, size));
  TRY(clear_set_ids(task, inode));
  return apply(task, path, {.size = size});
}

Result<void> change_space(Task& task, const Path& path, int mode, uint64_t offset, uint64_t size) {
  Inode& inode = path.inode();
  const SleepingMutex::Guard guard(task, inode.vfs.mutex, LockRank::kFileData);
  if ((mode & FALLOC_FL_KEEP_SIZE) == 0) TRY(check_growth(task, inode, offset + size));
  TRY(clear_set_ids(task, inode));
  TRY(inode.allocate(task, mode, offset, size));
  notify(*path.dentry, IN_MODIFY);
  return {};
}

Result<void> limit_write(Task& task, Source& source, uint64_t offset) {
  const uint64_t limit = task.process().limit(RLIMIT_FSIZE).soft;
  if (offset >= limit) return exceed_size_limit(task);
  if (offset >= kMaxFileSize) return Errno{EFBIG};
  source.limit(std::min(limit, kMaxFileSize) - offset);
  return {};
}

Result<void> clear_set_ids(Task& task, Inode& inode) {
  if (inode.vfs.lacks_set_ids || task.credentials().has(CAP_FSETID)) return {};
  const Attributes file = TRY(inode.attributes(task));
  inode.vfs.lacks_set_ids = (file.permissions & (S_ISUID | S_ISGID)) == 0;
  const uint32_t permissions = without_set_ids(task.credentials(), file);
  if (permissions == file.permissions) return {};
  return apply(task, inode, {.permissions = permissions});
}

}  // namespace cordon::sentry
