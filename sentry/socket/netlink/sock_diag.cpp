// NETLINK_SOCK_DIAG: the dumps of TCP, UDP and Unix sockets that `ss` shows.
#include <netinet/in.h>

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>

#include "sentry/kernel/task.h"
#include "sentry/socket/inet/inet.h"
#include "sentry/socket/interfaces.h"
#include "sentry/socket/netlink/diag_filter.h"
#include "sentry/socket/netlink/services.h"
#include "sentry/socket/network.h"
#include "sentry/socket/unix/unix.h"

namespace cordon::sentry::netlink {
namespace {

using net::TcpState;

// These messages have 32 bits for every count.
uint32_t narrow(uint64_t number) { return static_cast<uint32_t>(number); }

std::array<uint32_t, 2> cookie_for(uint64_t inode) { return {narrow(inode), narrow(inode >> 32)}; }

bool is_among(uint32_t states, TcpState state) {
  return (states >> static_cast<uint32_t>(state) & 1) != 0;
}

InetDiagIdentity identity_of(const net::Listing& socket) {
  InetDiagIdentity identity{.local_port = htons(socket.local.port),
                            .remote_port = htons(socket.remote.port),
                            .interface = socket.settings.interface,
                            .cookie = cookie_for(socket.settings.inode)};
  copy_bytes(identity.local_address, spelled_by(socket, socket.local.ip));
  copy_bytes(identity.remote_address, spelled_by(socket, socket.remote.ip));
  return identity;
}

DiagMemory memory_of(const net::Listing& socket) {
  const bool holds_bytes = socket.state != TcpState::kListen;
  return {.unread = holds_bytes ? narrow(socket.unread) : 0,
          .receive_buffer = socket.settings.receive_buffer,
          .send_buffer = socket.settings.send_buffer,
          .unsent = holds_bytes ? narrow(socket.unsent) : 0,
          .dropped = narrow(socket.dropped)};
}

Message describe_inet(const InetDiagRequest& query, net::Protocol protocol,
                      const net::Listing& socket) {
  Message message(SOCK_DIAG_BY_FAMILY, InetDiagMessage{.family = query.family,
                                                       .state = static_cast<uint8_t>(socket.state),
                                                       .identity = identity_of(socket),
                                                       .unread = narrow(socket.unread),
                                                       .unsent = narrow(socket.unsent),
                                                       .owner = socket.settings.owner,
                                                       .inode = narrow(socket.settings.inode)});
  const auto wants = [&](int attribute) { return (query.extensions >> (attribute - 1) & 1) != 0; };
  const bool has_no_peer = socket.state == TcpState::kListen || socket.state == TcpState::kClosed;
  if (socket.is_v6 && has_no_peer)
    message.add<uint8_t>(INET_DIAG_SKV6ONLY, socket.settings.v6_only);
  if (wants(INET_DIAG_TOS)) message.add(INET_DIAG_TOS, socket.settings.traffic_class);
  if (wants(INET_DIAG_SKMEMINFO)) message.add(INET_DIAG_SKMEMINFO, memory_of(socket));
  if (wants(INET_DIAG_INFO) && protocol == net::Protocol::kTcp) {
    message.add(INET_DIAG_INFO, describe_tcp(socket.state, socket.statistics));
  }
  return message;
}

Result<void> dump_inet(const Network& network, const Request& request, Answer& answer) {
  const auto query = TRY(request.body<InetDiagRequest>());
  // The attribute is for numbers that do not fit the field, where MPTCP's would pass for TCP's.
  const uint32_t number =
      request.number<InetDiagRequest>(INET_DIAG_REQ_PROTOCOL).value_or(query.protocol);
  if (number != IPPROTO_TCP && number != IPPROTO_UDP) return Errno{ENOENT};
  const auto protocol = number == IPPROTO_TCP ? net::Protocol::kTcp : net::Protocol::kUdp;
  const auto program = request.attribute<InetDiagRequest>(INET_DIAG_REQ_BYTECODE);
  const DiagFilter filter = TRY(DiagFilter::parse(program.value_or(Bytes())));

  const auto admits = [](uint16_t wanted, uint16_t port) {
    return wanted == 0 || ntohs(wanted) == port;
  };
  list_inet_sockets(network, protocol, query.family, [&](const net::Listing& socket) {
    if (is_among(query.states, socket.state) &&
        admits(query.identity.local_port, socket.local.port) &&
        admits(query.identity.remote_port, socket.remote.port) && filter.accepts(socket)) {
      answer.list(describe_inet(query, protocol, socket));
    }
  });
  return {};
}

TcpState state_of(const UnixListing& socket) {
  if (socket.is_listening) return TcpState::kListen;
  return socket.is_connected ? TcpState::kEstablished : TcpState::kClosed;
}

Message describe_unix(uint32_t wanted, const UnixListing& socket) {
  Message message(SOCK_DIAG_BY_FAMILY,
                  UnixDiagMessage{.family = AF_UNIX,
                                  .type = static_cast<uint8_t>(socket.type),
                                  .state = static_cast<uint8_t>(state_of(socket)),
                                  .inode = narrow(socket.inode),
                                  .cookie = cookie_for(socket.inode)});
  const auto wants = [&](uint32_t part) { return (wanted & part) != 0; };
  if (wants(UDIAG_SHOW_NAME) && !socket.name.empty()) {
    const bool is_path = socket.name.front() != '\0';
    message.add_bytes(UNIX_DIAG_NAME, text_bytes(is_path ? socket.name + '\0' : socket.name));
  }
  if (wants(UDIAG_SHOW_PEER) && socket.is_connected) {
    message.add(UNIX_DIAG_PEER, narrow(socket.peer_inode));
  }
  if (wants(UDIAG_SHOW_RQLEN)) {
    message.add(UNIX_DIAG_RQLEN, std::array{narrow(socket.unread), narrow(socket.unsent)});
  }
  if (wants(UDIAG_SHOW_UID)) message.add(UNIX_DIAG_UID, socket.owner);
  message.add<uint8_t>(UNIX_DIAG_SHUTDOWN,
                       (socket.receive_shut ? 1 : 0) | (socket.send_shut ? 2 : 0));
  return message;
}

// A connection that is not yet accepted has no inode, and Linux leaves it out.
Result<void> dump_unix(const Network& network, const Request& request, Answer& answer) {
  const auto query = TRY(request.body<UnixDiagRequest>());
  list_unix_sockets(network, [&](const UnixListing& socket) {
    if (socket.inode != 0 && is_among(query.states, state_of(socket))) {
      answer.list(describe_unix(query.wanted, socket));
    }
  });
  return {};
}

}  // namespace

// ENOENT is Linux's answer for a kind of socket that it cannot list, and `ss` takes it quietly.
Result<void> serve_sock_diag(const Task& task, const Network& network, const Request& request,
                             Answer& answer) {
  switch (request.header.type) {
    case SOCK_DIAG_BY_FAMILY: break;
    case SOCK_DESTROY: return refuse_network_change(task);
    case TCPDIAG_GETSOCK:
    case DCCPDIAG_GETSOCK: return Errno{EOPNOTSUPP};
    default: return Errno{EINVAL};
  }
  const uint8_t family = TRY(request.body<uint8_t>());
  if (family != AF_INET && family != AF_INET6 && family != AF_UNIX) return Errno{ENOENT};
  if (!request.is_dump()) return Errno{EOPNOTSUPP};
  return (family == AF_UNIX ? dump_unix : dump_inet)(network, request, answer);
}

}  // namespace cordon::sentry::netlink
