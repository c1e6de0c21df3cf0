#pragma once

#include "netstack/endpoints/uplink.h"
#include "sentry/kernel/namespace.h"
#include "sentry/socket/inet/sysctls.h"
#include "sentry/socket/unix/realm.h"

namespace cordon::sentry {

class Kernel;
class Task;

// A network namespace. Its timers and watches are the event loop's.
class Network final : public net::Environment, public Namespace {
 public:
  static constexpr uint64_t kCost = 16384;

  // The sandbox's own, which all its containers share and which is made on first use. Only this
  // one has links; any other has only loopback.
  //
  // Hold the reference for as long as an endpoint: a socket in flight may outlast the kernel's own.
  static const std::shared_ptr<Network>& of(Kernel& kernel);
  static const std::shared_ptr<Network>& of(const Task& task);

  Network(Kernel& kernel, Origin origin);

  [[nodiscard]] Kernel& kernel() const { return kernel_; }
  [[nodiscard]] net::Stack& stack() const { return *stack_; }

  NetSysctls sysctls;
  UnixRealm unix_sockets;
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
