#include "sentry/socket/inet/inet.h"

#include "sentry/kernel/kernel.h"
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

}  // namespace

Result<SocketRef> create_inet_socket(Kernel& kernel, SocketKind kind) {
  const net::Protocol protocol = TRY(protocol_of(kind));
  auto charge = TRY(Charge::of(kernel.heap(), InetSocket::kCost));
  net::Stack& stack = Network::of(kernel)->stack();
  const net::IpAddress any = kind.family == AF_INET ? net::kAny4 : net::kAny6;
  if (protocol == net::Protocol::kTcp) {
    net::TcpRef endpoint = TRY(stack.open_tcp(any));
    return std::make_shared<TcpSocket>(kernel, kind.family, std::move(endpoint), std::move(charge));
  }
  net::DatagramRef endpoint = TRY(stack.open_datagram(protocol, any));
  if (kind.protocol == 0) kind.protocol = IPPROTO_UDP;
  return std::make_shared<DatagramSocket>(kernel, kind, std::move(endpoint), std::move(charge));
}

}  // namespace cordon::sentry
