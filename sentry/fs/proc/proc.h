#pragma once

#include "sentry/vfs/inode.h"

namespace cordon::sentry {

class PidNamespace;

// The root of a new /proc that shows the processes of `pids`.
InodeRef create_proc(Kernel& kernel, const std::shared_ptr<PidNamespace>& pids);

}  // namespace cordon::sentry
