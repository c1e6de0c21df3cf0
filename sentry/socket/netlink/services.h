// The kernel's end of each netlink protocol.
#pragma once

#include "sentry/socket/netlink/messages.h"

namespace cordon::sentry {
class Network;
class Task;
}  // namespace cordon::sentry

namespace cordon::sentry::netlink {

// These keep the kernel lock. A failure takes the place of whatever they have put in `answer`, and
// the caller ends a dump.
Result<void> serve_route(const Task& task, const Network& network, const Request& request,
                         Answer& answer);
Result<void> serve_sock_diag(const Task& task, const Network& network, const Request& request,
                             Answer& answer);

}  // namespace cordon::sentry::netlink
