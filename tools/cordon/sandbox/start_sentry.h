#pragma once

#include "platform/jail/role.h"
#include "tools/cordon/sandbox/isolation.h"

namespace cordon::sandbox {

// Starts the process that holds the sentry on this tier, and never on another. It gets `channel`,
// and whatever else the tier needs of the host.
Outcome<jail::Role> start_sentry(Isolation isolation, int channel,
                                 const jail::Surroundings& surroundings);

}  // namespace cordon::sandbox
