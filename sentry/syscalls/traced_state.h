// The ptrace requests that read and change a stopped task.
#pragma once

#include "sentry/kernel/task.h"

namespace cordon::sentry {

// `target` takes requests from `task`. EIO for a request that is not one of these.
Result<uint64_t> access_traced_state(Task& task, Task& target, int64_t request, Address address,
                                     Address data);

}  // namespace cordon::sentry
