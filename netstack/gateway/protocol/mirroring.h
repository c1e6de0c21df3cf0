// Mirrors: sockets of the host's that stand for a container's listeners and bound UDP ports.
//
// The sentry asks the gateway, which cannot bind, and so asks the launcher over a PacketSocket
// that only a container's gateway has. It sends one HostPort at a time, and gets a Bound for each.
#pragma once

#include "netstack/ip/address.h"
#include "platform/base/wire.h"

namespace cordon::gateway {

// What a gateway is for.
enum class Scope : uint8_t {
  kPolicy,     // It allows what its policy does, answers lookups itself, and mirrors nothing.
  kLoopback,   // Beside packet links: it leads to kEngineResolver, and mirrors TCP on loopback.
  kNamespace,  // Its network namespace is the policy. It leads anywhere, and mirrors everything.
};

// Where Docker answers a container's lookups.
inline constexpr net::TransportAddress kEngineResolver{net::IpAddress::v4(0x7f00000b), 53};

inline constexpr size_t kMaxMirrors = 1024;

struct HostPort {
  auto operator<=>(const HostPort&) const = default;

  net::Protocol protocol = net::Protocol::kTcp;
  net::TransportAddress address;
  WIRE_FIELDS(protocol, address);
};

// If `error` is 0, it comes with a socket like a published port's.
struct Bound {
  int32_t error = 0;
  WIRE_FIELDS(error);
};

[[nodiscard]] bool may_mirror(Scope scope, const HostPort& port);
// Whether this failure of a mirror is the guest's own, as it would be outside a sandbox.
[[nodiscard]] bool is_for_guest(Scope scope, Errno error);

}  // namespace cordon::gateway
