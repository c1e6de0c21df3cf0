#pragma once

#include "sentry/vfs/inode.h"

namespace cordon::sentry {

class PidNamespace;
class Process;

// The root of a new /proc that shows the processes of `pids`.
InodeRef create_proc(Kernel& kernel, const std::shared_ptr<PidNamespace>& pids);

// The process whose directory in a /proc this is. EBADF for another file, and ESRCH if it has gone.
Result<std::shared_ptr<Process>> process_of_directory(const Inode& inode);

}  // namespace cordon::sentry
