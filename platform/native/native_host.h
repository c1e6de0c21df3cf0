#pragma once

#include <memory>

#include "platform/platform.h"

namespace cordon::platform {

// The Host of a sentry that runs as an ordinary Linux process. It keeps up to so many threads whose
// work has ended, for the next.
std::unique_ptr<Host> create_native_host(size_t max_idle_threads = 8);

}  // namespace cordon::platform
