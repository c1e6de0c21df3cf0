#pragma once

#include "sentry/vfs/inode.h"

namespace cordon::sentry {

// The root of a new /sys.
InodeRef create_sys(Kernel& kernel);
// The root of a new /sys/fs/cgroup.
InodeRef create_cgroup(Kernel& kernel);

}  // namespace cordon::sentry
