// The Files that the VFS builds over an Inode's operations. `flags` are open's.
#pragma once

#include "sentry/vfs/file.h"

namespace cordon::sentry {

Result<FileRef> open_regular_file(Task& task, const Path& path, uint32_t flags);
Result<FileRef> open_directory_file(Task& task, const Path& path, uint32_t flags);
// For O_PATH: a file that only marks its place.
Result<FileRef> open_path_file(Task& task, const Path& path, uint32_t flags);

// Where lseek goes from `origin`. EINVAL if that is negative or too far.
Result<uint64_t> offset_from(uint64_t origin, int64_t distance);

}  // namespace cordon::sentry
