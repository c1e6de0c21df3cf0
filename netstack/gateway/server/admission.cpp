#include "netstack/gateway/server/admission.h"

#include <algorithm>

#include "netstack/gateway/policy/decisions.h"

namespace cordon::gateway::server {
namespace {

constexpr uint16_t kQuicPort = 443;

template <class Predicate>
std::vector<net::IpAddress> those_of(std::vector<net::IpAddress> addresses, Predicate keeps) {
  std::erase_if(addresses, std::not_fn(keeps));
  return addresses;
}

}  // namespace

Result<Route, Refusal> Admission::admit(net::Protocol protocol,
                                        const net::TransportAddress& destination) const {
  const std::optional<StandIn> stand_in = names_.stand_in(destination.ip);
  Route route = TRY(stand_in ? to_stand_in(protocol, destination, *stand_in)
                             : to_address(protocol, destination));
  if (route.name && protocol == net::Protocol::kUdp && destination.port == kQuicPort) {
    return Refusal{Refusal::Reason::kUnchecked, protocol, route.real_destination(), *route.name};
  }
  return route;
}

bool Admission::allows_site(const net::TransportAddress& destination, std::string_view name,
                            std::string_view site) const {
  // The connection may outlast the memory of its own name.
  if (site == name) return true;
  // That gets the server's default site, as asking for none does.
  if (net::IpAddress::parse(site) == destination.ip) return true;
  const std::vector<std::string> names = names_.names_of(destination.ip);
  return std::ranges::find(names, site) != names.end() &&
         check_by_name(config_.policy, site, destination).ok();
}

Result<Route, Refusal> Admission::to_address(net::Protocol protocol,
                                             const net::TransportAddress& destination) const {
  const Policy& policy = config_.policy;
  const std::vector<std::string> names = names_.names_of(destination.ip);
  Route route{.destination = destination, .addresses = {destination.ip}};
  if (const Verdict verdict = check_by_address(policy, destination); !verdict.ok()) {
    if (names.empty()) return Refusal{verdict.error(), protocol, destination};
    const auto check = [&](const auto& name) { return check_by_name(policy, name, destination); };
    const auto name = std::ranges::find_if(names, &Verdict::ok, check);
    if (name == names.end()) {
      return Refusal{check(names.front()).error(), protocol, destination, names.front()};
    }
    route.name = *name;
  }
  if (is_for_proxy(protocol, names, destination.port) &&
      classify(destination.ip) == AddressClass::kPublic &&
      !is_excepted(*config_.proxy, destination)) {
    route.tunnel = destination.text();
  }
  return route;
}

Result<Route, Refusal> Admission::to_stand_in(net::Protocol protocol,
                                              const net::TransportAddress& destination,
                                              const StandIn& stand_in) const {
  const Policy& policy = config_.policy;
  const std::string& name = stand_in.name;
  const uint16_t port = destination.port;
  std::vector<net::IpAddress> real = stand_in.addresses;
  // The guest believes that it speaks IPv4, and its echo requests are of that kind.
  const auto ipv6 =
      std::stable_partition(real.begin(), real.end(), std::mem_fn(&net::IpAddress::is_v4));
  if (protocol == net::Protocol::kPing) real.erase(ipv6, real.end());

  const Verdict verdict = check_name(policy, name, port);
  // As in curl, NO_PROXY's ranges are for addresses that are given, and not for where names lead.
  const bool is_proxied = stand_in.is_proxied && is_for_proxy(protocol, {&name, 1}, port);
  Route route{.destination = destination};
  // The proxy looks the name up again, so here no rule by address can stand for the name's.
  if (verdict.ok() && is_proxied && may_go_anywhere(policy, name, port)) {
    route.tunnel = name + ':' + std::to_string(port);
    if (!policy.is_wide_open()) route.name = name;
    return route;
  }

  route.addresses = those_of(real, [&](const net::IpAddress& address) {
    return check_by_address(policy, {address, port}).ok();
  });
  if (!route.addresses.empty()) {
    if (is_proxied) {
      route.tunnel = net::TransportAddress{route.addresses.front(), port}.text();
    }
    return route;
  }

  if (!verdict.ok()) return Refusal{verdict.error(), protocol, destination, name};
  route.name = name;
  route.addresses = those_of(real, [&](const net::IpAddress& address) {
    return check_by_name(policy, name, {address, port}).ok();
  });
  if (route.addresses.empty() && !real.empty()) {
    const net::TransportAddress first{real.front(), port};
    return Refusal{check_by_name(policy, name, first).error(), protocol, first, name};
  }
  // A narrowing must not lead round the proxy, nor the proxy to an address that it denies.
  if (is_proxied) {
    if (real.empty()) return Refusal{Refusal::Reason::kName, protocol, destination, name};
    route.tunnel = net::TransportAddress{route.addresses.front(), port}.text();
  }
  return route;
}

bool Admission::is_for_proxy(net::Protocol protocol, std::span<const std::string> names,
                             uint16_t port) const {
  const auto excepted = [&](const auto& name) { return is_excepted(*config_.proxy, name, port); };
  return config_.proxy && protocol == net::Protocol::kTcp && std::ranges::none_of(names, excepted);
}

}  // namespace cordon::gateway::server
