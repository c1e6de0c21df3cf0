#pragma once

#include "netstack/gateway/server/host_socket.h"
#include "netstack/gateway/server/limits.h"
#include "netstack/gateway/server/loop.h"

namespace cordon::gateway::server {

// Is called once, perhaps before the call that began the work returns. It may dispose of the
// caller, but not destroy it.
using Connected = std::function<void(Result<HostSocket>)>;

// Makes a TCP connection to the first of some addresses that takes it.
class Connector {
 public:
  Connector(Loop& loop, const Limits& limits, Connected connected);

  void start(std::vector<net::IpAddress> addresses, uint16_t port);

 private:
  void try_next();
  Result<void> begin_attempt(const net::IpAddress& address);
  void end_attempt(const Result<void>& result);
  void note(Errno error);

  const Limits& limits_;
  Connected connected_;
  std::vector<net::IpAddress> addresses_;
  size_t tried_ = 0;
  uint16_t port_ = 0;
  std::optional<Errno> error_;
  HostSocket socket_;
  Watch watch_;
  Timer timer_;
};

}  // namespace cordon::gateway::server
