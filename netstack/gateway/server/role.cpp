#include "netstack/gateway/server/role.h"

#include "netstack/gateway/server/server.h"
#include "platform/base/log.h"
#include "platform/jail/cell.h"
#include "platform/jail/role.h"

namespace cordon::gateway {
namespace {

using server::Server;

Outcome<std::unique_ptr<Server>> confine(const Config& config, Channel& launcher) {
  jail::Cell cell = TRY(jail::Cell::enter(jail::Network::kHost));
  int handle = jail::kFirstHandle + 1;
  Server::Resources resources{.control = UniqueFd(handle)};
  while (resources.ports.size() < config.publications.size()) {
    resources.ports.emplace_back(++handle);
  }
  if (config.scope != Scope::kPolicy) resources.binder.reset(++handle);
  auto server = TRY(Server::create(config, launcher, std::move(resources)));

  TRY(std::move(cell).lock());
  TRY(kFilter.install());
  return server;
}

}  // namespace

int run_gateway(const Config& config, Channel launcher) {
  auto server = confine(config, launcher);
  Start start;
  if (!server.ok()) start.failure = server.error().message;
  if (!launcher.send(wire::encode(start)).ok() || !server.ok()) return 1;
  const Result<void> served = (*server)->serve();
  if (!served.ok()) log_line(failure("the gateway stopped", served.error()).message);
  return served.ok() ? 0 : 1;
}

}  // namespace cordon::gateway
