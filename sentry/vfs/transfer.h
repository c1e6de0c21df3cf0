// The rules for blocking on a file, for partial transfers and for restarts.
#pragma once

#include "sentry/vfs/file.h"

namespace cordon::sentry {

// Tries `attempt` until it gives something other than EAGAIN, waiting for `events` in between,
// unless the file is non-blocking or `dont_wait` is set. The file's timeout ends the wait with
// EAGAIN. A signal ends it with kInterrupted, or with EINTR if there is a timeout.
Result<size_t> retry_until_ready(Task& task, File& file, Events events,
                                 FunctionRef<Result<size_t>()> attempt, bool dont_wait = false);

// The same, but goes on until `cursor` is used up, an attempt moves nothing, or the file would have
// to wait and may not. Once any bytes have moved, their count is the result, whatever ended it.
Result<size_t> transfer_all(Task& task, File& file, Events events, const Cursor& cursor,
                            FunctionRef<Result<size_t>()> attempt, bool dont_wait = false);

// For a write that has met EPIPE.
void raise_sigpipe(Task& task);

}  // namespace cordon::sentry
