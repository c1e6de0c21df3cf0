// The sentry's only way to host descriptors. Each function is one host call, retried on EINTR.
// The sentry's filter must allow whatever is added here.
#pragma once

#include <sys/stat.h>

#include "platform/base/bytes.h"
#include "platform/base/result.h"
#include "platform/base/unique_fd.h"

namespace cordon::host {

// At the descriptor's own offset, which they advance.
Result<size_t> read(int fd, MutableBytes into);
Result<size_t> write(int fd, Bytes from);

Result<size_t> read_at(int fd, MutableBytes into, uint64_t offset);
Result<size_t> write_at(int fd, Bytes from, uint64_t offset);
// At the end of the file, whatever others write to it. Leaves the descriptor's offset after the
// bytes.
Result<size_t> append(int fd, Bytes from);
Result<uint64_t> seek(int fd, int64_t offset, int whence);
Result<struct stat> status(int fd);
Result<void> truncate(int fd, uint64_t size);
Result<void> allocate(int fd, int mode, uint64_t offset, uint64_t size);
Result<void> sync(int fd);
// How many bytes a pipe or socket has for reading.
Result<size_t> bytes_waiting(int fd);
// Which of the poll `events` hold right now.
Result<uint32_t> poll_now(int fd, uint32_t events);

// A nameless file in host memory, of `size` zero bytes.
Result<UniqueFd> create_memory_file(uint64_t size);
// Gives back the free pages in the middle of the heap, which the allocator would keep.
void release_free_heap();

}  // namespace cordon::host
