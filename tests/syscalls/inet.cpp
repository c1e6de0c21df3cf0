#include "tests/syscalls/inet.h"

#include <arpa/inet.h>

namespace cordon::conformance {
namespace {

bool is_private = false;

InetAddress address_from(long call, int fd, Where where) {
  InetAddress address;
  must(sys(call, fd, &address.v6, &address.size), where);
  return address;
}

int make_socket_for(const InetAddress& address, int type, Where where) {
  return must(sys(SYS_socket, address.domain(), type, 0), where);
}

}  // namespace

const Ip& over(const Ip& ip) {
  is_private = enter_private_network();
  if (!is_private) {
    const long fd = sys(SYS_socket, ip.domain, SOCK_DGRAM, 0);
    need(fd >= 0 && bind_at(fd, ip.loopback) == 0, ip.loopback);
    close(fd);
  }
  return ip;  // NOLINT(bugprone-return-const-ref-from-parameter): it is one of two constants
}

void need_privacy() { need(is_private, "a private network"); }

InetAddress::InetAddress(const char* host, int port) {
  v4.sin_port = htons(port);
  if (inet_pton(AF_INET, host, &v4.sin_addr) == 1) {
    v4.sin_family = AF_INET;
    size = sizeof v4;
  } else {
    must(inet_pton(AF_INET6, host, &v6.sin6_addr) == 1 ? 0 : -EINVAL);
    v6.sin6_family = AF_INET6;
  }
}

std::string InetAddress::host() const {
  char text[INET6_ADDRSTRLEN] = "none";
  if (domain() == AF_INET) inet_ntop(AF_INET, &v4.sin_addr, text, sizeof text);
  if (domain() == AF_INET6) inet_ntop(AF_INET6, &v6.sin6_addr, text, sizeof text);
  return text;
}

bool InetAddress::operator==(const InetAddress& other) const {
  return size == other.size && memcmp(&v6, &other.v6, sizeof v6) == 0;
}

std::ostream& operator<<(std::ostream& out, const InetAddress& address) {
  return out << address.host() << " port " << address.port() << " in " << address.size << " bytes";
}

InetAddress local_of(int fd, Where where) { return address_from(SYS_getsockname, fd, where); }

InetAddress peer_of(int fd, Where where) { return address_from(SYS_getpeername, fd, where); }

long bind_at(int fd, const InetAddress& address) {
  return sys(SYS_bind, fd, &address.v6, address.size);
}

long connect_at(int fd, const InetAddress& address) {
  return sys(SYS_connect, fd, &address.v6, address.size);
}

long disconnect(int fd) { return connect_at(fd, InetAddress()); }

int make_inet(const Ip& ip, int type, Where where) {
  return must(sys(SYS_socket, ip.domain, type, 0), where);
}

int make_bound(const InetAddress& address, int type, Where where) {
  const int fd = make_socket_for(address, type, where);
  must(bind_at(fd, address), where);
  return fd;
}

int make_connected(const InetAddress& peer, int type, Where where) {
  const int fd = make_socket_for(peer, type, where);
  must(connect_at(fd, peer), where);
  return fd;
}

int make_listener(const InetAddress& address, int backlog, Where where) {
  const int fd = make_bound(address, SOCK_STREAM, where);
  must(sys(SYS_listen, fd, backlog), where);
  return fd;
}

int accept_one(int listener, Where where) {
  note_progress(where);
  return must(sys(SYS_accept, listener, nullptr, nullptr), where);
}

Pair make_connection(const Ip& ip, Where where) {
  const int listener = make_listener(ip.loopback, 1, where);
  const Pair pair{make_connected(local_of(listener), SOCK_STREAM, where),
                  accept_one(listener, where)};
  close(listener);
  return pair;
}

Pair make_udp_pair(const Ip& ip, Where where) {
  const int far = make_bound(ip.loopback, SOCK_DGRAM, where);
  const int near = make_connected(local_of(far), SOCK_DGRAM, where);
  must(connect_at(far, local_of(near)), where);
  return {near, far};
}

InetAddress refusing_address(const Ip& ip, int type, Where where) {
  const int fd = make_bound(ip.loopback, type, where);
  if (type == SOCK_DGRAM) must(connect_at(fd, local_of(fd)), where);  // It hears only itself.
  return local_of(fd, where);
}

int make_full_listener(const Ip& ip, Where where) {
  const int listener = make_listener(ip.loopback, 1, where);
  for (unsigned count = 1; count <= 2; ++count) {
    make_connected(local_of(listener), SOCK_STREAM, where);
    await_callers(listener, count, where);
  }
  return listener;
}

Congested make_congested(const Ip& ip, Where where) {
  const int listener = make_listener(ip.loopback, 1, where);
  must(set_option(listener, SO_RCVBUF, 16 << 10), where);
  const int near = make_connected(local_of(listener), SOCK_STREAM, where);
  must(set_option(near, SO_SNDBUF, 128 << 10), where);
  const int far = accept_one(listener, where);
  close(listener);
  const long size = fill(near, where);
  set_nonblocking(near, false, where);
  return {{near, far}, size};
}

void turn_on(int fd, int level, int option, Where where) {
  must(set_value(fd, level, option, 1), where);
}

int take_error(int fd, Where where) { return value_of(fd, SOL_SOCKET, SO_ERROR, where); }

tcp_info info_of(int fd, Where where) {
  return value_of<tcp_info>(fd, IPPROTO_TCP, TCP_INFO, where);
}

int state_of(int fd, Where where) { return info_of(fd, where).tcpi_state; }

void await_state(int fd, int state, Where where) {
  eventually([&] { return state_of(fd, where) == state; }, where);
}

void await_unread(int fd, int size, Where where) {
  eventually([&] { return unread(fd, where) == size; }, where);
}

void await_callers(int listener, unsigned count, Where where) {
  eventually([&] { return info_of(listener, where).tcpi_unacked == count; }, where);
}

void close_with_reset(int fd, Where where) {
  must(set_value(fd, SOL_SOCKET, SO_LINGER, linger{1, 0}), where);
  must(sys(SYS_close, fd), where);
}

long send_at(int fd, const std::string& bytes, const InetAddress& address, int flags) {
  return sys(SYS_sendto, fd, bytes, bytes.size(), flags, &address.v6, address.size);
}

long try_receive(int fd, int flags, size_t limit) {
  std::string bytes(limit, '\0');
  return sys(SYS_recvfrom, fd, bytes.data(), limit, flags, nullptr, nullptr);
}

long send_with(int fd, std::string bytes, InetAddress address, const Control& control) {
  std::string space(CMSG_SPACE(control.data.size()), '\0');
  iovec data{bytes.data(), bytes.size()};
  const msghdr message{&address.v6, address.size, &data, 1, space.data(), space.size()};
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  *header = {CMSG_LEN(control.data.size()), control.level, control.type};
  memcpy(CMSG_DATA(header), control.data.data(), control.data.size());
  return sys(SYS_sendmsg, fd, &message, 0);
}

void Received::copy_control(int level, int type, void* out, size_t size, Where where) const {
  std::string space = controls;
  msghdr message{.msg_control = space.data(), .msg_controllen = space.size()};
  for (cmsghdr* at = CMSG_FIRSTHDR(&message); at != nullptr; at = CMSG_NXTHDR(&message, at)) {
    if (at->cmsg_level != level || at->cmsg_type != type) continue;
    must(at->cmsg_len == CMSG_LEN(size) ? 0 : -EMSGSIZE, where);
    memcpy(out, CMSG_DATA(at), size);
    return;
  }
  must(-ENOMSG, where);
}

Received receive_from(int fd, int flags, size_t limit, size_t control_size, Where where) {
  note_progress(where);
  Received result{.bytes = std::string(limit, '\0'), .controls = std::string(control_size, '\0')};
  iovec data{result.bytes.data(), limit};
  msghdr message{&result.sender.v6,      result.sender.size, &data, 1,
                 result.controls.data(), control_size};
  result.bytes.resize(must(sys(SYS_recvmsg, fd, &message, flags), where));
  result.sender.size = message.msg_namelen;
  result.flags = message.msg_flags;
  result.controls.resize(message.msg_controllen);
  return result;
}

}  // namespace cordon::conformance
