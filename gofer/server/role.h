#pragma once

#include "gofer/server/config.h"
#include "platform/base/channel.h"

namespace cordon::gofer {

// Turns this process into a gofer: opens the exports, confines itself, and serves `channel` until
// the peer goes. Returns the status to leave with, by _exit.
//
// The process must have one thread, the caller's own view of the host (the gofer makes its own
// namespaces), and no descriptors but the channel and the standard three. If it cannot start, the
// reason goes to the peer, which gets it from Client::connect.
int run_gofer(const Config& config, Channel channel);

}  // namespace cordon::gofer
