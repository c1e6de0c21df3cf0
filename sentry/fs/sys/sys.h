#pragma once

#include "sentry/vfs/inode.h"

namespace cordon::sentry {

// The root of a new /sys.
InodeRef create_sys(Kernel& kernel);

}  // namespace cordon::sentry
