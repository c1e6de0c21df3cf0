// A private file system that lasts as long as the sandbox.
#pragma once

#include <functional>

#include "platform/base/unique_fd.h"
#include "sentry/vfs/inode.h"

namespace cordon::sentry {

// Gives an empty file on disk that has no name, open for reading and writing. It may give up the
// kernel lock, and is called with mutexes up to kLayer held, so it takes none of those.
using ScratchFiles = std::function<Result<UniqueFd>(Task&)>;

struct TmpfsOptions {
  // Of the root directory.
  uint32_t permissions = 01777;
  Uid uid = 0;
  Gid gid = 0;
  // Where large files go. If there is none, or it fails, they stay in host memory.
  ScratchFiles scratch_files;
  // If not 0, its files may take this much, which is not counted against the sandbox's disk.
  uint64_t size = 0;
};

// The root of a new, empty file system.
Result<InodeRef> make_tmpfs(Kernel& kernel, TmpfsOptions options);

// A regular file that is in no directory and never goes to disk, as memfd_create makes.
Result<InodeRef> make_memory_file(Kernel& kernel, const NewNode& node, bool sealable);

}  // namespace cordon::sentry
