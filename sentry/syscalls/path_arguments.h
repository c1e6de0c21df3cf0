// From the arguments of a file call to the place that they name.
#pragma once

#include <fcntl.h>

#include "sentry/syscalls/arguments.h"
#include "sentry/vfs/fd_table.h"
#include "sentry/vfs/resolve.h"

namespace cordon::sentry {

// What most calls that end in "at" know.
using AtFlags = Flags<AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH>;

inline Result<Path> resolve_argument(Task& task, Fd directory, InString path,
                                     uint32_t at_flags = 0) {
  return resolve(task, directory, TRY(path.read(task)), ResolveOptions::from_at_flags(at_flags));
}

// EBADF for O_PATH, which `place_of` accepts.
inline Result<Path> place_of_open_file(const Task& task, Fd fd) {
  return TRY(task.fds().get(fd))->path();
}

}  // namespace cordon::sentry
