#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "sentry/control/protocol.h"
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
  // Asks the gateway to deliver what the guests have sent, and to exit. It does not wait: call the
  // sandbox's `next_event` at once, and then as usual, until it gives NetworkFinished. With no
  // gateway there is no delay. One that takes over 10 seconds is killed, and a Trouble says so.
  void finish();
  // Until its question is answered, the gateway serves nothing.
  void answer_gateway(gateway::Answer answer);

  // The rest is for the sandbox.

  // Returns whether a role has just gone.
  bool gather(std::deque<gateway::Report>& reports);
  // True once, when `finish` has been carried out.
  bool take_finished();
  void kill() const;
  // After `kill`: waits for the roles, and adds what they had still to say.
  void reap(std::deque<gateway::Report>& reports);

 private:
  Services services_;
  std::optional<Gateway> gateway_;
  bool is_finishing_ = false;
};

}  // namespace cordon::sandbox
