#pragma once

#include "netstack/endpoints/uplink.h"

namespace cordon::sentry {

class Kernel;
class Task;

// The sandbox's network, which all its containers share. It is made on first use, and its timers
// and watches are the event loop's.
class Network final : public net::Environment {
 public:
  // Hold the reference for as long as an endpoint: a socket in flight may outlast the kernel's own.
  static const std::shared_ptr<Network>& of(Kernel& kernel);

  explicit Network(Kernel& kernel);

  [[nodiscard]] net::Stack& stack() const { return *stack_; }

  // Told of each note_unreachable.
  std::function<void(net::TransportAddress)> on_unreachable;
  // Set if the guests' services have ports on the host too. It waits for that port, which is kept
  // while the service or the claim lasts. EADDRINUSE, EACCES.
  using Claim = std::shared_ptr<void>;
  std::function<Result<Claim>(Task&, const net::Service&)> claim_host_port;

  Duration now() override;
  void fill_random(MutableBytes bytes) override;
  Budget& memory() override;
  std::unique_ptr<Timer> create_timer(std::function<void()> callback) override;
  void note_unreachable(net::TransportAddress destination) override;
  Result<std::unique_ptr<Watch>> watch(int fd, std::function<void()> callback) override;

 private:
  Kernel& kernel_;
  std::unique_ptr<net::Stack> stack_;
};

}  // namespace cordon::sentry
