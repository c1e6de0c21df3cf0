// The platform of a sentry that runs inside a microVM. It calls the monitor itself, since a call
// that goes by way of the shim leaves the VM twice.
#pragma once

#include <memory>

#include "platform/platform.h"

namespace cordon::microvm {

// Fails unless a monitor has loaded this program.
Outcome<std::unique_ptr<platform::Platform>> create_client_platform();

std::unique_ptr<platform::Host> create_client_host();

}  // namespace cordon::microvm
