// The host's sockets on which clients call the guest.
#pragma once

#include "netstack/gateway/policy/config.h"
#include "netstack/gateway/server/flow.h"
#include "netstack/gateway/server/host_socket.h"

namespace cordon::gateway::server {

// What a published port asks of the server.
class Reception {
 public:
  virtual ~Reception() = default;

  // Fails if there may be no more flows.
  [[nodiscard]] virtual Result<void> check_room() const = 0;
  // Hands the sentry a client's flow, or tells the user why there is none.
  virtual void announce(const Arrived& arrival, Result<UniqueFd> flow) = 0;
};

class PublishedPort {
 public:
  // `socket` is bound, and for TCP listening. Destroying the port ends the flows of a UDP one,
  // which first send what the guest has left in them.
  static Result<std::unique_ptr<PublishedPort>> open(const Publication& publication,
                                                     HostSocket socket, Flows& flows,
                                                     Reception& reception);
  virtual ~PublishedPort() = default;

  // Takes no more from clients. Its flows can still answer them.
  virtual void stop() = 0;
};

}  // namespace cordon::gateway::server
