#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>

#include <linux/securebits.h>

#include "sentry/abi/file.h"
#include "sentry/syscalls/path_arguments.h"
#include "sentry/syscalls/row.h"
#include "sentry/vfs/mount_namespace.h"
#include "sentry/vfs/permissions.h"

namespace cordon::sentry {
namespace {

using StatFlags = Flags<AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT | AT_STATX_SYNC_TYPE>;

constexpr uint32_t kBlockSize = 4096;

uint32_t mode_of(const Inode& inode, const Attributes& file) {
  return type_bits(inode.type()) | file.permissions;
}

Result<void> report_stat(Task& task, Inode& inode, Out<Stat> out) {
  const Attributes file = TRY(inode.attributes(task));
  return out.write(task, {.device = file.device,
                          .number = file.number,
                          .links = file.links,
                          .mode = mode_of(inode, file),
                          .uid = task.users().uids.shown(file.uid),
                          .gid = task.users().gids.shown(file.gid),
                          .represented_device = file.represented_device,
                          .size = file.size,
                          .block_size = kBlockSize,
                          .blocks = file.blocks,
                          .accessed = file.accessed,
                          .modified = file.modified,
                          .changed = file.changed});
}

Result<void> sys_fstat(Task& task, Fd fd, Out<Stat> out) {
  const FileRef file = TRY(task.fds().get_even_if_path(fd));
  return report_stat(task, file->inode(), out);
}

Result<void> sys_newfstatat(Task& task, Fd directory, InString path, Out<Stat> out,
                            StatFlags flags) {
  TRY(flags.known_or(EINVAL));
  const Path found = TRY(resolve_argument(task, directory, path, flags.bits));
  return report_stat(task, found.inode(), out);
}

Result<void> sys_stat(Task& task, InString path, Out<Stat> out) {
  return sys_newfstatat(task, kCurrentDirectory, path, out, {0});
}

Result<void> sys_lstat(Task& task, InString path, Out<Stat> out) {
  return sys_newfstatat(task, kCurrentDirectory, path, out, {AT_SYMLINK_NOFOLLOW});
}

Statx::Device split_device(uint64_t device) { return {major(device), minor(device)}; }

Result<void> sys_statx(Task& task, Fd directory, InString path, StatFlags flags, uint32_t mask,
                       Out<Statx> out) {
  TRY(flags.known_or(EINVAL));
  if ((flags.bits & AT_STATX_SYNC_TYPE) == AT_STATX_SYNC_TYPE) return Errno{EINVAL};
  if ((mask & STATX__RESERVED) != 0) return Errno{EINVAL};
  const Path found = TRY(resolve_argument(task, directory, path, flags.bits));
  const Attributes file = TRY(found.inode().attributes(task));
  const bool mount_root = found.dentry == found.mount->root();
  return out.write(task, {.mask = STATX_BASIC_STATS | STATX_MNT_ID,
                          .block_size = kBlockSize,
                          .attributes = mount_root ? uint64_t{STATX_ATTR_MOUNT_ROOT} : 0,
                          .links = file.links,
                          .uid = task.users().uids.shown(file.uid),
                          .gid = task.users().gids.shown(file.gid),
                          .mode = static_cast<uint16_t>(mode_of(found.inode(), file)),
                          .number = file.number,
                          .size = file.size,
                          .blocks = file.blocks,
                          .attributes_mask = STATX_ATTR_MOUNT_ROOT,
                          .accessed = file.accessed,
                          .changed = file.changed,
                          .modified = file.modified,
                          .represented_device = split_device(file.represented_device),
                          .device = split_device(file.device),
                          .mount_id = found.mount->id()});
}

uint64_t statfs_flags(const MountFlags& mount) {
  uint64_t flags = 0x20;  // ST_VALID: this field is filled in.
  if (mount.read_only) flags |= ST_RDONLY;
  if (mount.no_setuid) flags |= ST_NOSUID;
  if (mount.no_devices) flags |= ST_NODEV;
  if (mount.no_execute) flags |= ST_NOEXEC;
  if (mount.no_symlinks) flags |= 0x2000;  // ST_NOSYMFOLLOW
  return flags;
}

Result<void> report_statfs(Task& task, const Path& path, Out<Statfs> out) {
  FileSystem& file_system = path.inode().file_system();
  const FileSystemUsage usage = TRY(file_system.usage(task));
  return out.write(task, {.magic = file_system.magic(),
                          .block_size = kBlockSize,
                          .blocks = usage.total_bytes / kBlockSize,
                          .free_blocks = usage.free_bytes / kBlockSize,
                          .available_blocks = usage.free_bytes / kBlockSize,
                          .files = usage.total_files,
                          .free_files = usage.free_files,
                          .id = file_system.device(),
                          .max_name_size = kMaxNameSize,
                          .fragment_size = kBlockSize,
                          .flags = statfs_flags(path.mount->flags())});
}

Result<void> sys_statfs(Task& task, InString path, Out<Statfs> out) {
  return report_statfs(task, TRY(resolve_argument(task, kCurrentDirectory, path)), out);
}

Result<void> sys_fstatfs(Task& task, Fd fd, Out<Statfs> out) {
  const FileRef file = TRY(task.fds().get_even_if_path(fd));
  return report_statfs(task, file->path(), out);
}

Result<void> sys_ustat(Task& task, uint32_t device, Out<DeviceUsage> out) {
  for (const auto& mount : task.namespaces().mounts->mounts()) {
    const InodeRef root = mount->root()->inode();
    if (root->file_system().device() != device) continue;
    const FileSystemUsage usage = TRY(root->file_system().usage(task));
    return out.write(
        task, {std::min<uint64_t>(usage.free_bytes / kBlockSize, INT32_MAX), usage.free_files});
  }
  return Errno{EINVAL};
}

// access asks on behalf of whoever started a set-user-id program.
Credentials as_real_user(Credentials who) {
  who.uid.filesystem = who.uid.real;
  who.gid.filesystem = who.gid.real;
  if ((who.secure_bits & SECBIT_NO_SETUID_FIXUP) == 0) {
    who.effective = who.uid.real == who.user_namespace->root() ? who.permitted : 0;
  }
  return who;
}

Result<void> sys_faccessat2(Task& task, Fd directory, InString path, Access access,
                            Flags<AT_EACCESS | AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH> flags) {
  if ((access & ~(kMayRead | kMayWrite | kMayExecute)) != 0) return Errno{EINVAL};
  TRY(flags.known_or(EINVAL));
  const Credentials who =
      flags.has(AT_EACCESS) ? task.credentials() : as_real_user(task.credentials());
  ResolveOptions options = ResolveOptions::from_at_flags(flags.bits);
  options.credentials = &who;
  const Path found = TRY(resolve(task, directory, TRY(path.read(task)), options));
  if (access == 0) return {};

  const FileType type = found.inode().type();
  if ((access & kMayExecute) != 0 && type == FileType::kRegular &&
      found.mount->flags().no_execute) {
    return Errno{EACCES};
  }
  // Writing to a device, a FIFO or a socket changes nothing in its file system.
  const bool stored =
      type == FileType::kRegular || type == FileType::kDirectory || type == FileType::kSymlink;
  if ((access & kMayWrite) != 0 && stored) TRY(found.mount->check_writable());
  return check_access(task, who, found.inode(), access);
}

Result<void> sys_faccessat(Task& task, Fd directory, InString path, Access access) {
  return sys_faccessat2(task, directory, path, access, {0});
}

Result<void> sys_access(Task& task, InString path, Access access) {
  return sys_faccessat(task, kCurrentDirectory, path, access);
}

Result<size_t> sys_readlinkat(Task& task, Fd directory, InString path, Address buffer,
                              int32_t size) {
  if (size <= 0) return Errno{EINVAL};
  const std::string text = TRY(path.read(task));
  const Path link = TRY(resolve(task, directory, text, {.follow = false, .allow_empty = true}));
  if (link.inode().type() != FileType::kSymlink) return Errno{text.empty() ? ENOENT : EINVAL};

  const std::string target = TRY(link.inode().read_link(task));
  const Bytes part = text_bytes(std::string_view(target).substr(0, static_cast<size_t>(size)));
  TRY(task.copy_out(buffer, part));
  return part.size();
}

Result<size_t> sys_readlink(Task& task, InString path, Address buffer, int32_t size) {
  return sys_readlinkat(task, kCurrentDirectory, path, buffer, size);
}

}  // namespace

std::span<const Syscall> stat_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_stat>(4, "stat", "path stat"),
      syscall<sys_fstat>(5, "fstat", "fd stat"),
      syscall<sys_lstat>(6, "lstat", "path stat"),
      syscall<sys_access>(21, "access", "path mode:access_mode"),
      syscall<sys_readlink>(89, "readlink", "path buffer:out(data) size:i32=size(buffer)"),
      syscall<sys_ustat>(136, "ustat", "device usage"),
      syscall<sys_statfs>(137, "statfs", "path statfs"),
      syscall<sys_fstatfs>(138, "fstatfs", "fd statfs"),
      syscall<sys_newfstatat>(262, "newfstatat", "dirfd path stat flags:stat_flags"),
      syscall<sys_readlinkat>(267, "readlinkat",
                              "dirfd path buffer:out(data) size:i32=size(buffer)"),
      syscall<sys_faccessat>(269, "faccessat", "dirfd path mode:access_mode"),
      syscall<sys_statx>(332, "statx", "dirfd path flags:stat_flags mask:statx_mask statx"),
      syscall<sys_faccessat2>(439, "faccessat2", "dirfd path mode:access_mode flags:access_flags"),
  };
  return kRows;
}

}  // namespace cordon::sentry
