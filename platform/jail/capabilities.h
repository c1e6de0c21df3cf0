// In a set of capabilities, bit n is capability n. These allocate nothing, and so may be called
// between clone and exec.
#pragma once

#include <cstdint>

#include "platform/base/result.h"

namespace cordon::jail {

// Makes those that a Cell needs last across execve, whatever the uid of this thread, which has
// them.
Result<void> keep_capabilities_across_exec();

// Leaves this thread with those of `kept` that it has, and with no way to pass them on.
Result<void> drop_capabilities(uint64_t kept);

}  // namespace cordon::jail
