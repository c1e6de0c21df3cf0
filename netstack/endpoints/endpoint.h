// What TCP, UDP and ping endpoints have in common.
//
// An endpoint is a socket without the syscall interface: no sockaddr, no flags and no waiting. Its
// errors are the ones that Linux gives. A packet between two endpoints of one stack has arrived by
// the time that the call which caused it returns.
#pragma once

#include <functional>
#include <memory>

#include "netstack/ip/address.h"
#include "platform/base/byte_ring.h"

namespace cordon::net {

// What has happened to an endpoint. Each arrival of data is a new kInput.
using Changes = uint8_t;
inline constexpr Changes kInput = 1;  // Data, or a connection to accept.
inline constexpr Changes kRoom = 2;   // There is room to send again.
inline constexpr Changes kState = 4;  // All else: connected, ended, failed.

// In seconds, as TCP_KEEPIDLE and TCP_KEEPINTVL are.
struct KeepAlive {
  uint32_t enabled = 0;
  uint32_t idle = 7200;
  uint32_t interval = 75;
  uint32_t count = 9;

  bool operator==(const KeepAlive&) const = default;
};

inline constexpr uint16_t kFirstEphemeralPort = 32768;
inline constexpr uint16_t kLastEphemeralPort = 60999;

// The socket options that the stack acts on. A listener's pass to its connections.
struct Settings {
  bool reuse_address = false;
  bool reuse_port = false;
  bool v6_only = false;
  bool free_bind = false;  // May bind to an address that no interface has.
  bool broadcast = false;
  bool send_buffer_grows = false;  // On loopback, while memory is plentiful.
  bool keeps_faults = false;       // IP_RECVERR.
  uint8_t hop_limit = 64;
  uint8_t traffic_class = 0;
  // How many bytes may wait. The stack raises those that are too small to work, and TCP receives no
  // more than its window, whatever is asked.
  uint32_t send_buffer = 256 << 10;
  uint32_t receive_buffer = 256 << 10;
  KeepAlive keep_alive;
  uint32_t interface = 0;  // If not 0, it takes only calls and datagrams to that one's addresses.
  uint32_t owner = 0;      // A uid. Only one user's endpoints share a port by `reuse_port`.
  uint64_t inode = 0;      // For listings. A connection has none until it is given one.
  // Where a free port is looked for. The first is not 0, nor after the last.
  uint16_t first_port = kFirstEphemeralPort;
  uint16_t last_port = kLastEphemeralPort;
};

class Endpoint {
 public:
  Endpoint() = default;
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  virtual ~Endpoint() = default;

  // The observer is called at the end of a call into the stack, or of a timer, and never inside
  // another observer. It may call the stack, and may close this endpoint.
  virtual void observe(std::function<void(Changes)> observer) = 0;

  [[nodiscard]] virtual const Settings& settings() const = 0;
  virtual void configure(const Settings& settings) = 0;

  // Port 0 takes a free one. EINVAL if it is bound, EADDRNOTAVAIL, EADDRINUSE. The caller checks
  // that the address suits the socket's family, and the right to a low port.
  virtual Result<void> bind(TransportAddress address) = 0;
  // Before it is bound: kAny4 or kAny6, as it was opened, and port 0.
  [[nodiscard]] virtual TransportAddress local() const = 0;
  // Port 0 and "any" until `connect`. TCP keeps it after the connection has ended.
  [[nodiscard]] virtual TransportAddress remote() const = 0;

  // Fails once with what the network has reported, which came with a kState.
  virtual Result<void> take_error() = 0;

  // The owner's last call, which it must make. The observer hears no more. TCP still sends what it
  // has taken, unless data lies unread, which resets the connection.
  virtual void close() = 0;
};

}  // namespace cordon::net
