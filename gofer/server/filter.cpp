// The host calls that a gofer may make once it serves. A filter cannot see paths: those are bounded
// by the gofer's mount namespace and by Landlock.

#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <linux/fs.h>

#include "platform/jail/policy.h"

namespace cordon::jail {

Policy policy() {
  constexpr uint64_t kPlainMode = S_ISVTX | ACCESSPERMS;
  const auto node = [&](uint64_t type) { return arg(2).masked_is(0xffff & ~kPlainMode, type); };
  const auto only_int = [](unsigned index, uint64_t bits) {
    return arg(index).lacks(UINT32_MAX & ~bits);
  };

  std::vector<Rule> rules{
      allow(SYS_statx, "Attributes, for every lookup and listing."),
      allow(SYS_close, "Ends a request, or a pin."),
      allow(SYS_openat2, "Finds a file beneath an export, or makes one."),
      allow(SYS_recvmsg, {arg(2).is_int(MSG_CMSG_CLOEXEC)}, "Takes a request."),
      allow(SYS_sendmsg, {arg(2).is_int(MSG_NOSIGNAL)},
            "Answers. The channels are the only sockets."),
      allow(SYS_openat, {only_int(2, O_RDWR | O_PATH | O_CLOEXEC)},
            "Opens, by /proc/self/fd, a file whose type is known. Creates nothing."),
      allow(SYS_readlinkat, "The target of a symbolic link, which the sentry follows."),
      allow(SYS_getdents64, "Lists a directory."),
      allow(SYS_lseek, {arg(2).is_int(SEEK_SET)}, "Resumes a long listing."),
      allow(SYS_fstatfs, "Free space; and tells /proc and its kind from file systems of files."),

      allow(SYS_mkdirat, "Makes a directory in a writable export."),
      allow(SYS_symlinkat, "Makes a symbolic link there."),
      allow(SYS_mknodat, {node(S_IFIFO)}, "Makes the name of a FIFO. Never a device."),
      allow(SYS_mknodat, {node(S_IFSOCK)}, "Makes the name of a socket that the guest binds."),
      allow(SYS_linkat, {arg(4).is_int(AT_SYMLINK_FOLLOW)}, "Makes a hard link, by /proc/self/fd."),
      allow(SYS_unlinkat, "Removes a name."),
      allow(SYS_renameat, "Renames."),
      allow(SYS_renameat2, {only_int(4, RENAME_NOREPLACE | RENAME_EXCHANGE)},
            "Renames with flags. A whiteout would be a device."),
      allow(SYS_fchmodat, "The guest's chmod, which the sentry may not do."),
      allow(SYS_fchownat, {arg(4).is_int(AT_EMPTY_PATH)}, "The guest's chown; a new file's owner."),
      allow(SYS_utimensat, {arg(3).is_int(AT_EMPTY_PATH)}, "The guest's utimensat."),
      allow(SYS_ftruncate, "Truncates a file that the guest does not have open."),
      allow(SYS_fgetxattr,
            "The guest's getxattr; and whether a file to be written has capabilities."),
      allow(SYS_flistxattr, "The guest's listxattr, and copy-up."),
      allow(SYS_fsetxattr, "The guest's setxattr."),
      allow(SYS_fremovexattr, "The guest's removexattr."),
      allow(SYS_fsync, "The guest's fsync of a directory."),
      allow(SYS_syncfs, "The guest's syncfs."),
      allow(SYS_getrandom, "Seeds malloc."),

      allow(SYS_inotify_init1, {arg(0).is_int(IN_NONBLOCK | IN_CLOEXEC)},
            "For the guest's first watch on a shared mount."),
      allow(SYS_inotify_add_watch, "Watches a file, by /proc/self/fd."),
      allow(SYS_inotify_rm_watch, "Ends a watch."),
      allow(SYS_poll, "Waits for a request or a change."),
      allow(SYS_read, "Takes changes."),

      allow(SYS_brk, "The heap."),
      allow(SYS_mmap,
            {arg(2).is_int(PROT_READ | PROT_WRITE), arg(3).is_int(MAP_PRIVATE | MAP_ANONYMOUS)},
            "The heap's large blocks. Never code, never a file."),
      allow(SYS_munmap, "Frees them."),
      allow(SYS_write, {arg(0).is_int(STDERR_FILENO)}, "Reports its own failure."),
      allow(SYS_restart_syscall, "Resumes a call after a stop."),
      allow(SYS_exit_group, "Leaves when the sentry has gone."),
  };
  return {"gofer", Otherwise::kKillProcess, std::move(rules)};
}

}  // namespace cordon::jail
