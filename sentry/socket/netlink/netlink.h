#pragma once

#include "sentry/socket/socket.h"

namespace cordon::sentry {

// NETLINK_ROUTE and NETLINK_SOCK_DIAG, which only report. Others give EPROTONOSUPPORT.
Result<SocketRef> create_netlink_socket(const Task& task, SocketKind kind);

// Gives a netlink socket a datagram, as mq_notify does. It is lost if there is no room.
void post_to_netlink(Socket& socket, Budget& heap, Bytes bytes);

}  // namespace cordon::sentry
