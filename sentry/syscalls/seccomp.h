#pragma once

#include "sentry/kernel/task.h"

namespace cordon::sentry {

// The seccomp call, which prctl has an older form of.
Result<uint64_t> control_filters(Task& task, uint32_t operation, uint32_t flags, Address argument);

}  // namespace cordon::sentry
