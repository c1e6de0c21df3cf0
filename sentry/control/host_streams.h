// Host descriptors that the launcher hands over as a command's stdio. Each belongs to the task's
// user, and can be opened again through /proc/self/fd, with no more access than `flags` has.
#pragma once

#include "platform/base/unique_fd.h"
#include "sentry/vfs/file.h"

namespace cordon::sentry {

// A regular file. This open file keeps its position in the host's, and so shares it with the
// caller's shell.
Result<FileRef> adopt_host_file(Task& task, UniqueFd fd, uint32_t flags);

// A non-blocking end of a pipe. It is closed with the guest's last file for it.
Result<FileRef> adopt_host_pipe(Task& task, UniqueFd fd, uint32_t flags);

}  // namespace cordon::sentry
