#pragma once

#include "netstack/gateway/protocol/packet_socket.h"

namespace cordon::sandbox {

// Binds the host's ports that a container's gateway asks for, as far as its scope allows.
class Binder {
 public:
  struct Rights {
    gateway::Scope scope = gateway::Scope::kPolicy;
    bool has_low_ports = false;  // Those that the host keeps for root.
  };

  // With the gateway's end.
  static Result<std::pair<Binder, UniqueFd>> create(Rights rights);

  [[nodiscard]] int fd() const { return socket_.fd(); }
  // Answers one request, if one has come. Fails if the gateway has gone, has sent anything else,
  // or does not read its answers.
  Result<void> serve() const;

 private:
  Binder(Rights rights, UniqueFd socket) : rights_(rights), socket_(std::move(socket)) {}

  [[nodiscard]] Result<UniqueFd> bind(const gateway::HostPort& port) const;

  Rights rights_;
  gateway::PacketSocket socket_;
};

}  // namespace cordon::sandbox
