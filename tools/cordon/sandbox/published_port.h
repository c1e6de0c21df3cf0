#pragma once

#include "netstack/gateway/policy/config.h"
#include "platform/base/unique_fd.h"

namespace cordon::sandbox {

// The host's socket for a publication: bound, non-blocking, and for TCP listening. The launcher
// makes it, so that a failure stops the command from starting and the gateway never has to bind.
Outcome<UniqueFd> open_published_port(const gateway::Publication& publication);
// The same for a mirror.
Result<UniqueFd> open_host_port(const gateway::HostPort& port);

}  // namespace cordon::sandbox
