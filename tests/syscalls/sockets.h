// Helpers for the tests of Unix sockets.

#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "tests/syscalls/harness.h"

namespace cordon::conformance {

struct Pair {
  int near;
  int far;
};

inline Pair make_sockets(int type = SOCK_STREAM, Where where = {}) {
  int fds[2] = {};
  must(sys(SYS_socketpair, AF_UNIX, type, 0, fds), where);
  return {fds[0], fds[1]};
}

inline int make_socket(int type = SOCK_STREAM, Where where = {}) {
  return must(sys(SYS_socket, AF_UNIX, type, 0), where);
}

// A name that starts with a zero byte is abstract.
struct Address {
  Address() = default;
  explicit Address(const std::string& name) : size(sizeof raw.sun_family + name.size()) {
    name.copy(raw.sun_path, sizeof raw.sun_path);
  }
  // Everything that the size covers, so a path ends with its terminator.
  [[nodiscard]] std::string name() const {
    return {raw.sun_path, std::max<size_t>(size, sizeof raw.sun_family) - sizeof raw.sun_family};
  }

  sockaddr_un raw{AF_UNIX};
  socklen_t size = sizeof raw;
};

inline long bind_to(int fd, const std::string& name) {
  const Address address(name);
  return sys(SYS_bind, fd, &address.raw, address.size);
}

inline long connect_to(int fd, const std::string& name) {
  const Address address(name);
  return sys(SYS_connect, fd, &address.raw, address.size);
}

// Listens too, unless it is a datagram socket.
inline int make_server(const std::string& name, int type = SOCK_STREAM, Where where = {}) {
  const int fd = make_socket(type, where);
  must(bind_to(fd, name), where);
  if (type != SOCK_DGRAM) must(sys(SYS_listen, fd, 8), where);
  return fd;
}

inline int make_client(const std::string& name, int type = SOCK_STREAM, Where where = {}) {
  const int fd = make_socket(type, where);
  must(connect_to(fd, name), where);
  return fd;
}

inline long send_bytes(int fd, const std::string& bytes, int flags = 0) {
  return sys(SYS_sendto, fd, bytes, bytes.size(), flags, nullptr, 0);
}

inline long set_option(int fd, int option, int value) {
  return sys(SYS_setsockopt, fd, SOL_SOCKET, option, &value, sizeof value);
}

inline void for_each_socket_type(FunctionRef<void(int)> body) {
  for (const int type : {SOCK_STREAM, SOCK_DGRAM, SOCK_SEQPACKET}) {
    SCOPED_TRACE(type == SOCK_STREAM ? "stream" : type == SOCK_DGRAM ? "dgram" : "seqpacket");
    body(type);
  }
}

}  // namespace cordon::conformance
