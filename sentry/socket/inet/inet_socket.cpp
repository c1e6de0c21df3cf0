#include "sentry/socket/inet/inet_socket.h"

#include <algorithm>

#include "sentry/kernel/task.h"
#include "sentry/security/landlock.h"

namespace cordon::sentry {

const net::Interface* find_interface(const net::Stack& stack, uint32_t index) {
  for (const net::Interface& interface : stack.interfaces()) {
    if (interface.index == index) return &interface;
  }
  return nullptr;
}

bool is_own_address(const net::Stack& stack, const net::IpAddress& ip) {
  return stack.route(ip).value_or({}).is_local;
}

InetSocket::InetSocket(const std::shared_ptr<Network>& network, SocketKind kind,
                       net::Endpoint& endpoint, Charge charge)
    : Socket(kind),
      kernel_(network->kernel()),
      network_(network),
      stored_(network->sysctls),
      endpoint_(endpoint),
      charge_(std::move(charge)) {
  // Every socket gets a file, whose end closes the endpoint and so silences this.
  endpoint.observe([this](net::Changes happened) {
    if ((happened & net::kState) != 0) collect_error();
    announce(happened);
  });
}

void InetSocket::identify(SocketIdentity identity) {
  Socket::identify(identity);
  configure_endpoint();
}

void InetSocket::collect_error() {
  if (const auto reported = endpoint_.take_error(); !reported.ok()) replace_error(reported.error());
}

Result<net::TransportAddress> InetSocket::parse_own_address(const SocketAddress& address) const {
  if (is_ping() && family() == AF_INET6 && address.size() < sizeof(SocketAddress6)) {
    return Errno{EINVAL};
  }
  const net::TransportAddress own = TRY(read_as(family(), address));
  const int32_t named = TRY(family_of(address));
  // Old programs leave the family out of an IPv4 wildcard.
  const bool is_excused = family() == AF_INET && named == AF_UNSPEC && own.ip.is_any();
  if (named != family() && !is_excused) return Errno{EAFNOSUPPORT};

  const bool is_group = own.ip.is_multicast() || own.ip == net::kBroadcast;
  if (family() == AF_INET) {
    if (is_ping() && is_group) return Errno{EADDRNOTAVAIL};
    return own;
  }
  if (own.ip.is_v4() ? is_v6_only() : is_group && kind().protocol != IPPROTO_UDP) {
    return Errno{EINVAL};
  }
  TRY(check_scope(own.ip, address));
  return own;
}

Result<void> InetSocket::bind(Task& task, const SocketAddress& address, uint32_t /*permissions*/) {
  const net::TransportAddress own = TRY(parse_own_address(address));
  if (is_stream()) TRY(landlock::check_port(task.credentials(), own.port, landlock::kBindPort));
  if (own.port == 0 && stored_.has<SOL_IP, IP_BIND_ADDRESS_NO_PORT>() && !is_ping()) {
    return promise_address(own.ip);
  }
  if (own.port != 0 && own.port < network_->sysctls.first_unprivileged_port && !is_ping() &&
      !task.credentials().has_in(*network_->owner, CAP_NET_BIND_SERVICE)) {
    return Errno{EACCES};
  }
  // A UDP socket cannot give a port back, so the host's comes first.
  const bool is_udp = kind().protocol == IPPROTO_UDP;
  const bool is_sound = !has_port() && is_own_address(stack(), own.ip);
  Network::Claim claim;
  if (is_udp && own.port != 0 && is_sound) claim = TRY(claim_host_port(task, own));
  TRY(endpoint_.bind(own));
  has_named_port_ = own.port != 0;
  promised_address_.reset();
  if (!own.ip.is_v4() && !own.ip.is_any()) {
    stored_.put<SOL_IPV6, IPV6_V6ONLY>(1);
    configure_endpoint();
  }
  return is_udp && !has_named_port_ ? await_host_port(task) : Result<void>();
}

Result<Network::Claim> InetSocket::claim_host_port(Task& task, net::TransportAddress own) const {
  if (!network_->claim_host_port) return Network::Claim();
  const net::Protocol protocol = is_stream() ? net::Protocol::kTcp : net::Protocol::kUdp;
  return network_->claim_host_port(task, {protocol, own, endpoint_.settings().v6_only});
}

Result<void> InetSocket::await_host_port(Task& task) const {
  const Result<Network::Claim> claim = claim_host_port(task, endpoint_.local());
  // No program expects a port that was picked for it to be taken.
  return claim.ok() || !has_named_port_ ? Result<void>() : claim.error();
}

Result<void> InetSocket::promise_address(const net::IpAddress& ip) {
  if (!is_own_address(stack(), ip) && !stored_.has<SOL_IP, IP_FREEBIND>()) {
    return Errno{EADDRNOTAVAIL};
  }
  if (has_port()) return Errno{EINVAL};
  promised_address_ = ip;
  return {};
}

Result<void> InetSocket::complete_bind() {
  if (promised_address_) TRY(endpoint_.bind({*promised_address_}));
  promised_address_.reset();
  return {};
}

SocketAddress InetSocket::local_address() const {
  if (promised_address_) return format_address(family(), {*promised_address_});
  return format_address(family(), endpoint_.local());
}

Result<void> InetSocket::check_peer(const net::IpAddress& ip, const SocketAddress& address) const {
  if (ip.is_v4() && is_v6_only()) return Errno{ENETUNREACH};
  if (device() == 0) return check_scope(ip, address);
  const net::Route route = TRY(stack().route(ip));
  if (!route.is_local && route.interface != device()) return Errno{ENETUNREACH};
  return {};
}

Result<uint32_t> InetSocket::path_mtu(const net::IpAddress& destination) const {
  constexpr uint32_t kLargestPacket4 = 65535;
  const uint32_t mtu = TRY(stack().route(destination)).mtu;
  return destination.is_v4() ? std::min(mtu, kLargestPacket4) : mtu;
}

}  // namespace cordon::sentry
