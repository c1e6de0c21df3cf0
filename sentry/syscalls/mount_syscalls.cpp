#include <sys/mount.h>

#include <linux/capability.h>

#include "sentry/fs/types.h"
#include "sentry/security/landlock.h"
#include "sentry/syscalls/groups.h"
#include "sentry/syscalls/path_arguments.h"
#include "sentry/syscalls/row.h"
#include "sentry/vfs/mount_namespace.h"

namespace cordon::sentry {
namespace {

constexpr uint64_t kNoSymlinks = 256;  // MS_NOSYMFOLLOW
constexpr uint64_t kPropagation = MS_SHARED | MS_PRIVATE | MS_SLAVE | MS_UNBINDABLE;

Result<MountNamespace*> changeable_mounts(const Task& task) {
  MountNamespace& mounts = *task.namespaces().mounts;
  TRY(landlock::check_mounting(task.credentials()));
  if (!task.credentials().has_in(*mounts.owner, CAP_SYS_ADMIN)) return Errno{EPERM};
  return &mounts;
}

Result<void> check_top(const MountNamespace& mounts, const Path& path) {
  if (!mounts.holds(*path.mount) || path.dentry != path.mount->root()) return Errno{EINVAL};
  return {};
}

// Those about access times are taken and not kept.
MountFlags flags_from(uint64_t bits) {
  const auto has = [&](uint64_t flag) { return (bits & flag) != 0; };
  return {has(MS_RDONLY), has(MS_NOSUID), has(MS_NODEV), has(MS_NOEXEC), has(kNoSymlinks)};
}

Result<std::string> read_if_given(const Task& task, InString text) {
  if (text.is_null()) return std::string();
  auto read = text.read(task);
  return read.failed_with(ENAMETOOLONG) ? Errno{EINVAL} : read;
}

Result<Path> find_source(Task& task, const std::string& source) {
  if (source.empty()) return Errno{EINVAL};
  return resolve(task, kCurrentDirectory, source);
}

// No mount propagates, so each kind of propagation comes to the same.
Result<void> change_propagation(const MountNamespace& mounts, const Path& target, uint64_t flags) {
  const uint64_t kind = flags & ~uint64_t{MS_REC | MS_SILENT};
  if (!std::has_single_bit(kind)) return Errno{EINVAL};
  return check_top(mounts, target);
}

Result<void> sys_mount(Task& task, InString source_in, InString target_in, InString type_in,
                       uint64_t flags, InString options_in) {
  const std::string type = TRY(read_if_given(task, type_in));
  const std::string source = TRY(read_if_given(task, source_in));
  const std::string options = TRY(read_if_given(task, options_in));
  const Path target = TRY(resolve_argument(task, kCurrentDirectory, target_in));
  if ((flags & MS_MGC_MSK) == MS_MGC_VAL) flags &= ~uint64_t{MS_MGC_MSK};
  MountNamespace& mounts = *TRY(changeable_mounts(task));

  if ((flags & MS_REMOUNT) != 0) {
    TRY(check_top(mounts, target));
    if (!flags_from(flags).includes(target.mount->locked_flags())) return Errno{EPERM};
    target.mount->set_flags(flags_from(flags));
  } else if ((flags & MS_BIND) != 0) {
    using enum MountNamespace::Submounts;
    TRY(mounts.bind(target, TRY(find_source(task, source)),
                    (flags & MS_REC) != 0 ? kKept : kLeftOut));
  } else if ((flags & kPropagation) != 0) {
    return change_propagation(mounts, target, flags);
  } else if ((flags & MS_MOVE) != 0) {
    return mounts.move(TRY(find_source(task, source)), target);
  } else {
    if (type_in.is_null()) return Errno{EINVAL};
    DentryRef root = TRY(make_file_system(task, type, options));
    TRY(mounts.attach(target, std::move(root),
                      {source.empty() ? "none" : source, flags_from(flags)}));
  }
  return {};
}

Result<void> sys_umount2(Task& task, InString path,
                         Flags<MNT_FORCE | MNT_DETACH | UMOUNT_NOFOLLOW> flags) {
  TRY(flags.known_or(EINVAL));
  Path top = TRY(resolve_argument(task, kCurrentDirectory, path,
                                  flags.has(UMOUNT_NOFOLLOW) ? AT_SYMLINK_NOFOLLOW : 0));
  // Even "." stands for what has since been mounted there.
  Mount::enter(top);
  return TRY(changeable_mounts(task))->detach(top, flags.has(MNT_DETACH));
}

Result<Path> find_directory(Task& task, InString path) {
  Path found = TRY(resolve_argument(task, kCurrentDirectory, path));
  if (found.inode().type() != FileType::kDirectory) return Errno{ENOTDIR};
  return found;
}

Result<void> sys_pivot_root(Task& task, InString new_root_in, InString put_old_in) {
  MountNamespace& mounts = *TRY(changeable_mounts(task));
  const Path new_root = TRY(find_directory(task, new_root_in));
  const Path put_old = TRY(find_directory(task, put_old_in));
  const Path old_root = task.fs().root;
  TRY(mounts.pivot(old_root, new_root, put_old));
  for (const auto& process : task.pids().outermost().processes()) {
    for (const Task* each : process->tasks()) {
      if (!each->resources.fs) continue;
      for (Path* place : {&each->fs().root, &each->fs().cwd}) {
        if (*place == old_root) *place = new_root;
      }
    }
  }
  return {};
}

// Linux's mount_attr.
struct MountChange {
  uint64_t set;
  uint64_t clear;
  uint64_t propagation;
  uint64_t users;
};

MountFlags changed_flags(MountFlags flags, const MountChange& change) {
  const auto apply = [&](bool& flag, uint64_t bit) {
    flag = (flag && (change.clear & bit) == 0) || (change.set & bit) != 0;
  };
  apply(flags.read_only, MOUNT_ATTR_RDONLY);
  apply(flags.no_setuid, MOUNT_ATTR_NOSUID);
  apply(flags.no_devices, MOUNT_ATTR_NODEV);
  apply(flags.no_execute, MOUNT_ATTR_NOEXEC);
  apply(flags.no_symlinks, MOUNT_ATTR_NOSYMFOLLOW);
  return flags;
}

Result<void> sys_mount_setattr(
    Task& task, Fd directory, InString path,
    Flags<AT_EMPTY_PATH | AT_RECURSIVE | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT> flags, InBytes in) {
  constexpr uint64_t kKnown = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV |
                              MOUNT_ATTR_NOEXEC | MOUNT_ATTR__ATIME | MOUNT_ATTR_NODIRATIME |
                              MOUNT_ATTR_NOSYMFOLLOW;
  TRY(flags.known_or(EINVAL));
  const auto change = TRY(in.read_extensible<MountChange>(task, sizeof(MountChange)));
  const MountNamespace& mounts = *TRY(changeable_mounts(task));
  if (((change.set | change.clear) & ~kKnown) != 0 || (change.propagation & ~kPropagation) != 0 ||
      std::popcount(change.propagation) > 1) {
    return Errno{EINVAL};
  }
  const Path top = TRY(resolve_argument(task, directory, path, flags.bits));
  TRY(check_top(mounts, top));
  const auto changed = flags.has(AT_RECURSIVE) ? mounts.subtree(top) : std::vector{top.mount};
  for (const auto& mount : changed) {
    if (!changed_flags(mount->flags(), change).includes(mount->locked_flags())) return Errno{EPERM};
  }
  for (const auto& mount : changed) mount->set_flags(changed_flags(mount->flags(), change));
  return {};
}

}  // namespace

std::span<const Syscall> mount_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_pivot_root>(155, "pivot_root", "new_root put_old"),
      syscall<sys_mount>(
          165, "mount",
          "source target type:in(file_system_type) flags:mount_flags options:in(mount_options)")
          .partial("Binds, moves, remounts, tmpfs, proc, sysfs, devpts, mqueue and cgroup2. Mounts "
                   "never propagate, and a tmpfs has the sandbox's limits whatever its size. The "
                   "sandbox's own mounts keep their restrictions."),
      syscall<sys_umount2>(166, "umount2", "target flags:unmount_flags")
          .partial("No MNT_EXPIRE. The sandbox's own mounts give EINVAL."),
      syscall<sys_mount_setattr>(442, "mount_setattr",
                                 "dirfd path flags:mount_scope change:in(MountChange) size")
          .partial("No mapping of ids."),
  };
  return kRows;
}

}  // namespace cordon::sentry
