// What the calls on AF_INET and AF_INET6 sockets pass. Addresses and ports are in the network's
// order.
#pragma once

#include <array>

#include "sentry/abi/types.h"

namespace cordon::sentry {

using Octets4 = std::array<uint8_t, 4>;
using Octets6 = std::array<uint8_t, 16>;

// sockaddr_in
struct SocketAddress4 {
  uint16_t family = 0;
  uint16_t port = 0;
  Octets4 address{};
  std::array<uint8_t, 8> padding{};
};
static_assert(sizeof(SocketAddress4) == 16);

// sockaddr_in6. Most calls accept one that ends before `scope`.
struct SocketAddress6 {
  uint16_t family = 0;
  uint16_t port = 0;
  uint32_t flow = 0;
  Octets6 address{};
  uint32_t scope = 0;
};
static_assert(sizeof(SocketAddress6) == 28);

// in_pktinfo
struct PacketInfo4 {
  uint32_t interface = 0;
  Octets4 local{};
  Octets4 destination{};
};
static_assert(sizeof(PacketInfo4) == 12);

// in6_pktinfo
struct PacketInfo6 {
  Octets6 local{};
  uint32_t interface = 0;
};
static_assert(sizeof(PacketInfo6) == 20);

// sock_extended_err. The address of whoever reported the error follows it.
struct ExtendedError {
  static constexpr uint8_t kFromIcmp = 2;
  static constexpr uint8_t kFromIcmp6 = 3;

  int32_t error = 0;
  uint8_t origin = 0;
  uint8_t type = 0;
  uint8_t code = 0;
  uint8_t padding = 0;
  uint32_t info = 0;
  uint32_t data = 0;
};
static_assert(sizeof(ExtendedError) == 16);

// tcp_info, as Linux 5.15 has it. Times are in microseconds, and windows named so in segments.
struct TcpInfo {
  static constexpr uint8_t kScalesWindows = 4;

  uint8_t state = 0;
  uint8_t congestion_state = 0;
  uint8_t retransmissions = 0;
  uint8_t probes = 0;
  uint8_t backoff = 0;
  uint8_t options = 0;
  uint8_t window_scales = 0;  // For sending in the low half, and for receiving in the high.
  uint8_t flags = 0;
  uint32_t retransmission_timeout = 0;
  uint32_t ack_timeout = 0;
  uint32_t send_segment_size = 0;
  uint32_t receive_segment_size = 0;
  uint32_t unacknowledged = 0;            // For a listener: the connections that wait,
  uint32_t selectively_acknowledged = 0;  // and its backlog.
  std::array<uint32_t, 3> losses{};
  std::array<uint32_t, 4> idle_times{};
  uint32_t path_mtu = 0;
  uint32_t receive_threshold = 0;
  uint32_t round_trip = 0;
  uint32_t round_trip_variance = 0;
  uint32_t slow_start_segments = 0;
  uint32_t congestion_segments = 0;
  uint32_t advertised_segment_size = 0;
  uint32_t reordering = 0;
  uint32_t receive_round_trip = 0;
  uint32_t receive_space = 0;
  uint32_t total_retransmissions = 0;
  uint64_t pacing_rate = 0;
  uint64_t max_pacing_rate = 0;
  uint64_t bytes_acknowledged = 0;
  uint64_t bytes_received = 0;
  std::array<uint32_t, 2> segment_counts{};
  uint32_t bytes_not_sent = 0;
  std::array<uint32_t, 20> delivery_statistics{};
  uint32_t send_window = 0;
};
static_assert(sizeof(TcpInfo) == 232);

}  // namespace cordon::sentry
