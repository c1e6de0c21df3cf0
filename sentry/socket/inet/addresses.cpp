#include "sentry/socket/inet/addresses.h"

#include <netinet/in.h>

#include <cstddef>

namespace cordon::sentry {

net::IpAddress ip_of(const Octets4& octets) {
  return net::IpAddress::from_bytes(bytes_of(octets)).value_or(net::kAny4);
}

Octets4 octets4_of(const net::IpAddress& ip) {
  return load<Octets4>(ip.bytes()).value_or(Octets4{});
}

Result<int32_t> family_of(const SocketAddress& address) {
  const auto family = load<uint16_t>(address);
  if (!family) return Errno{EINVAL};
  return *family;
}

Result<net::TransportAddress> read_as(int32_t family, const SocketAddress& address) {
  if (family == AF_INET) {
    const auto given = load<SocketAddress4>(address);
    if (!given) return Errno{EINVAL};
    return net::TransportAddress{ip_of(given->address), ntohs(given->port)};
  }
  SocketAddress6 given;
  if (copy_bytes(mutable_bytes_of(given), address) < offsetof(SocketAddress6, scope)) {
    return Errno{EINVAL};
  }
  return net::TransportAddress{{given.address}, ntohs(given.port)};
}

Result<net::TransportAddress> parse_address(int32_t family, const SocketAddress& address) {
  const net::TransportAddress parsed = TRY(read_as(family, address));
  if (TRY(family_of(address)) != family) return Errno{EAFNOSUPPORT};
  return parsed;
}

Result<void> check_scope(const net::IpAddress& ip, const SocketAddress& address) {
  constexpr net::IpRange kLinkLocal{net::IpAddress::v6({0xfe80}), 10};
  if (kLinkLocal.contains(ip) &&
      load<SocketAddress6>(address).value_or(SocketAddress6{}).scope == 0) {
    return Errno{EINVAL};
  }
  return {};
}

SocketAddress format_address(int32_t family, const net::TransportAddress& address) {
  const uint16_t port = htons(address.port);
  if (family == AF_INET)
    return to_byte_string(SocketAddress4{AF_INET, port, octets4_of(address.ip)});
  return to_byte_string(
      SocketAddress6{.family = AF_INET6, .port = port, .address = address.ip.octets});
}

}  // namespace cordon::sentry
