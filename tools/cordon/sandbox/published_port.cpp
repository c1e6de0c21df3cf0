#include "tools/cordon/sandbox/published_port.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <fmt/core.h>

namespace cordon::sandbox {
namespace {

Result<void> enable(int socket, int level, int option) {
  const int on = 1;
  if (setsockopt(socket, level, option, &on, sizeof on) != 0) return Errno::last();
  return {};
}

Result<void> bind_to(int socket, const net::TransportAddress& host) {
  const auto bind_as = [socket](const auto& address) -> Result<void> {
    const auto* generic = static_cast<const sockaddr*>(static_cast<const void*>(&address));
    if (bind(socket, generic, sizeof address) != 0) return Errno::last();
    return {};
  };
  if (host.ip.is_v4()) {
    return bind_as(sockaddr_in{.sin_family = AF_INET,
                               .sin_port = htons(host.port),
                               .sin_addr = {htonl(host.ip.v4_number())}});
  }
  // Otherwise [::] would publish the port on every IPv4 address too.
  TRY(enable(socket, IPPROTO_IPV6, IPV6_V6ONLY));
  sockaddr_in6 address{.sin6_family = AF_INET6, .sin6_port = htons(host.port)};
  copy_bytes(mutable_bytes_of(address.sin6_addr.s6_addr), host.ip.bytes());
  return bind_as(address);
}

Result<UniqueFd> open_socket(const net::TransportAddress& host, bool is_tcp) {
  UniqueFd fd(socket(host.ip.is_v4() ? AF_INET : AF_INET6,
                     (is_tcp ? SOCK_STREAM : SOCK_DGRAM) | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd.valid()) return Errno::last();
  // The last run's connections may be in TIME_WAIT. For UDP the option would instead let two
  // sandboxes share the port, unawares.
  if (is_tcp) TRY(enable(fd.get(), SOL_SOCKET, SO_REUSEADDR));
  // The gateway answers from the address that was called.
  if (!is_tcp && host.ip.is_v4()) TRY(enable(fd.get(), IPPROTO_IP, IP_PKTINFO));
  if (!is_tcp && !host.ip.is_v4()) TRY(enable(fd.get(), IPPROTO_IPV6, IPV6_RECVPKTINFO));
  TRY(bind_to(fd.get(), host));
  if (is_tcp && listen(fd.get(), SOMAXCONN) != 0) return Errno::last();
  return fd;
}

std::string explain(Errno error, const net::TransportAddress& host) {
  constexpr uint16_t kFirstUnprivilegedPort = 1024;
  if (error == EADDRINUSE) return "the host's port is in use; choose another, or stop what has it";
  if (error == EACCES && host.port < kFirstUnprivilegedPort) {
    return "the host keeps that port for root; choose one from 1024 up";
  }
  if (error == EADDRNOTAVAIL) return "the host has no such address; `ip address` lists its own";
  if (error == EAFNOSUPPORT) return "the host has no IPv6; give an IPv4 address";
  return error.text();
}

}  // namespace

Result<UniqueFd> open_host_port(const gateway::HostPort& port) {
  return open_socket(port.address, port.protocol == net::Protocol::kTcp);
}

Outcome<UniqueFd> open_published_port(const gateway::Publication& publication) {
  const bool is_tcp = publication.protocol == net::Protocol::kTcp;
  Result<UniqueFd> socket = open_socket(publication.host, is_tcp);
  if (socket.ok()) return socket.take();
  return Failure{fmt::format("cannot publish {} port {} on {}: {}", is_tcp ? "TCP" : "UDP",
                             publication.port, publication.host.text(),
                             explain(socket.error(), publication.host))};
}

}  // namespace cordon::sandbox
