#pragma once

#include <memory>

#include "platform/reactor.h"

namespace cordon::platform {

// It makes all its descriptors at once, so that a filter installed later need not allow that.
std::unique_ptr<Reactor> create_asio_reactor();

}  // namespace cordon::platform
