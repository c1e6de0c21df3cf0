#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "sentry/control/protocol.h"
#include "tools/cordon/sandbox/binder.h"
#include "tools/cordon/sandbox/delivery.h"
#include "tools/cordon/sandbox/gateway.h"

namespace cordon::sandbox {

// What leads out of a sandbox's network, as the launcher sees it.
class WaysOut {
 public:
  // What it needs of the sandbox.
  struct Services {
    std::function<jail::Surroundings()> surroundings;
    // Has `gather` called when this descriptor polls readable, until it is closed.
    std::function<Result<void>(int)> watch;
    std::function<Result<void>(const control::NetworkRequest&, std::span<const int>)> send;
  };

  explicit WaysOut(Services services) : services_(std::move(services)) {}

  // Binds the published ports, and starts the gateway. Call it at most once, before any guest code
  // runs. If the gateway dies, a Trouble says so, and the sandbox goes on without the outside.
  Outcome<void> attach_gateway(const gateway::Config& config);

  // For a container, either of these takes the place of that. Its gateway has no policy, and the
  // guests' ports are bound in this process's network namespace, from within `next_event`.
  Outcome<void> attach_namespace(std::vector<net::Interface> interfaces,
                                 uint16_t first_unprivileged_port, bool has_low_ports);
  Outcome<void> attach_outer_loopback();
  // Gives the sentry a socket as packet::Link wants it.
  Outcome<void> attach_interface(net::Interface interface, int socket);
  // Gives the sentry one end of a Channel, for control::AttachCapture.
  Outcome<void> attach_capture(int socket);
  // The sandbox's `next_event` gives it, when it is next called.
  void report(gateway::Trouble trouble) { troubles_.push_back(std::move(trouble)); }

  // Has what the guests have sent delivered, and asks the gateway to exit. It does not wait: call
  // the sandbox's `next_event` at once, and then as usual, until it gives NetworkFinished. With no
  // way out there is no delay. Packet links get 2 seconds and the gateway 10, and then a Trouble
  // says that they were given up on.
  void finish();
  // Until its question is answered, the gateway serves nothing.
  void answer_gateway(gateway::Answer answer);
  // For a gateway that never asks. It replaces the last one, and ends every connection.
  void narrow(const gateway::Narrowing& narrowing);

  // The rest is for the sandbox.

  // Returns whether a role has just gone.
  bool gather(std::deque<gateway::Report>& reports);
  // True once, when `finish` has been carried out.
  bool take_finished();
  void kill() const;
  // After `kill`: waits for the roles, and adds what they had still to say.
  void reap(std::deque<gateway::Report>& reports);

 private:
  Outcome<void> start_gateway(const gateway::Config& config, const control::AttachGateway& request,
                              int binder);
  Outcome<void> start_mirroring(const control::AttachGateway& request, bool has_low_ports);
  Result<void> begin_delivery();

  Services services_;
  std::optional<Gateway> gateway_;
  std::optional<Binder> binder_;
  std::optional<Delivery> delivery_;
  std::vector<gateway::Trouble> troubles_;
  bool has_interfaces_ = false;
  bool is_finishing_ = false;
};

}  // namespace cordon::sandbox
