// Where a sandbox may connect. Nothing here touches the network.
#pragma once

#include <string>
#include <vector>

#include "netstack/gateway/protocol/messages.h"

namespace cordon::gateway {

struct NameRule {
  std::string name;             // In lower case, with no final dot.
  bool is_suffix = false;       // "*.name": every name below it, and not the name itself.
  bool may_be_private = false;  // It may lead to a private or a loopback address.
  uint16_t port = 0;            // 0: any.
  WIRE_FIELDS(name, is_suffix, may_be_private, port);
};

// What a server's client takes away from a policy: all that lies in `denied`, but for the
// exceptions. Nothing here adds to the policy.
struct Narrowing {
  // An address or a range. 0.0.0.0/0 stands for IPv6 too. A failure does not quote the text.
  Outcome<void> deny(std::string_view text);
  // The same, or a name or *.suffix.
  Outcome<void> except(std::string_view text);

  // If so, only the names that are excepted are looked up, since a lookup can carry data out.
  [[nodiscard]] bool denies_all() const;

  std::vector<Destinations> denied;
  std::vector<Destinations> excepted_ranges;
  std::vector<NameRule> excepted_names;
  WIRE_FIELDS(denied, excepted_ranges, excepted_names);
};

struct Policy {
  // What --allow-net takes: a name, *.suffix, an address or a range, each with or without a port,
  // or a URL. A failure says what is wrong with the text, and does not quote it.
  Outcome<void> allow(std::string_view text);
  // What --allow-private takes: one name, with or without a port, or a URL.
  Outcome<void> allow_private(std::string_view text);
  // What --host-port takes.
  void allow_host_port(uint16_t port);

  // Whether it allows nothing at all.
  [[nodiscard]] bool is_closed() const { return !is_open && names.empty() && ranges.empty(); }
  [[nodiscard]] bool is_wide_open() const { return is_open && narrowing.denied.empty(); }
  // Those of `ranges` that lie on the host's loopback.
  [[nodiscard]] std::vector<Destinations> loopback_ranges() const;

  bool is_open = false;  // Every name and every public address.
  std::vector<NameRule> names;
  std::vector<Destinations> ranges;
  Narrowing narrowing;
  WIRE_FIELDS(is_open, names, ranges, narrowing);
};

// From 1 to 65535, in decimal.
Outcome<uint16_t> parse_port(std::string_view text);

// What a policy did not allow. Its text comes from the guest.
struct Refusal {
  enum class Reason : uint8_t {
    kName,       // A lookup of `name`.
    kPort,       // `name` is allowed, but not with this port.
    kAddress,    // No rule covers the public `destination`.
    kPrivate,    // `destination` is private or loopback. If there is a `name`, it led there.
    kLinkLocal,  // The same for link-local and metadata addresses, which no name may lead to.
    kOtherSite,  // A connection to `name` asked for `site`, by TLS's SNI or HTTP's Host.
    kUnchecked,  // A flow to `name` would not show its site: QUIC, HTTP/2, or malformed.
    kUnusable,   // `destination` is unspecified, multicast or broadcast. No option allows it.
  };

  Reason reason = Reason::kName;
  net::Protocol protocol = net::Protocol::kTcp;
  net::TransportAddress destination;  // For a lookup: no port, and perhaps no address.
  std::string name;
  std::string site;
  WIRE_FIELDS(reason, protocol, destination, name, site);
};

}  // namespace cordon::gateway
