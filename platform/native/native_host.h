#pragma once

#include <memory>

#include "platform/platform.h"

namespace cordon::platform {

// The Host of a sentry that runs as an ordinary Linux process.
std::unique_ptr<Host> create_native_host();

}  // namespace cordon::platform
