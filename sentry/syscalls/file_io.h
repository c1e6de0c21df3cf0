// Reading and writing a file as the calls do, with their waiting and their signals.
#pragma once

#include <sys/uio.h>

#include "sentry/syscalls/arguments.h"
#include "sentry/vfs/inode.h"

namespace cordon::sentry {

// Nothing stands for the file's own position.
using Offset = std::optional<uint64_t>;
using TransferFlags = Flags<RWF_HIPRI | RWF_DSYNC | RWF_SYNC | RWF_NOWAIT | RWF_APPEND>;

inline bool is_regular(const File& file) { return file.inode().type() == FileType::kRegular; }
bool lacks_offsets(Task& task, File& file);
// `direction` is kReadable or kWritable.
Result<FileRef> file_for(Task& task, Fd fd, Events direction, Offset offset);
Result<void> check_flags(const File& file, TransferFlags flags);

Result<size_t> read_from(Task& task, File& file, Sink& sink, Offset offset, TransferFlags flags);
Result<size_t> write_to(Task& task, File& file, Source& source, Offset offset, TransferFlags flags);
// One attempt, which does not wait. `offset` is where the first byte of `source` goes.
Result<size_t> write_once(Task& task, File& file, Source& source, Offset offset);

}  // namespace cordon::sentry
