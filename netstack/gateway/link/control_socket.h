#pragma once

#include <deque>

#include "netstack/endpoints/environment.h"
#include "netstack/gateway/protocol/packet_socket.h"

namespace cordon::gateway {

// The sentry's end of the control socket. Requests that it has no room for wait here, in order.
//
// At most these wait: an Open for each flow, a Mirror for each port, Finished, and a Cancel for
// each request that had left. No more of those can come about until the queue has moved.
class ControlSocket {
 public:
  explicit ControlSocket(UniqueFd socket) : socket_(std::move(socket)) {}

  // The callback comes when there may be a notice or room. It must call `resume`.
  Result<void> listen(net::Environment& environment, std::function<void()> callback);
  void resume();

  [[nodiscard]] Result<PacketSocket::Message<Notice>> receive() const {
    return socket_.receive_message<Notice>();
  }
  // If the gateway has gone, `receive` will say so.
  void send(const Request& request);
  void cancel(FlowId id);

 private:
  void flush();

  PacketSocket socket_;
  std::unique_ptr<net::Environment::Watch> watch_;
  std::deque<Request> queue_;
};

}  // namespace cordon::gateway
