// The gateway at work: it opens the flows that the policy allows, and relays them.
#pragma once

#include "netstack/gateway/server/admission.h"
#include "netstack/gateway/server/appeals.h"
#include "netstack/gateway/server/mirrored_ports.h"
#include "netstack/gateway/server/published_ports.h"
#include "netstack/gateway/server/reporter.h"
#include "netstack/gateway/server/sentry_link.h"
#include "netstack/gateway/server/tunnel.h"

namespace cordon::gateway::server {

class Server final : private Reception {
 public:
  struct Resources {
    UniqueFd control;
    std::vector<UniqueFd> ports;  // One for each publication.
    HostFiles files;
    Limits limits;
    UniqueFd binder;  // Unless the scope is kPolicy.
  };

  // Does all that needs a file, or a host call that the filter denies. `launcher` must outlast
  // the server.
  static Outcome<std::unique_ptr<Server>> create(const Config& config, Channel& launcher,
                                                 Resources resources);

  // Returns once the sentry has finished or gone, and all that it had sent has been delivered.
  Result<void> serve();

 private:
  Server(Config config, Channel& launcher, std::unique_ptr<Loop> loop, Resources& resources);

  Outcome<void> start(Resources& resources);

  Outcome<void> start_policy(const HostFiles& files);
  void hear_appeals();

  void on_request(const Result<Request>& request);
  void handle(const Open& request);
  void handle(const Cancel& request);
  void handle(const Finished& request);
  void handle(const Mirror& request);

  Result<void> open(const Open& request);
  Result<Route> admit(net::Protocol protocol, const net::TransportAddress& destination);
  void connect(FlowId id, const Route& route);
  Result<UniqueFd> relay(HostSocket socket, const Route& route);
  Result<UniqueFd> open_datagrams(net::Protocol protocol, const Route& route);
  void answer(FlowId id, Result<UniqueFd> flow);
  Errno explain(Errno error);

  [[nodiscard]] Result<void> check_room() const override;
  void announce(const Arrived& arrival, Result<UniqueFd> flow) override;

  void on_launcher();
  void begin_finishing();
  void wind_up(bool is_orderly);
  void stop_ports();

  Config config_;
  Channel& launcher_;
  Limits limits_;
  std::unique_ptr<Loop> loop_;
  Reporter reporter_;
  std::unique_ptr<NameService> names_;  // These two exist only if the scope is kPolicy.
  std::optional<Admission> admission_;
  std::optional<Appeals> appeals_;
  std::optional<ProxyFinder> proxy_;
  SentryLink sentry_;
  std::vector<std::unique_ptr<PublishedPort>> ports_;
  Flows flows_;
  std::optional<MirroredPorts> mirrors_;
  std::map<FlowId, std::shared_ptr<void>> opening_;  // Each a Connector or a Tunnel.
  Watch names_watch_;
  Watch launcher_watch_;
};

}  // namespace cordon::gateway::server
