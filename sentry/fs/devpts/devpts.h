#pragma once

#include "sentry/vfs/inode.h"

namespace cordon::sentry {

// The most ptys in one devpts.
inline constexpr uint32_t kMaxPtys = 4096;

// The root of a new devpts, with ptys of its own. Opening its ptmx makes one.
InodeRef create_devpts(Kernel& kernel);

}  // namespace cordon::sentry
