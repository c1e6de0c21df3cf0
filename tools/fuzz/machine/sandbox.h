// The real sentry, started over its control channel as a launcher would start it, with everything
// around it played by objects in this process.
#pragma once

#include "tools/fuzz/machine/echo_gateway.h"
#include "tools/fuzz/machine/host_trees.h"
#include "tools/fuzz/program/guest.h"

namespace cordon::sentry {
class ControlServer;
class Kernel;
}  // namespace cordon::sentry

namespace cordon::fuzz {

class Sandbox {
 public:
  struct Options {
    bool traces = false;
    std::function<void(const control::Event&)> on_event;
  };

  // When it returns, the guest is waiting for its first step.
  Sandbox(Scheduler& scheduler, platform::Platform& platform, HostTrees& trees, Options options);
  // No thread is paused.
  ~Sandbox();

  void cause(program::Event event, uint32_t number);
  // Sends kImpatienceSignal.
  void interrupt(int32_t tid);

 private:
  void send(const control::Request& request, std::span<const int> fds = {});
  void create_container(control::ContainerId id, std::vector<control::Mount> mounts,
                        control::Kinship kinship);
  void spawn_first();
  void spawn_second(uint32_t number);
  void limit(uint64_t control::Configuration::*setting, uint64_t value);
  void add_interface();
  void add_gateway(bool is_hosts);
  void end_network(bool drops_gateway);
  void attach(const control::NetworkRequest& request, const UniqueFd& socket);
  // Sends `request` with one end of a new socket, whose other end goes to `outer`.
  void send_with_socket(const control::NetworkRequest& request, UniqueFd& outer);
  void check_all_is_given_back();

  Scheduler& scheduler_;
  HostTrees& trees_;
  control::Configuration configuration_;
  Responder launcher_;
  Responder scratch_;
  std::vector<std::unique_ptr<MemoryGofer>> gofers_;
  std::optional<EchoGateway> gateway_;
  std::vector<control::ContainerId> containers_;
  UniqueFd input_, output_, terminal_, wire_, delivery_, capture_;  // The outer ends.
  Channel sentry_end_;
  std::unique_ptr<sentry::Kernel> kernel_;
  std::shared_ptr<sentry::ControlServer> server_;
  bool has_second_command_ = false;
  bool has_network_ = false;
};

}  // namespace cordon::fuzz
