// Helpers for the tests of internet sockets.
//
// Linux may deliver a packet after the call that sent it has returned, even on loopback. So a test
// waits for what it expects to arrive.

#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "tests/syscalls/network.h"
#include "tests/syscalls/sockets.h"

// Two tests in a private network: `ip` is kIp4 in one and kIp6 in the other.
#define IP_TEST(suite, name)                             \
  void suite##_##name(const Ip& ip);                     \
  TEST(suite, name##_v4) { suite##_##name(over(kIp4)); } \
  TEST(suite, name##_v6) { suite##_##name(over(kIp6)); } \
  void suite##_##name(const Ip& ip)

// One test in a private network, which may use both versions.
#define DUAL_TEST(suite, name)  \
  void suite##_##name##_body(); \
  TEST(suite, name) {           \
    over(kIp6);                 \
    suite##_##name##_body();    \
  }                             \
  void suite##_##name##_body()

namespace cordon::conformance {

// What differs between the versions.
struct Ip {
  int domain;
  int level;  // Of its options and control messages.
  const char* any;
  const char* loopback;
  const char* outside;  // Reserved for documentation, so no interface has it.
};
inline constexpr Ip kIp4{AF_INET, IPPROTO_IP, "0.0.0.0", "127.0.0.1", "192.0.2.1"};
inline constexpr Ip kIp6{AF_INET6, IPPROTO_IPV6, "::", "::1", "2001:db8::1"};
inline constexpr const char* kMappedLoopback = "::ffff:127.0.0.1";

// Enters the test's network. Skips the test if that is a host's, and lacks this version.
const Ip& over(const Ip& ip);
// Skips the test unless `over` found a private network.
void need_privacy();

template <typename T>
T by_version(const Ip& ip, T v4, T v6) {
  return ip.domain == AF_INET ? v4 : v6;
}

// Addresses.

struct InetAddress {
  InetAddress() = default;
  InetAddress(const char* host, int port = 0);

  [[nodiscard]] int domain() const { return v4.sin_family; }
  [[nodiscard]] std::string host() const;
  [[nodiscard]] int port() const { return ntohs(v4.sin_port); }
  bool operator==(const InetAddress& other) const;

  union {
    sockaddr_in6 v6{};
    sockaddr_in v4;
  };
  socklen_t size = sizeof v6;
};
std::ostream& operator<<(std::ostream& out, const InetAddress& address);

InetAddress local_of(int fd, Where where = {});
InetAddress peer_of(int fd, Where where = {});
long bind_at(int fd, const InetAddress& address);
long connect_at(int fd, const InetAddress& address);
// Connects to AF_UNSPEC.
long disconnect(int fd);

// Making sockets.

int make_inet(const Ip& ip, int type, Where where = {});
int make_bound(const InetAddress& address, int type, Where where = {});
int make_connected(const InetAddress& peer, int type = SOCK_STREAM, Where where = {});
int make_listener(const InetAddress& address, int backlog = 8, Where where = {});
int accept_one(int listener, Where where = {});
// The near end is the client.
Pair make_connection(const Ip& ip, Where where = {});
// UDP sockets that are connected to each other.
Pair make_udp_pair(const Ip& ip, Where where = {});
// A port that the test holds, and where all that is sent is refused.
InetAddress refusing_address(const Ip& ip, int type, Where where = {});
// A listener whose backlog is taken up by two connections.
int make_full_listener(const Ip& ip, Where where = {});

// A connection whose near end has sent all that it can, and then blocks again. The far end's buffer
// is so much the smaller that no late acknowledgement makes the near end writable.
struct Congested : Pair {
  long size;
};
Congested make_congested(const Ip& ip, Where where = {});

// Options.

template <typename T>
long set_value(int fd, int level, int option, const T& value) {
  return sys(SYS_setsockopt, fd, level, option, &value, sizeof value);
}
template <typename T = int>
T value_of(int fd, int level, int option, Where where = {}) {
  T value{};
  socklen_t size = sizeof value;
  must(sys(SYS_getsockopt, fd, level, option, &value, &size), where);
  return value;
}
void turn_on(int fd, int level, int option, Where where = {});
// SO_ERROR.
int take_error(int fd, Where where = {});

// TCP's state.

// What poll says of a connection that has ended in both directions.
constexpr int kEnded = POLLIN | POLLOUT | POLLRDHUP | POLLHUP;

tcp_info info_of(int fd, Where where = {});
int state_of(int fd, Where where = {});
void await_state(int fd, int state, Where where = {});
void await_unread(int fd, int size, Where where = {});
// Waits until that many connections are ready to be accepted.
void await_callers(int listener, unsigned count, Where where = {});
// Closes with a linger time of zero.
void close_with_reset(int fd, Where where = {});

// Sending and receiving.

// More than the buffers of any connection hold.
constexpr size_t kFlood = 16 << 20;

long send_at(int fd, const std::string& bytes, const InetAddress& address, int flags = 0);
// For the result of a call whose bytes do not matter.
long try_receive(int fd, int flags = 0, size_t limit = 100);

struct Control {
  int level;
  int type;
  std::string data;
};
template <typename T>
Control make_control(int level, int type, const T& value) {
  return {level, type, std::string(reinterpret_cast<const char*>(&value), sizeof value)};
}
long send_with(int fd, std::string bytes, InetAddress address, const Control& control);

struct Received {
  // The test ends unless there is such a control message, of that very size.
  template <typename T>
  [[nodiscard]] T control(int level, int type, Where where = {}) const {
    T value{};
    copy_control(level, type, &value, sizeof value, where);
    return value;
  }
  void copy_control(int level, int type, void* out, size_t size, Where where) const;

  std::string bytes;
  InetAddress sender;
  int flags = 0;
  std::string controls;
};
Received receive_from(int fd, int flags = 0, size_t limit = 65536, size_t control_size = 512,
                      Where where = {});

}  // namespace cordon::conformance
