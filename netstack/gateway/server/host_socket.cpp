#include "netstack/gateway/server/host_socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <linux/sockios.h>

#include <algorithm>

#include "netstack/gateway/protocol/packet_socket.h"

namespace cordon::gateway::server {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

// Linux doubles it, and calls the socket writable only once three quarters of that are free. With
// the default, a sender would not be woken until its reader had run dry.
constexpr int kFlowBuffer = 4 * kMaxFrameBody;

// The most that Linux takes.
constexpr uint32_t kMaxKeepAliveSeconds = 32767;
constexpr uint32_t kMaxKeepAliveCount = 127;

Result<size_t> checked(int64_t status) {
  if (status < 0) return Errno::last();
  return static_cast<size_t>(status);
}

template <class T>
net::IpAddress ip_of(const T& raw) {
  return net::IpAddress::from_bytes(std::as_bytes(std::span(&raw, 1))).value_or(net::kAny6);
}

template <class T>
T raw_of(const net::IpAddress& ip) {
  T raw{};
  copy_bytes(std::as_writable_bytes(std::span(&raw, 1)), ip.bytes());
  return raw;
}

// Linux lets a dual-stack socket send to either kind.
union SocketAddress {
  static SocketAddress of(const net::TransportAddress& address, uint32_t zone = 0) {
    const uint16_t port = htons(address.port);
    if (address.ip.is_v4()) return {.v4 = {AF_INET, port, raw_of<in_addr>(address.ip)}};
    return {.v6 = {AF_INET6, port, 0, raw_of<in6_addr>(address.ip), zone}};
  }

  [[nodiscard]] bool is_v4() const { return any.sa_family == AF_INET; }
  [[nodiscard]] uint32_t zone() const { return is_v4() ? 0 : v6.sin6_scope_id; }
  [[nodiscard]] net::TransportAddress decoded() const {
    if (is_v4()) return {ip_of(v4.sin_addr), ntohs(v4.sin_port)};
    return {ip_of(v6.sin6_addr), ntohs(v6.sin6_port)};
  }

  sockaddr_in6 v6;
  sockaddr_in v4;
  sockaddr any;
};

// The one control message that goes with a published port's datagrams.
struct PacketInfo {
  static PacketInfo from(const net::IpAddress& source) {
    if (source.is_v4()) {
      return {.header = {CMSG_LEN(sizeof(in_pktinfo)), IPPROTO_IP, IP_PKTINFO},
              .body = {.v4 = {.ipi_spec_dst = raw_of<in_addr>(source)}}};
    }
    return {.header = {CMSG_LEN(sizeof(in6_pktinfo)), IPPROTO_IPV6, IPV6_PKTINFO},
            .body = {.v6 = {.ipi6_addr = raw_of<in6_addr>(source)}}};
  }

  [[nodiscard]] net::IpAddress local_address() const {
    return header.level == IPPROTO_IP ? ip_of(body.v4.ipi_spec_dst) : ip_of(body.v6.ipi6_addr);
  }

  struct {  // A cmsghdr, which itself cannot be followed by a member.
    size_t size;
    int level;
    int type;
  } header;
  union {
    in6_pktinfo v6;
    in_pktinfo v4;
  } body;
};
static_assert(offsetof(PacketInfo, body) == CMSG_LEN(0));

Result<HostSocket> open_socket(net::Protocol protocol, bool is_v4) {
  const int type = protocol == net::Protocol::kTcp ? SOCK_STREAM : SOCK_DGRAM;
  const int icmp = is_v4 ? int{IPPROTO_ICMP} : int{IPPROTO_ICMPV6};
  UniqueFd fd(socket(is_v4 ? AF_INET : AF_INET6, type | kSocketFlags,
                     protocol == net::Protocol::kPing ? icmp : 0));
  // To a guest that has the family, a host without it is a network without a route.
  if (!fd.valid()) return errno == EAFNOSUPPORT ? Errno{ENETUNREACH} : Errno::last();
  return HostSocket(std::move(fd));
}

}  // namespace

template <class T>
Result<void> HostSocket::set_option(int level, int name, const T& value) const {
  TRY(checked(setsockopt(fd(), level, name, &value, sizeof value)));
  return {};
}

Result<HostSocket> HostSocket::placeholder() { return open_socket(net::Protocol::kTcp, true); }

Result<HostSocket> HostSocket::connect(net::Protocol protocol, const net::TransportAddress& peer) {
  HostSocket socket = TRY(open_socket(protocol, peer.ip.is_v4()));
  const auto address = SocketAddress::of(peer);
  if (::connect(socket.fd(), &address.any, sizeof address) != 0 && errno != EINPROGRESS) {
    return Errno::last();
  }
  return socket;
}

