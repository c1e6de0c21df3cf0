#include "netstack/gateway/server/mirrored_ports.h"

#include <fmt/core.h>

namespace cordon::gateway::server {
namespace {

constexpr uint16_t kFirstEphemeralPort = 32768;

bool is_worth_telling(Scope scope, const HostPort& port, Errno error) {
  // The host has no IPv6, and the IPv4 half of the service is enough.
  if (error == EAFNOSUPPORT || (error == EADDRNOTAVAIL && port.address.ip == net::kLoopback6)) {
    return false;
  }
  // A guest is not refused a port that it left to the stack to pick. For UDP that is a client's.
  const bool may_be_unaware =
      port.protocol == net::Protocol::kTcp && port.address.port >= kFirstEphemeralPort;
  return error != ESHUTDOWN && (may_be_unaware || !is_for_guest(scope, error));
}

}  // namespace

MirroredPorts::MirroredPorts(Scope scope, UniqueFd binder, Flows& flows, Reception& reception,
                             Answer answer)
    : scope_(scope),
      binder_(std::move(binder)),
      flows_(flows),
      reception_(reception),
      answer_(std::move(answer)),
      watch_(flows.loop(), [this](uint32_t /*events*/) { hear(); }) {}

void MirroredPorts::add(const Mirror& request) {
  const bool is_repeated = waiting_.contains(request.id) || open_.contains(request.id) ||
                           (asked_ && asked_->id == request.id);
  if (is_repeated || !may_mirror(scope_, request.port)) return answer_({request.id, EINVAL});
  if (has_stopped_) return conclude(request, Errno{ESHUTDOWN});
  if (const size_t limit = flows_.limits().mirrors; waiting_.size() + open_.size() >= limit) {
    flows_.reporter().trouble(fmt::format(
        "the container has over {} open ports, and the rest cannot be called from the host",
        limit));
    return answer_({request.id, ENOBUFS});
  }
  waiting_.emplace(request.id, request.port);
  ask_next();
}

void MirroredPorts::remove(FlowId id) {
  waiting_.erase(id);
  open_.erase(id);
}

void MirroredPorts::stop() {
  has_stopped_ = true;
  watch_.clear();
  for (const auto& [id, port] : open_) port->stop();
  for (const auto& [id, port] : std::exchange(waiting_, {})) conclude({id, port}, Errno{ESHUTDOWN});
}

void MirroredPorts::ask_next() {
  if (asked_ || waiting_.empty()) return;
  asked_ = {waiting_.begin()->first, waiting_.begin()->second};
  if (!binder_.send_message(asked_->port).ok()) stop();
}

void MirroredPorts::hear() {
  auto bound = binder_.receive_message<Bound>();
  if (bound.failed_with(EAGAIN)) return;
  if (!bound.ok() || !asked_) return stop();
  const Mirror request = *std::exchange(asked_, std::nullopt);
  if (waiting_.erase(request.id) != 0) {
    conclude(request, serve(request, bound->body.error, std::move(bound->fd)));
  }
  bound->fd.reset();
  ask_next();
}

Result<void> MirroredPorts::serve(const Mirror& request, int32_t error, UniqueFd socket) {
  if (error != 0) return Errno{error};
  if (!socket.valid()) return Errno{EMFILE};
  const auto& [protocol, address] = request.port;
  auto port = TRY(PublishedPort::open({protocol, address, address.port},
                                      HostSocket(std::move(socket)), flows_, reception_));
  open_.emplace(request.id, std::move(port));
  return {};
}

void MirroredPorts::conclude(const Mirror& request, const Result<void>& result) {
  const HostPort& port = request.port;
  if (!result.ok() && is_worth_telling(scope_, port, result.error())) {
    flows_.reporter().trouble(
        fmt::format("cannot open {} port {} on the host for the container: {}",
                    port.protocol == net::Protocol::kTcp ? "TCP" : "UDP", port.address.text(),
                    result.error().text()));
  }
  answer_({request.id, result.ok() ? 0 : result.error().code});
}

}  // namespace cordon::gateway::server
