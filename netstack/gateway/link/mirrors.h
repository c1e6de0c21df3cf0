#pragma once

#include <functional>
#include <map>
#include <vector>

#include "netstack/endpoints/uplink.h"
#include "netstack/gateway/protocol/messages.h"

namespace cordon::gateway {

// Which of the host's ports the guest's services need, and how asking for each has gone. Services
// that need the same port share it.
class Mirrors {
 public:
  struct Requests {
    std::function<FlowId(const HostPort&)> ask;
    std::function<void(FlowId)> cancel;
  };

  Mirrors(Scope scope, Requests requests) : scope_(scope), requests_(std::move(requests)) {}

  // Each `add` takes one `remove`.
  void add(const net::Service& service);
  void remove(const net::Service& service);
  // EAGAIN until the host has answered. EADDRINUSE or EACCES if the guest could not have had the
  // port as a process of the host's.
  [[nodiscard]] Result<void> status(const net::Service& service) const;

  // The request may have been cancelled since.
  void note_answer(FlowId id, Errno error);

 private:
  struct Port {
    FlowId id{};
    size_t users = 0;
    Errno error;
  };
  struct Need {
    std::vector<HostPort> ports;
    size_t users = 0;
  };

  [[nodiscard]] std::vector<HostPort> ports_for(const net::Service& service) const;
  [[nodiscard]] bool has(const HostPort& port) const;

  Scope scope_;
  Requests requests_;
  std::map<net::Service, Need> needs_;
  std::map<HostPort, Port> ports_;
  std::map<FlowId, HostPort> unanswered_;
};

}  // namespace cordon::gateway
