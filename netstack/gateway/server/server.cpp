#include "netstack/gateway/server/server.h"

#include <fmt/core.h>

#include "netstack/gateway/server/datagram_flow.h"
#include "netstack/gateway/server/dns_flows.h"
#include "netstack/gateway/server/tcp_flow.h"
#include "platform/base/readiness.h"

namespace cordon::gateway::server {
namespace {

// The policy takes port 0 for ping's, and a rule with a port must not let ping through.
Result<void> check_form(const Open& request) {
  const bool has_port = request.destination.port != 0;
  switch (request.protocol) {
    case net::Protocol::kTcp:
    case net::Protocol::kUdp: return has_port ? Result<void>() : Errno{ECONNREFUSED};
    case net::Protocol::kPing: return has_port ? Errno{EINVAL} : Result<void>();
  }
  return Errno{EPROTONOSUPPORT};
}

}  // namespace

Server::Server(Config config, Channel& launcher, std::unique_ptr<Loop> loop, Resources& resources)
    : config_(std::move(config)),
      launcher_(launcher),
      limits_(resources.limits),
      loop_(std::move(loop)),
      reporter_(launcher, config_.tells_of_flows),
      sentry_(*loop_, std::move(resources.control), limits_.flows,
              std::bind_front(&Server::on_request, this)),
      flows_(*loop_, limits_, reporter_),
      names_watch_(*loop_, [this](uint32_t /*events*/) { names_->process(); }),
      launcher_watch_(*loop_, [this](uint32_t /*events*/) { on_launcher(); }) {}

Outcome<std::unique_ptr<Server>> Server::create(const Config& config, Channel& launcher,
                                                Resources resources) {
  auto loop = TRY(Loop::create().context("cannot make an event loop"));
  std::unique_ptr<Server> server(new Server(config, launcher, std::move(loop), resources));
  TRY(server->start(resources));
  return server;
}

Outcome<void> Server::start(Resources& resources) {
  if (config_.scope == Scope::kPolicy) {
    TRY(start_policy(resources.files));
  } else {
    Reception& reception = *this;
    mirrors_.emplace(config_.scope, std::move(resources.binder), flows_, reception,
                     [this](const Mirrored& answer) { sentry_.send(answer); });
    TRY(mirrors_->start().context("cannot watch the launcher's binder"));
  }

  CHECK(resources.ports.size() == config_.publications.size());
  for (size_t index = 0; const Publication& publication : config_.publications) {
    HostSocket socket(std::move(resources.ports[index++]));
    ports_.push_back(TRY(PublishedPort::open(publication, std::move(socket), flows_, *this)
                             .context("cannot serve " + publication.host.text())));
  }

  if (!config_.asks && !config_.tells_of_flows) {
    TRY(launcher_.limit_patience(0).context("cannot set up the launcher's channel"));
  }
  TRY(launcher_watch_.set(launcher_.fd(), EPOLLIN).context("cannot watch the launcher"));
  return sentry_.start().context("cannot watch the sentry");
}

Outcome<void> Server::start_policy(const HostFiles& files) {
  names_ = TRY(NameService::create(config_, std::bind_front(&Reporter::refuse, &reporter_), files));
  admission_.emplace(config_, *names_);
  if (config_.asks) hear_appeals();
  if (config_.proxy) proxy_.emplace(*config_.proxy, *names_);
  return names_watch_.set(names_->fd(), EPOLLIN).context("cannot watch the resolver");
}

void Server::hear_appeals() {
  const auto on_policy = [this](const Policy& policy) {
    config_.policy = policy;
    names_->set_policy(policy);
  };
  appeals_.emplace(config_.policy, launcher_,
                   Appeals::Listener{on_policy, std::bind_front(&Server::begin_finishing, this)});
  names_->set_appeal(std::bind_front(&Appeals::appeal, &*appeals_));
}

Result<void> Server::serve() {
  if (names_) {
    for (const std::string& warning : names_->warnings()) reporter_.trouble(warning);
  }
  while (sentry_.is_open() || flows_.size() != 0) TRY(loop_->step());
  return {};
}

// ---- The sentry's requests

void Server::on_request(const Result<Request>& request) {
  if (request.ok()) return std::visit([this](const auto& body) { handle(body); }, *request);
  if (request.failed_with(EPIPE)) return wind_up(/*is_orderly=*/false);
  reporter_.trouble("the sentry sent the gateway a malformed request");
}

void Server::handle(const Open& request) {
  if (const Result<void> begun = open(request); !begun.ok()) answer(request.id, begun.error());
}

void Server::handle(const Cancel& request) {
  opening_.erase(request.id);
  if (mirrors_) mirrors_->remove(request.id);
}

void Server::handle(const Mirror& request) {
  if (!mirrors_) return sentry_.send(Mirrored{request.id, EPERM});
  mirrors_->add(request);
}

void Server::handle(const Finished& /*request*/) { wind_up(/*is_orderly=*/true); }

// Unless this fails, it sees to the answer.
Result<void> Server::open(const Open& request) {
  const auto [id, protocol, destination] = request;
  TRY(check_form(request));
  if (opening_.contains(id)) return Errno{EEXIST};
  TRY(check_room());

  const bool is_tcp = protocol == net::Protocol::kTcp;
  if (names_ && destination == kResolver) {
    answer(id, is_tcp ? flows_.start<DnsStream>(*names_) : flows_.start<DnsDatagrams>(*names_));
    return {};
  }
  const Route route = TRY(admit(protocol, destination));
  if (is_tcp) {
    connect(id, route);
  } else {
    answer(id, open_datagrams(protocol, route));
  }
  return {};
}

Result<Route> Server::admit(net::Protocol protocol, const net::TransportAddress& destination) {
  if (config_.scope != Scope::kPolicy) {
    const bool is_allowed = config_.scope == Scope::kNamespace || destination == kEngineResolver;
    if (!is_allowed) return Errno{ECONNREFUSED};
    return Route{.destination = destination, .addresses = {destination.ip}};
  }
  Result<Route, Refusal> route = admission_->admit(protocol, destination);
  // A name that is allowed may still lead to a private address, which is a second question.
  for (int asked = 0; asked < 2 && !route.ok() && appeals_ && appeals_->appeal(route.error());
       ++asked) {
    route = admission_->admit(protocol, destination);
  }
  if (!route.ok()) {
    reporter_.refuse(route.error());
    return Errno{ECONNREFUSED};
  }
  if (appeals_) appeals_->note_use(*route);
  if (config_.tells_of_flows) {
    const std::vector<std::string> names = names_->names_of(destination.ip);
    reporter_.record(Connection{protocol, route->real_destination(),
                                route->name.value_or(names.empty() ? "" : names.front())});
  }
  return route.take();
}

void Server::connect(FlowId id, const Route& route) {
  Connected connected = [this, id, route](Result<HostSocket> socket) {
    loop_->dispose(std::move(opening_.extract(id).mapped()));
    answer(id, socket.ok() ? relay(socket.take(), route) : socket.error());
  };
  if (route.tunnel) {
    const auto tunnel =
        std::make_shared<Tunnel>(*loop_, limits_, *proxy_, reporter_, std::move(connected));
    opening_[id] = tunnel;
    tunnel->start(*route.tunnel);
  } else {
    const auto connector = std::make_shared<Connector>(*loop_, limits_, std::move(connected));
    opening_[id] = connector;
    connector->start(route.addresses, route.destination.port);
  }
}

Result<UniqueFd> Server::relay(HostSocket socket, const Route& route) {
  if (!route.name) return flows_.start<TcpFlow>(std::move(socket));
  const auto allows = [this, to = route.destination, name = *route.name](std::string_view site) {
    return admission_->allows_site(to, name, site);
  };
  const auto refused = [this, to = route.real_destination(), name = *route.name](std::string site) {
    const auto reason = site.empty() ? Refusal::Reason::kUnchecked : Refusal::Reason::kOtherSite;
    reporter_.refuse({reason, net::Protocol::kTcp, to, name, std::move(site)});
  };
  SiteCheck check(route.destination.port, allows);
  return flows_.start<TcpFlow>(std::move(socket), TcpFlow::Guard{std::move(check), refused});
}

Result<UniqueFd> Server::open_datagrams(net::Protocol protocol, const Route& route) {
  Result<HostSocket> socket = Errno{EHOSTUNREACH};
  for (const net::IpAddress& address : route.addresses) {
    socket = HostSocket::connect(protocol, {address, route.destination.port});
    if (socket.ok()) return flows_.start<OutboundDatagrams>(socket.take());
  }
  if (route.addresses.empty() && route.name) {
    reporter_.trouble(
        fmt::format("the host has no address for UDP or ping to {}, and a proxy carries only TCP",
                    *route.name));
  }
  if (protocol == net::Protocol::kPing && socket.failed_with(EACCES)) {
    reporter_.trouble(
        "the host does not let this user ping; its sysctl net.ipv4.ping_group_range must include "
        "one of your groups");
  }
  return socket.error();
}

void Server::answer(FlowId id, Result<UniqueFd> flow) {
  if (flow.ok()) return sentry_.send(Opened{id}, flow.take());
  sentry_.send(Failed{id, explain(flow.error()).code});
}

// Tells the user of a limit that was reached, and gives the error that the guest is to have.
Errno Server::explain(Errno error) {
  if (error == EUSERS) {
    reporter_.trouble(fmt::format(
        "connections were refused, as the sandbox has {} to and from the outside", limits_.flows));
  } else if (error.code == EMFILE || error.code == ENFILE) {
    reporter_.trouble(
        "connections were refused, as the gateway has too many open files; raise `ulimit -Hn`");
  } else {
    return error;
  }
  return {ENOBUFS};
}

// ---- Published ports

Result<void> Server::check_room() const {
  // A flow can end while its notice waits, so the first test does not bound those.
  if (flows_.size() + opening_.size() >= limits_.flows || sentry_.is_congested()) {
    return Errno{EUSERS};
  }
  return {};
}

void Server::announce(const Arrived& arrival, Result<UniqueFd> flow) {
  if (!flow.ok()) return static_cast<void>(explain(flow.error()));
  reporter_.record(Connection{arrival.protocol, arrival.client, "", arrival.port});
  sentry_.send(arrival, flow.take());
}

// ---- The end

// Its going means the same as an empty message.
void Server::on_launcher() {
  // An appeal, earlier in this turn of the loop, may have taken it.
  if (!host::is_ready(launcher_.fd())) return;
  // Left unread, the message would turn the gateway's exit into an error on the launcher's end.
  const Result<Channel::Message> message = launcher_.receive();
  auto narrowing = message.ok() ? wire::decode<Narrowing>(message->bytes) : message.error();
  if (!narrowing.ok() || !names_) return begin_finishing();
  config_.policy.narrowing = narrowing.take();
  names_->set_policy(config_.policy);
  // They were admitted by the old rules.
  flows_.hang_up_all(/*is_orderly=*/false);
  for (const auto& [id, attempt] : std::exchange(opening_, {})) answer(id, Errno{ECONNREFUSED});
}

void Server::begin_finishing() {
  launcher_watch_.clear();
  if (appeals_) appeals_->close();
  stop_ports();
  sentry_.send(Finish{});
}

void Server::wind_up(bool is_orderly) {
  stop_ports();
  opening_.clear();
  flows_.hang_up_all(is_orderly);
  sentry_.close();
}

void Server::stop_ports() {
  for (const auto& port : ports_) port->stop();
  if (mirrors_) mirrors_->stop();
}

}  // namespace cordon::gateway::server
