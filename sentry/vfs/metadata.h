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

// Takes kFileData.
Result<void> change_size(Task& task, Inode& inode, uint64_t size);
// EFBIG, with SIGXFSZ, if `size` is past both the file's end and RLIMIT_FSIZE.
Result<void> check_growth(Task& task, Inode& inode, uint64_t size);
// Cuts a write at `offset` short at RLIMIT_FSIZE. EFBIG, with SIGXFSZ, if nothing is left of it.
Result<void> limit_write(Task& task, Source& source, uint64_t offset);
// Before the contents change: a program that somebody has rewritten loses its privileges.
Result<void> clear_set_ids(Task& task, Inode& inode);

}  // namespace cordon::sentry
