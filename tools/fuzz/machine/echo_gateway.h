// An honest gateway, to a world where the port says what happens. The real one is a target of its
// own.
//
//   53      never answers           8001    takes the connection, and then does not read
//   80      refuses                 others  send back what they get
#pragma once

#include <list>

#include "netstack/gateway/protocol/packet_socket.h"

namespace cordon::fuzz {

class EchoGateway {
 public:
  EchoGateway();

  UniqueFd take_socket() { return std::move(other_end_); }
  // A client calls the guest's port 8000.
  void call(net::Protocol protocol);
  // Closes the oldest flow, after sending it `last_frame`.
  void drop_flow(gateway::Frame last_frame);
  void announce_end();

 private:
  void serve();
  // Sends `notice` with a new flow.
  void open_flow(const gateway::Notice& notice, bool echoes);

  gateway::PacketSocket control_{UniqueFd()};
  UniqueFd other_end_;
  std::list<gateway::PacketSocket> flows_;
};

}  // namespace cordon::fuzz
