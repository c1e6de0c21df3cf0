// What the launcher and the gateway say to each other, over a Channel.
//
// The launcher sends one Config, and the gateway sends one Start and then Reports. An empty message
// then asks the gateway to deliver what the guest has sent, and to exit. The only other message
// that the launcher sends is the Answer to a Question, or if the gateway never asks, a new
// Narrowing.
#pragma once

#include "netstack/gateway/policy/policy.h"

namespace cordon::gateway {

// A port of the guest's that the host's clients can call.
struct Publication {
  net::Protocol protocol = net::Protocol::kTcp;
  net::TransportAddress host;
  uint16_t port = 0;
  WIRE_FIELDS(protocol, host, port);
};

// An HTTP proxy of the host's, which the gateway asks to CONNECT.
struct Proxy {
  // From the values of HTTPS_PROXY and NO_PROXY. A failure never quotes the first, which may hold a
  // password.
  static Outcome<Proxy> parse(std::string_view url, std::string_view exceptions);

  std::string host;  // A name or an address.
  uint16_t port = 0;
  std::string authorization;  // The value of Proxy-Authorization, if there is one.
  bool excepts_all = false;
  std::vector<NameRule> excepted_names;
  std::vector<Destinations> excepted_ranges;
  WIRE_FIELDS(host, port, authorization, excepts_all, excepted_names, excepted_ranges);
};

// The gateway's handles are its channel to the launcher, its control socket to the sentry, and then
// a bound, non-blocking socket for each publication, which for TCP is listening. Unless the scope
// is kPolicy, the last is its socket to the launcher's binder, and the policy plays no part.
struct Config {
  Policy policy;
  std::vector<Publication> publications;
  std::optional<Proxy> proxy;
  std::string hostname;  // The guest's own, in lower case. No resolver is asked about it.
  bool asks = false;
  bool tells_of_flows = false;
  Scope scope = Scope::kPolicy;
  WIRE_FIELDS(policy, publications, proxy, hostname, asks, tells_of_flows, scope);
};

struct Start {
  std::optional<std::string> failure;  // Why the gateway cannot serve. It then exits.
  WIRE_FIELDS(failure);
};

// Something that went wrong outside the policy, and that the guest's error does not explain.
struct Trouble {
  std::string text;
  WIRE_FIELDS(text);
};

// If the gateway `asks`: whether to allow this after all. It waits for the Answer.
struct Question {
  Refusal refusal;
  WIRE_FIELDS(refusal);
};
enum class Answer : uint8_t { kNo, kOnce, kAlways };

// If it `tells_of_flows`, it sends one of these two for each, and waits until there is room.
struct Connection {
  net::Protocol protocol = net::Protocol::kTcp;
  net::TransportAddress peer;
  std::string name;
  uint16_t published_port = 0;  // The guest's, if it is the peer that has called.
  WIRE_FIELDS(protocol, peer, name, published_port);
};
struct Denial {
  Refusal refusal;
  WIRE_FIELDS(refusal);
};

// The gateway does not repeat a Refusal or a Trouble, and sends at most kMaxReports of them, so
// that the guest can neither flood the user nor make the gateway wait for the launcher.
using Report = std::variant<Refusal, Trouble, Question, Connection, Denial>;
inline constexpr size_t kMaxReports = 100;

}  // namespace cordon::gateway
