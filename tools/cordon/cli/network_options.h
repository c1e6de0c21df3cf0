// What the user asked of a sandbox's network.
#pragma once

#include "netstack/gateway/policy/config.h"

namespace cordon::cli {

struct NetworkOptions {
  // Each takes the value of one option. A failure leaves it to the caller to name that.
  Outcome<void> set_mode(std::string_view word);
  Outcome<void> add_host_port(std::string_view text);
  // [IP:]HOSTPORT:PORT[/tcp|/udp]
  Outcome<void> publish(std::string_view text);

  // Once all the options are in.
  [[nodiscard]] Outcome<void> check() const;

  [[nodiscard]] bool may_lead_out() const { return !policy.is_closed() || asks; }
  [[nodiscard]] bool need_gateway() const { return may_lead_out() || !publications.empty(); }

  bool says_none = false;  // By --network none, and not only by default.
  bool asks = false;
  gateway::Policy policy;
  std::vector<gateway::Publication> publications;
};

}  // namespace cordon::cli
