// AF_INET and AF_INET6: Linux's socket calls over the endpoints of the network stack.
#pragma once

#include "netstack/endpoints/tcp.h"
#include "sentry/abi/inet.h"
#include "sentry/socket/socket.h"

namespace cordon::sentry {

// TCP, UDP and ping. SOCK_RAW gives EPERM.
Result<SocketRef> create_inet_socket(Task& task, SocketKind kind);

// What the stack does not measure is 0.
TcpInfo describe_tcp(net::TcpState state, const net::TcpStatistics& statistics);

}  // namespace cordon::sentry
