#include "netstack/gateway/protocol/mirroring.h"

namespace cordon::gateway {

bool may_mirror(Scope scope, const HostPort& port) {
  const net::IpAddress& ip = port.address.ip;
  const bool is_tcp = port.protocol == net::Protocol::kTcp;
  if (port.address.port == 0 || ip.is_multicast() || ip == net::kBroadcast) return false;
  if (scope == Scope::kLoopback) return is_tcp && ip.is_loopback();
  return scope == Scope::kNamespace && (is_tcp || port.protocol == net::Protocol::kUdp);
}

bool is_for_guest(Scope scope, Errno error) {
  return scope == Scope::kNamespace && (error.code == EADDRINUSE || error.code == EACCES);
}

}  // namespace cordon::gateway
