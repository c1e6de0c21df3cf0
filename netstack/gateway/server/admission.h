// Whether a flow may go out, and which way. Nothing here touches the network.
#pragma once

#include "netstack/gateway/names/name_service.h"
#include "netstack/gateway/policy/config.h"

namespace cordon::gateway::server {

struct Route {
  // For the user: a rule can name the address behind a stand-in, unless the proxy chooses that.
  [[nodiscard]] net::TransportAddress real_destination() const {
    if (tunnel || addresses.empty()) return destination;
    return {addresses.front(), destination.port};
  }

  net::TransportAddress destination;  // As the guest called it.
  // To be tried in turn, on that port. Only a name that the host could not resolve has none.
  std::vector<net::IpAddress> addresses;
  // If set, the flow goes through the proxy instead, which is asked for this host and port.
  std::optional<std::string> tunnel;
  // If set, nothing but this name permits the flow, so its sites must be checked.
  std::optional<std::string> name;
};

class Admission {
 public:
  Admission(const Config& config, NameService& names) : config_(config), names_(names) {}

  [[nodiscard]] Result<Route, Refusal> admit(net::Protocol protocol,
                                             const net::TransportAddress& destination) const;
  // Whether a flow to `destination` that was admitted by `name` may ask its server for `site`.
  [[nodiscard]] bool allows_site(const net::TransportAddress& destination, std::string_view name,
                                 std::string_view site) const;

 private:
  [[nodiscard]] Result<Route, Refusal> to_address(net::Protocol protocol,
                                                  const net::TransportAddress& destination) const;
  [[nodiscard]] Result<Route, Refusal> to_stand_in(net::Protocol protocol,
                                                   const net::TransportAddress& destination,
                                                   const StandIn& stand_in) const;
  [[nodiscard]] bool is_for_proxy(net::Protocol protocol, std::span<const std::string> names,
                                  uint16_t port) const;

  const Config& config_;
  NameService& names_;
};

}  // namespace cordon::gateway::server
