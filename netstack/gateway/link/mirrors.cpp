#include "netstack/gateway/link/mirrors.h"

namespace cordon::gateway {

void Mirrors::add(const net::Service& service) {
  if (scope_ == Scope::kPolicy) return;
  Need& need = needs_[service];
  if (need.users++ != 0) return;
  need.ports = ports_for(service);
  for (const HostPort& wanted : need.ports) {
    Port& port = ports_[wanted];
    if (port.users++ != 0) continue;
    port.id = requests_.ask(wanted);
    unanswered_.emplace(port.id, wanted);
  }
}

void Mirrors::remove(const net::Service& service) {
  const auto need = needs_.find(service);
  if (need == needs_.end() || --need->second.users != 0) return;
  for (const HostPort& unwanted : need->second.ports) {
    const auto port = ports_.find(unwanted);
    if (--port->second.users != 0) continue;
    unanswered_.erase(port->second.id);
    requests_.cancel(port->second.id);
    ports_.erase(port);
  }
  needs_.erase(need);
}

Result<void> Mirrors::status(const net::Service& service) const {
  const auto need = needs_.find(service);
  if (need == needs_.end()) return {};
  for (const HostPort& wanted : need->second.ports) {
    const Port& port = ports_.at(wanted);
    if (unanswered_.contains(port.id)) return Errno{EAGAIN};
    if (is_for_guest(scope_, port.error)) return port.error;
  }
  return {};
}

void Mirrors::note_answer(FlowId id, Errno error) {
  const auto question = unanswered_.extract(id);
  if (question) ports_.at(question.mapped()).error = error;
}

// The host's IPv6 sockets take no IPv4, so a service of both kinds needs two.
std::vector<HostPort> Mirrors::ports_for(const net::Service& service) const {
  std::vector<net::IpAddress> addresses{service.address.ip};
  if (service.address.ip == net::kAny6 && !service.v6_only) addresses.push_back(net::kAny4);
  std::vector<HostPort> ports;
  for (const net::IpAddress& ip : addresses) {
    HostPort port{service.protocol, {ip, service.address.port}};
    if (scope_ == Scope::kLoopback && ip.is_any()) {
      port.address.ip = ip.is_v4() ? net::kLoopback4 : net::kLoopback6;
    }
    if (!may_mirror(scope_, port)) continue;
    // The host would not bind an address beside the wildcard that covers it.
    const HostPort wide{port.protocol, {ip.is_v4() ? net::kAny4 : net::kAny6, port.address.port}};
    ports.push_back(has(wide) ? wide : port);
  }
  return ports;
}

bool Mirrors::has(const HostPort& port) const {
  const auto found = ports_.find(port);
  return found != ports_.end() && found->second.error == 0;
}

}  // namespace cordon::gateway
