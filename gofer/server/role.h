#pragma once

#include "gofer/server/config.h"
#include "platform/base/channel.h"
#include "platform/jail/seccomp.h"

namespace cordon::gofer {

extern const jail::Program kFilter;

// Turns this process into a gofer: opens the exports, confines itself, and serves `channel` until
// the peer goes. Returns the status to leave with, by _exit.
//
// The process comes from jail::Role::start. If it cannot start serving, the reason goes to the
// peer, which gets it from Client::connect. Its second handle is the channel for Notices.
int run_gofer(const Config& config, Channel channel);

}  // namespace cordon::gofer
