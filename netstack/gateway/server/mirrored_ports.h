#pragma once

#include <map>

#include "netstack/gateway/server/published_ports.h"

namespace cordon::gateway::server {

// The ports that the sentry has asked for. The launcher binds them in turn, and by then each that
// was cancelled earlier has been closed, so a guest can listen again at once.
class MirroredPorts {
 public:
  using Answer = std::function<void(const Mirrored&)>;

  MirroredPorts(Scope scope, UniqueFd binder, Flows& flows, Reception& reception, Answer answer);

  Result<void> start() { return watch_.set(binder_.fd(), EPOLLIN); }
  void add(const Mirror& request);
  // Does nothing for an id that is not a mirror's.
  void remove(FlowId id);
  // Takes no more clients, and binds no more ports.
  void stop();

 private:
  void ask_next();
  void hear();
  Result<void> serve(const Mirror& request, int32_t error, UniqueFd socket);
  void conclude(const Mirror& request, const Result<void>& result);

  Scope scope_;
  PacketSocket binder_;
  Flows& flows_;
  Reception& reception_;
  Answer answer_;
  Watch watch_;
  std::map<FlowId, HostPort> waiting_;
  std::optional<Mirror> asked_;  // It is still among those that wait, unless it was cancelled.
  std::map<FlowId, std::unique_ptr<PublishedPort>> open_;
  bool has_stopped_ = false;
};

}  // namespace cordon::gateway::server
