#include "tools/cordon/cli/network_advice.h"

#include <fmt/core.h>

#include "netstack/gateway/names/name_service.h"
#include "netstack/gateway/policy/address_class.h"
#include "netstack/gateway/policy/host_name.h"
#include "tools/cordon/text/text.h"

namespace cordon::cli {
namespace {

using gateway::Refusal;

constexpr size_t kLongestQuotation = 64;

// A name is harmless as it is. Any other text of the guest's loses its blanks too, so that it
// cannot pass for more of the line, such as advice.
std::string shown(std::string_view text) {
  if (gateway::normal_name(text).ok()) return std::string(text);
  std::string escaped;
  for (const char c : text.substr(0, kLongestQuotation)) {
    const bool is_plain = c > ' ' && c <= '~' && c != '\'';
    escaped += is_plain ? std::string(1, c) : fmt::format("\\x{:02x}", static_cast<uint8_t>(c));
  }
  return fmt::format("'{}{}'", escaped, text.size() > kLongestQuotation ? "..." : "");
}

std::string with_port(const std::string& name, uint16_t port) {
  return port == 0 ? name : fmt::format("{}:{}", name, port);
}

std::string spelled(const net::TransportAddress& address) {
  return address.port == 0 ? address.ip.text() : address.text();
}

// The functions that make an option return nothing if no value would be accepted.

std::string option_for(const char* option, const std::string& name, uint16_t port) {
  if (!gateway::normal_name(name).ok() || !gateway::Policy().allow(name).ok()) return "";
  return fmt::format("{} {}", option, with_port(name, port));
}

std::string option_for(const net::TransportAddress& address) {
  if (address.port != 0 && (address.ip == net::kLoopback4 || address.ip == net::kLoopback6)) {
    return fmt::format("--host-port {}", address.port);
  }
  if (gateway::kStandIns.contains(address.ip)) return "";
  if (!gateway::Policy().allow(spelled(address)).ok()) return "";
  return "--allow-net " + shell_quoted(spelled(address));
}

// Allowing the other site's name is not enough, as that would have to lead to this address too.
std::string option_for_any_site(const net::TransportAddress& address) {
  return gateway::kStandIns.contains(address.ip) ? "--network open" : option_for(address);
}

std::string attempt(const Refusal& refusal) {
  const net::TransportAddress& destination = refusal.destination;
  const bool is_ping = refusal.protocol == net::Protocol::kPing;
  const std::string target = refusal.name.empty()
                                 ? spelled(destination)
                                 : with_port(shown(refusal.name), destination.port);
  if (is_ping) return "a ping to " + target;
  if (destination.port == 0 && !refusal.name.empty()) return "to look up " + target;
  return (refusal.protocol == net::Protocol::kUdp ? "UDP to " : "a connection to ") + target;
}

// What the attempt's address is, given that it is `kind`.
std::string about_address(const Refusal& refusal, std::string_view kind) {
  return fmt::format(", which {} {} address", refusal.name.empty() ? "is" : "leads to", kind);
}

struct Advice {
  std::string cause;
  std::string option;
  const char* lead_in = "to allow it";
};

Advice advise(const Refusal& refusal) {
  using enum Refusal::Reason;
  const net::TransportAddress& destination = refusal.destination;
  switch (refusal.reason) {
    case kName:
    case kPort: return {"", option_for("--allow-net", refusal.name, destination.port)};
    case kAddress: return {"", option_for(destination)};
    case kPrivate:
      return {about_address(refusal, "a private"),
              refusal.name.empty() ? option_for(destination)
                                   : option_for("--allow-private", refusal.name, destination.port)};
    case kLinkLocal:
      return {about_address(refusal, "a link-local or metadata"), option_for(destination),
              "if the command may have this host's cloud credentials"};
    case kOtherSite:
      return {", which asked for the site " + shown(refusal.site), option_for_any_site(destination),
              "to allow any site"};
    case kUnchecked:
      return {", whose site cannot be checked", option_for_any_site(destination),
              "to allow any site"};
    case kUnusable: return {about_address(refusal, "a multicast, broadcast or unspecified")};
  }
  return {};
}

}  // namespace

std::string explain(const Refusal& refusal) {
  const Advice advice = advise(refusal);
  const std::string line = "refused " + attempt(refusal) + advice.cause;
  if (advice.option.empty()) return line + "; no option allows that";
  return fmt::format("{}; {}, add {}", line, advice.lead_in, advice.option);
}

std::string harmless_option_for(const Refusal& refusal) {
  return refusal.reason <= Refusal::Reason::kPrivate ? advise(refusal).option : "";
}

std::string question_about(const Refusal& refusal) {
  const bool is_lookup = refusal.destination.port == 0 && !refusal.name.empty();
  return fmt::format("allow {}{}?",
                     is_lookup ? "connections to " + shown(refusal.name) : attempt(refusal),
                     advise(refusal).cause);
}

std::string explain_no_network(const net::TransportAddress& wanted) {
  // Of a lookup, the name is not known. And programs probe metadata services unasked, so allowing
  // one is seldom the cure.
  const gateway::AddressClass kind = gateway::classify(wanted.ip);
  if (wanted.port == gateway::kResolver.port || kind > gateway::AddressClass::kPrivate) {
    return "the network is off; if the command needs it, add --allow-net HOST or --network open";
  }
  return fmt::format("the network is off; if the command needs {}, add {}{}", spelled(wanted),
                     kind == gateway::AddressClass::kPublic ? "--network open or " : "",
                     option_for(wanted));
}

}  // namespace cordon::cli
