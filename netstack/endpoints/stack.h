// One private network: its interfaces, its ports and its endpoints.
#pragma once

#include <span>

#include "netstack/endpoints/datagram.h"
#include "netstack/endpoints/environment.h"
#include "netstack/endpoints/interface.h"
#include "netstack/endpoints/tcp.h"

namespace cordon::net {

class Carrier;
class Dock;
class Door;
class Tap;
class Uplink;

// Linux believes no report of a smaller path.
inline constexpr uint32_t kSmallestMtu = 552;
inline constexpr uint32_t kSmallestMtu6 = 1280;

struct Route {
  uint32_t interface = 0;
  IpAddress source;
  std::optional<IpAddress> router;
  bool is_local = false;
  uint32_t metric = 0;
  uint32_t mtu = 0;  // The path's, as far as that is known.
  bool carries_frames = false;
  bool is_broadcast = false;
};

// A row of /proc/net/tcp and its kind. A datagram endpoint is kEstablished or kClosed.
struct Listing {
  bool is_v6 = false;  // As it was opened.
  TransportAddress local;
  TransportAddress remote;
  TcpState state = TcpState::kClosed;
  size_t unsent = 0;  // For a listener: its backlog,
  size_t unread = 0;  // and the connections that wait.
  uint64_t dropped = 0;
  Settings settings;
  TcpStatistics statistics;
};

// It outlives every endpoint that has not been closed. Several may exist in a process, but lwIP has
// global state, so all calls to all of them must come one at a time.
class Stack {
 public:
  // It has a loopback interface and no other.
  static std::unique_ptr<Stack> create(Environment& environment);
  virtual ~Stack() = default;

  // `any` is kAny4, or kAny6 for an endpoint that can speak both. ENOMEM.
  virtual Result<TcpRef> open_tcp(IpAddress any) = 0;
  virtual Result<DatagramRef> open_datagram(Protocol protocol, IpAddress any) = 0;

  // In order of index.
  [[nodiscard]] virtual std::span<const Interface> interfaces() const = 0;
  // ENETUNREACH.
  [[nodiscard]] virtual Result<Route> route(IpAddress destination) const = 0;
  // The permanent ones, and then those that the interface has found out.
  [[nodiscard]] virtual std::vector<Neighbour> neighbours(const Interface& interface) const = 0;
  // The endpoints that have a port. Those of an uplink are left out.
  virtual void list(Protocol protocol, FunctionRef<void(const Listing&)> visit) const = 0;

  // Adds an interface, and leads what its routes cover to `uplink`. There is at most one uplink,
  // and it lasts until the door is destroyed, which is before the stack is.
  virtual std::unique_ptr<Door> attach(Interface interface, Uplink& uplink) = 0;
  // The same with no interface, for an uplink that serves only loopback addresses.
  virtual std::unique_ptr<Door> attach_to_loopback(Uplink& uplink) = 0;
  // Adds an interface whose MTU is at least kSmallestMtu, and leads what its routes cover to
  // `carrier`. It lasts until the dock is destroyed, which is before the stack is.
  virtual std::unique_ptr<Dock> attach(Interface interface, Carrier& carrier) = 0;

  // Calls back once, as an observer is called and perhaps before this returns, when the peers on
  // packet links have acknowledged all that has been written so far, and the FIN of each connection
  // whose sending has been ended. A connection that fails owes nothing. It may take minutes, so the
  // caller needs a deadline of its own. A second call replaces the first; null only cancels.
  virtual void await_delivery(std::function<void()> callback) = 0;

  // Replaces the tap. Null only removes it.
  virtual void set_tap(std::unique_ptr<Tap> tap) = 0;
};

}  // namespace cordon::net
