#pragma once

#include "netstack/endpoints/endpoint.h"
#include "sentry/socket/socket.h"

namespace cordon::sentry {

// What can be changed in /proc/sys/net.
struct NetSysctls {
  uint32_t max_backlog = kMaxListenBacklog;
  uint32_t first_unprivileged_port = 0;
  uint32_t first_ping_group = 0;
  uint32_t last_ping_group = INT32_MAX;

  // A socket takes these when it is made. On Linux it would follow later changes too.
  uint32_t first_local_port = net::kFirstEphemeralPort;
  uint32_t last_local_port = net::kLastEphemeralPort;
  uint32_t default_ttl = net::Settings().hop_limit;
  uint32_t keep_alive_idle = net::KeepAlive().idle;
  uint32_t keep_alive_interval = net::KeepAlive().interval;
  uint32_t keep_alive_count = net::KeepAlive().count;
};

}  // namespace cordon::sentry
