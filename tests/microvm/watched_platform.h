#pragma once

#include "platform/platform.h"

namespace cordon::microvm::test {

// `inner`, except that it ends the process if the monitor reads a byte of the sentry's twice in one
// call. A race can show that only by luck. The first address space is taken for the sentry's.
std::unique_ptr<platform::Platform> watch_reads(platform::Platform& inner);

}  // namespace cordon::microvm::test
