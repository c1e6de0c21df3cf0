// Between the guest's sockaddrs and the stack's addresses.
#pragma once

#include "netstack/ip/address.h"
#include "sentry/abi/inet.h"
#include "sentry/socket/socket.h"

namespace cordon::sentry {

net::IpAddress ip_of(const Octets4& octets);
// `ip` is an IPv4 address.
Octets4 octets4_of(const net::IpAddress& ip);

// EINVAL if it is too short to have one.
Result<int32_t> family_of(const SocketAddress& address);

// Reads `address` as `family` lays it out, whichever family it names. EINVAL if it is too short.
Result<net::TransportAddress> read_as(int32_t family, const SocketAddress& address);
// The same, but then EAFNOSUPPORT if it names another family.
Result<net::TransportAddress> parse_address(int32_t family, const SocketAddress& address);
// EINVAL for a link-local sockaddr_in6 that does not say on which link.
Result<void> check_scope(const net::IpAddress& ip, const SocketAddress& address);

// An AF_INET6 socket shows an IPv4 address as a mapped one.
SocketAddress format_address(int32_t family, const net::TransportAddress& address);

}  // namespace cordon::sentry
