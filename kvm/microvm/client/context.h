#pragma once

#include <memory>

#include "kvm/microvm/protocol/calls.h"
#include "platform/platform.h"

namespace cordon::microvm {

Result<std::unique_ptr<platform::Context>> create_client_context(Handle space);

}  // namespace cordon::microvm
