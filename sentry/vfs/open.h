// Opening files, for the rest of the kernel as well as for the open calls.
#pragma once

#include <string_view>

#include "sentry/vfs/inode.h"

namespace cordon::sentry {

// Arguments of an open call that are known to make sense.
struct OpenRequest {
  uint32_t flags;
  uint32_t permissions;
  uint64_t restrictions = 0;  // The RESOLVE_* flags of openat2.

  // Both give EINVAL for flags that contradict one another. What does not apply is ignored by the
  // first, as by open, and refused by the second, as by openat2.
  static Result<OpenRequest> lenient(uint32_t flags, uint32_t permissions);
  static Result<OpenRequest> strict(uint64_t flags, uint64_t permissions);
};

// As openat, but for making a descriptor.
Result<FileRef> open_file(Task& task, Fd directory, std::string_view path,
                          const OpenRequest& request);
Result<FileRef> open_file(Task& task, Fd directory, std::string_view path, uint32_t flags,
                          uint32_t permissions = 0);

// Opens a file that has already been found, checking permissions as open does.
Result<FileRef> open_path(Task& task, const Path& path, uint32_t flags);

// As execveat finds its file: regular, executable by `task`, and not on a noexec mount. The result
// can be read and mapped even without read permission. `at_flags`: AT_EMPTY_PATH,
// AT_SYMLINK_NOFOLLOW.
Result<FileRef> open_executable(Task& task, Fd directory, std::string_view path, uint32_t at_flags);

bool allows_execution(const Mount& mount);

// A place for a file that has no name: a new inode owned by `task`, which /proc shows as "pipe:[7]"
// (kFifo), "socket:[7]" (kSocket) or "anon_inode:`name`" (kAnonymous). Charges the heap for the
// inode and a typical File, so a small object needs no Charge of its own.
Result<Path> anonymous_path(const Task& task, FileType type, std::string_view name = {});

// A place outside every mount namespace for an inode of some file system, such as a memfd. /proc
// shows it as exactly `description`.
Result<Path> detached_path(InodeRef inode, std::string description);

}  // namespace cordon::sentry
