#pragma once

#include "sentry/socket/socket.h"

namespace cordon::sentry {

// NETLINK_ROUTE and NETLINK_SOCK_DIAG, which only report. Others give EPROTONOSUPPORT.
Result<SocketRef> create_netlink_socket(Kernel& kernel, SocketKind kind);

}  // namespace cordon::sentry
