#include "sentry/socket/inet/inet.h"

#include <algorithm>

#include "sentry/kernel/kernel.h"
#include "sentry/kernel/task.h"
#include "sentry/socket/inet/datagram_socket.h"
#include "sentry/socket/inet/tcp_socket.h"

namespace cordon::sentry {
namespace {

constexpr int32_t kProtocols = 263;

Result<net::Protocol> protocol_of(SocketKind kind) {
  if (kind.protocol < 0 || kind.protocol >= kProtocols) return Errno{EINVAL};
  switch (kind.type) {
    case SOCK_STREAM:
      if (kind.protocol == 0 || kind.protocol == IPPROTO_TCP) return net::Protocol::kTcp;
      return Errno{EPROTONOSUPPORT};
    case SOCK_DGRAM:
      if (kind.protocol == 0 || kind.protocol == IPPROTO_UDP) return net::Protocol::kUdp;
      if (kind.family == AF_INET ? kind.protocol == IPPROTO_ICMP
                                 : kind.protocol == IPPROTO_ICMPV6) {
        return net::Protocol::kPing;
      }
      return Errno{EPROTONOSUPPORT};
    case SOCK_RAW: return Errno{kind.protocol == 0 ? EPROTONOSUPPORT : EPERM};
    default: return Errno{ESOCKTNOSUPPORT};
  }
}

// No capability stands in for the group.
bool may_ping(const Credentials& credentials, const NetSysctls& sysctls) {
  const auto is_allowed = [&](Gid group) {
    return group >= sysctls.first_ping_group && group <= sysctls.last_ping_group;
  };
  return is_allowed(credentials.gid.effective) ||
         std::ranges::any_of(credentials.groups.ids(), is_allowed);
}

}  // namespace

Result<SocketRef> create_inet_socket(Task& task, SocketKind kind) {
  const std::shared_ptr<Network>& network = Network::of(task);
  const net::Protocol protocol = TRY(protocol_of(kind));
  if (protocol == net::Protocol::kPing && !may_ping(task.credentials(), network->sysctls)) {
    return Errno{EACCES};
  }
  auto charge = TRY(Charge::of(network->memory(), InetSocket::kCost));
  net::Stack& stack = network->stack();
  const net::IpAddress any = kind.family == AF_INET ? net::kAny4 : net::kAny6;
  if (protocol == net::Protocol::kTcp) {
    net::TcpRef endpoint = TRY(stack.open_tcp(any));
    return std::make_shared<TcpSocket>(network, kind.family, std::move(endpoint),
                                       std::move(charge));
  }
  net::DatagramRef endpoint = TRY(stack.open_datagram(protocol, any));
  if (kind.protocol == 0) kind.protocol = IPPROTO_UDP;
  return std::make_shared<DatagramSocket>(network, kind, std::move(endpoint), std::move(charge));
}

}  // namespace cordon::sentry
