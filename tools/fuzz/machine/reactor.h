#pragma once

#include "platform/platform.h"

namespace cordon::fuzz {

// Waits by `host`'s clock, for the descriptors of descriptors.h.
std::unique_ptr<platform::Reactor> create_virtual_reactor(platform::Host& host);

}  // namespace cordon::fuzz
