// Pipes and FIFOs.
#pragma once

#include "platform/base/arithmetic.h"
#include "sentry/vfs/file.h"

namespace cordon::sentry {

inline constexpr uint64_t kMaxUnprivilegedPipeSize = kMiB;  // fs.pipe-max-size

struct PipeEnds {
  FileRef reader;
  FileRef writer;
};

// Of `flags`, O_NONBLOCK goes to both ends and O_DIRECT to the writer.
Result<PipeEnds> create_pipe(Task& task, uint32_t flags);

// Opens the pipe behind a FIFO inode, making one if nobody has it open. `flags` are open's. May
// wait for the other end to be opened, so hold no sleeping mutex.
Result<FileRef> open_fifo(Task& task, const Path& path, uint32_t flags);

// For splice and its kind. Like any use of a file, these give EAGAIN where they would have to wait.

// Whether it is one of the sentry's own, and not a host's pipe that stands for a standard stream.
bool is_pipe(const File& file);
bool is_same_pipe(const File& one, const File& other);

// Offers `take` up to `limit` of a pipe's bytes, and removes as many as it took, unless `keeps`.
// `take` may give up the kernel lock, but must not wait for the guest: nobody else can read
// meanwhile.
Result<size_t> drain_pipe(File& pipe, size_t limit, bool keeps,
                          FunctionRef<Result<size_t>(Bytes)> take);
// Has `give` fill up to `limit` bytes of a pipe's free room. It may give up the kernel lock.
Result<size_t> fill_pipe(File& pipe, size_t limit, FunctionRef<Result<size_t>(MutableBytes)> give);

}  // namespace cordon::sentry
