// Moves bytes between a host descriptor and a cursor.
//
// Each of these gives up the kernel lock, so the caller keeps `fd` open by an owning reference.
// They return how far they moved the cursor, and fail only if that is nowhere.
#pragma once

#include "platform/base/arithmetic.h"
#include "sentry/mm/cursor.h"

namespace cordon::sentry {

// The most that one host call moves. A transfer ends with the first call that falls short, so
// limit the cursor to this where a second call might block, as on a pipe.
inline constexpr size_t kHostChunkSize = 64 * kKiB;

Result<size_t> read_host_at(Task& task, int fd, Sink& sink, uint64_t offset);
Result<size_t> write_host_at(Task& task, int fd, Source& source, uint64_t offset);

// At the descriptor's own offset. What a fault keeps from reaching `sink` is put back if the
// descriptor can seek, and is lost otherwise.
Result<size_t> read_host(Task& task, int fd, Sink& sink);
Result<size_t> write_host(Task& task, int fd, Source& source);
// At the end of a regular file, where it leaves the descriptor's offset.
Result<size_t> append_host(Task& task, int fd, Source& source);

}  // namespace cordon::sentry
