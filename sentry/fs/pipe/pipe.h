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

}  // namespace cordon::sentry
