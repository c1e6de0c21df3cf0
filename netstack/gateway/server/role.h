#pragma once

#include "netstack/gateway/policy/config.h"
#include "platform/base/channel.h"
#include "platform/jail/seccomp.h"

namespace cordon::gateway {

extern const jail::Program kFilter;

// Turns this process into a gateway: reads the host's resolv.conf and hosts file, confines itself,
// and serves until it has finished or the sentry has gone. Returns the status to leave with, by
// _exit.
//
// The process comes from jail::Role::start, with the handles that Config lists; `launcher` is the
// first. If it cannot start serving, the reason goes there in the Start, and the status is 1.
int run_gateway(const Config& config, Channel launcher);

}  // namespace cordon::gateway