Result<void> HostSocket::take_error() const {
  int error = 0;
  socklen_t size = sizeof error;
  TRY(checked(getsockopt(fd(), SOL_SOCKET, SO_ERROR, &error, &size)));
  if (error != 0) return Errno{error};
  return {};
}

Result<size_t> HostSocket::send(Bytes bytes) const {
  return checked(::send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL));
}

Result<Bytes> HostSocket::receive(MutableBytes buffer) const {
  return buffer.first(TRY(checked(recv(fd(), buffer.data(), buffer.size(), 0))));
}

Result<Bytes> HostSocket::peek(MutableBytes buffer) const {
  return buffer.first(TRY(checked(recv(fd(), buffer.data(), buffer.size(), MSG_PEEK))));
}

Result<std::pair<HostSocket, net::TransportAddress>> HostSocket::accept() const {
  SocketAddress client{};
  socklen_t size = sizeof client;
  UniqueFd connection(accept4(fd(), &client.any, &size, kSocketFlags));
  if (!connection.valid()) return Errno::last();
  return std::pair(HostSocket(std::move(connection)), client.decoded());
}

Result<net::IpAddress> HostSocket::own_address() const {
  SocketAddress own{};
  socklen_t size = sizeof own;
  TRY(checked(getsockname(fd(), &own.any, &size)));
  return own.decoded().ip;
}

Result<void> HostSocket::skip(Bytes peeked) const {
  // With MSG_TRUNC, TCP writes nothing to the buffer.
  void* unused = const_cast<std::byte*>(peeked.data());
  if (TRY(checked(recv(fd(), unused, peeked.size(), MSG_TRUNC))) != peeked.size()) {
    return Errno{EIO};
  }
  return {};
}

Result<void> HostSocket::end_stream() const {
  TRY(checked(shutdown(fd(), SHUT_WR)));
  return {};
}

Result<size_t> HostSocket::unacknowledged() const {
  int count = 0;
  TRY(checked(ioctl(fd(), SIOCOUTQ, &count)));
  return static_cast<size_t>(count);
}

Result<void> HostSocket::set_no_delay() const { return set_option(IPPROTO_TCP, TCP_NODELAY, 1); }

Result<void> HostSocket::set_reset_on_close(bool resets) const {
  return set_option(SOL_SOCKET, SO_LINGER, linger{.l_onoff = resets, .l_linger = 0});
}

Result<void> HostSocket::set_keep_alive(const KeepAliveBody& wanted) const {
  const auto set = [this](int name, uint32_t value, uint32_t most) {
    return set_option(IPPROTO_TCP, name, std::clamp(value, 1U, most));
  };
  TRY(set(TCP_KEEPIDLE, wanted.idle_seconds, kMaxKeepAliveSeconds));
  TRY(set(TCP_KEEPINTVL, wanted.interval_seconds, kMaxKeepAliveSeconds));
  TRY(set(TCP_KEEPCNT, wanted.count, kMaxKeepAliveCount));
  return set_option(SOL_SOCKET, SO_KEEPALIVE, int{wanted.enabled != 0});
}

Result<HostSocket::Call> HostSocket::receive_call(MutableBytes buffer) const {
  SocketAddress from{};
  PacketInfo info{};
  iovec data{buffer.data(), buffer.size()};
  msghdr header{&from, sizeof from, &data, 1, &info, sizeof info};
  const size_t size = TRY(checked(recvmsg(fd(), &header, MSG_CMSG_CLOEXEC)));
  return Call{{from.decoded(), info.local_address(), from.zone()}, buffer.first(size)};
}

Result<void> HostSocket::reply(const Caller& caller, Bytes datagram) const {
  auto to = SocketAddress::of(caller.address, caller.zone);
  auto info = PacketInfo::from(caller.called);
  iovec data{const_cast<std::byte*>(datagram.data()), datagram.size()};
  const msghdr header{&to, sizeof to, &data, 1, &info, info.header.size};
  TRY(checked(sendmsg(fd(), &header, MSG_NOSIGNAL)));
  return {};
}

Result<std::pair<UniqueFd, UniqueFd>> create_flow_pair() {
  auto ends = TRY(PacketSocket::create_pair());
  for (const int end : {ends.first.get(), ends.second.get()}) {
    TRY(checked(setsockopt(end, SOL_SOCKET, SO_SNDBUF, &kFlowBuffer, sizeof kFlowBuffer)));
  }
  return ends;
}

void hang_up(int pair_socket) { shutdown(pair_socket, SHUT_RDWR); }

}  // namespace cordon::gateway::server
