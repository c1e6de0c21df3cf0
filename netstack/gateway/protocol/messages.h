// What the sentry and the gateway say to each other. The gateway trusts none of it.
//
// They share one control socket, and one more for each flow, which the gateway makes. All are
// non-blocking SOCK_SEQPACKET pairs, so a full one is back-pressure and neither side ever waits for
// the other.
#pragma once

#include <variant>

#include "netstack/gateway/protocol/mirroring.h"
#include "netstack/ip/address.h"
#include "platform/base/wire.h"

namespace cordon::gateway {

// ---- The sandbox's side of the gateway

// From a block that is set aside for benchmarks, so they hide no address that a user needs.
inline constexpr net::IpAddress kRouter4 = net::IpAddress::v4(0xc613ff01);  // 198.19.255.1
inline constexpr net::IpRange kGuest4{net::IpAddress::v4(0xc613ff02), 30};
// Being private, these make programs try IPv4 first.
inline constexpr net::IpAddress kRouter6 =
    net::IpAddress::v6({0xfd63, 0x6f72, 0x646e, 0, 0, 0, 0, 1});
inline constexpr net::IpRange kGuest6{net::IpAddress::v6({0xfd63, 0x6f72, 0x646e, 0, 0, 0, 0, 2}),
                                      64};
// Flows to it, over UDP or TCP, are answered by the gateway itself.
inline constexpr net::TransportAddress kResolver{kRouter4, 53};

// A range of addresses, with one port or with all.
struct Destinations {
  [[nodiscard]] bool contain(const net::TransportAddress& address) const {
    return range.contains(address.ip) && (port == 0 || port == address.port);
  }

  net::IpRange range;
  uint16_t port = 0;
  WIRE_FIELDS(range, port);
};

// The most that may be open or opening at once, in both directions together.
inline constexpr size_t kMaxFlows = 4096;

// ---- On the control socket

enum class FlowId : uint64_t {};

// Answered with Opened or Failed, unless it is cancelled first. For ping, the port is 0.
struct Open {
  FlowId id{};
  net::Protocol protocol = net::Protocol::kTcp;
  net::TransportAddress destination;
  WIRE_FIELDS(id, protocol, destination);
};

// Answered with Mirrored, unless it is cancelled first. Its clients come as Arrived.
struct Mirror {
  FlowId id{};
  HostPort port;
  WIRE_FIELDS(id, port);
};

// The answer may be on its way already. For a Mirror that was answered, it closes the port.
struct Cancel {
  FlowId id{};
  WIRE_FIELDS(id);
};

// The answer to Finish: all that the guest has sent is in the flows' sockets.
struct Finished {
  uint8_t unused = 0;
  WIRE_FIELDS(unused);
};

using Request = std::variant<Open, Cancel, Finished, Mirror>;

// Comes with the flow's socket. For TCP, the remote host has accepted the connection.
struct Opened {
  FlowId id{};
  WIRE_FIELDS(id);
};

// The policy's refusal is ECONNREFUSED.
struct Failed {
  FlowId id{};
  int32_t error = 0;
  WIRE_FIELDS(id, error);
};

struct Mirrored {
  FlowId id{};
  int32_t error = 0;
  WIRE_FIELDS(id, error);
};

// Comes with the flow's socket: a client has called a published port, or a mirror.
struct Arrived {
  net::Protocol protocol = net::Protocol::kTcp;
  net::TransportAddress client;
  uint16_t port = 0;      // The guest's.
  net::IpAddress called;  // Which of the host's addresses.
  WIRE_FIELDS(protocol, client, port, called);
};

// The sandbox is about to end.
struct Finish {
  uint8_t unused = 0;
  WIRE_FIELDS(unused);
};

using Notice = std::variant<Opened, Failed, Arrived, Finish, Mirrored>;

// ---- On a flow's socket

// A packet is one of these bytes and then its body.
//
// Closing the socket ends the flow, and what was sent before is still delivered. If a TCP flow's
// socket closes with no kEnd, the connection is reset. Either side closes an idle datagram flow.
enum class Frame : uint8_t {
  kData,       // Some of the stream, or one datagram. For ping, a whole ICMP echo message.
  kEnd,        // TCP: no more data in this direction.
  kError,      // From the gateway, an int32_t errno: a datagram was not delivered.
  kKeepAlive,  // From the sentry, a KeepAliveBody.
};

inline constexpr size_t kMaxFrameBody = 64 << 10;

struct KeepAliveBody {
  uint32_t enabled;
  uint32_t idle_seconds;
  uint32_t interval_seconds;
  uint32_t count;
};

}  // namespace cordon::gateway
