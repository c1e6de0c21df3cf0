// Changing a file's mode, owner, times and size, with Linux's rules for who may.
#pragma once

#include "sentry/vfs/inode.h"

namespace cordon::sentry {

Result<void> change_mode(Task& task, const Path& path, uint32_t permissions);
// kNoId leaves an id as it is.
Result<void> change_owner(Task& task, const Path& path, Uid uid, Gid gid);
// As utimensat takes them: the nanoseconds may be UTIME_NOW or UTIME_OMIT.
Result<void> change_times(Task& task, const Path& path, Timespec accessed, Timespec modified);

// The rest are for a regular file that the task has been found fit to write.

// As truncate and fallocate do. EFBIG, with SIGXFSZ, for growth past RLIMIT_FSIZE. Take kFileData.
Result<void> change_size(Task& task, const Path& path, uint64_t size);
Result<void> change_space(Task& task, const Path& path, int mode, uint64_t offset, uint64_t size);
// Cuts a write at `offset` short at RLIMIT_FSIZE. EFBIG, with SIGXFSZ, if nothing is left of it.
Result<void> limit_write(Task& task, Source& source, uint64_t offset);
// Before the contents change: a program that somebody has rewritten loses its privileges.
Result<void> clear_set_ids(Task& task, Inode& inode);

}  // namespace cordon::sentry
