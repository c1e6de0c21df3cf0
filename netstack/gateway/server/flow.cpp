#include "netstack/gateway/server/flow.h"

#include "platform/base/host_io.h"

namespace cordon::gateway::server {

Flow::Flow(Flows& flows, PacketSocket guest)
    : flows_(flows),
      guest_(std::move(guest)),
      guest_watch_(flows.loop(), [this](uint32_t events) { end_unless(serve_guest(events)); }) {}

void Flow::end() {
  if (auto node = flows_.flows_.extract(this)) flows_.loop().dispose(std::move(node.mapped()));
}

Result<void> Flows::adopt(std::unique_ptr<Flow> flow) {
  Flow& adopted = *flow;
  flows_.emplace(&adopted, std::move(flow));
  const Result<void> begun = adopted.serve_guest(0);
  adopted.end_unless(begun);
  return begun;
}

void Flows::hang_up_all(bool is_orderly) {
  for (const auto& [key, flow] : flows_) {
    const int socket = flow->guest_.fd();
    if (is_orderly && host::poll_now(socket, 0).value_or(1) == 0) flow->note_left_open();
    hang_up(socket);
  }
}

}  // namespace cordon::gateway::server
