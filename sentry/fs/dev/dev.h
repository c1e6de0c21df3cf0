#pragma once

#include "sentry/vfs/inode.h"

namespace cordon::sentry {

// What Linux reports of its random generator once that is seeded.
inline constexpr int32_t kEntropyBits = 256;

// What /dev/urandom and getrandom give. A signal or a fault cuts it short.
Result<size_t> read_random(Task& task, Sink& sink);

// The root of a new /dev: a tmpfs with the usual devices and links, and the empty directories pts
// and shm. Its ptmx leads to pts/ptmx, so mount a devpts there.
Result<InodeRef> create_dev(Task& task);

}  // namespace cordon::sentry
