// The options of an Internet socket that are one number, which setsockopt has only to check and
// keep.
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

#include <array>
#include <optional>

#include "netstack/endpoints/endpoint.h"
#include "sentry/socket/inet/sysctls.h"
#include "sentry/socket/socket.h"

namespace cordon::sentry {

struct StoredOption {
  enum class Rule : uint8_t {
    kSwitch,       // Whatever is not 0 is 1.
    kRange,        // EINVAL outside it.
    kRangeOrUsual  // The same, but -1 brings back the initial value.
  };

  int32_t level;
  int32_t name;
  int32_t initial = 0;
  Rule rule = Rule::kSwitch;
  int32_t least = INT32_MIN;
  int32_t most = INT32_MAX;
};

inline constexpr auto kStoredOptions = [] {
  using enum StoredOption::Rule;
  constexpr net::Settings kUsual;
  constexpr int32_t kSendFlowLabels = 33;  // IPV6_FLOWINFO_SEND, which the C library leaves out.
  constexpr int32_t kLongestKeepAlive = 32767;
  return std::to_array<StoredOption>({
      // These reach the stack.
      {SOL_IP, IP_TOS, 0, kRange},
      {SOL_IP, IP_TTL, kUsual.hop_limit, kRangeOrUsual, 1, 255},
      {SOL_IP, IP_RECVERR},
      {SOL_IP, IP_FREEBIND},
      {SOL_IPV6, IPV6_TCLASS, 0, kRangeOrUsual, 0, 255},
      {SOL_IPV6, IPV6_UNICAST_HOPS, kUsual.hop_limit, kRangeOrUsual, 0, 255},
      {SOL_IPV6, IPV6_RECVERR},
      {SOL_IPV6, IPV6_V6ONLY},
      {SOL_TCP, TCP_NODELAY},
      {SOL_TCP, TCP_KEEPIDLE, kUsual.keep_alive.idle, kRange, 1, kLongestKeepAlive},
      {SOL_TCP, TCP_KEEPINTVL, kUsual.keep_alive.interval, kRange, 1, kLongestKeepAlive},
      {SOL_TCP, TCP_KEEPCNT, kUsual.keep_alive.count, kRange, 1, 127},

      // The socket acts on these.
      {SOL_SOCKET, SO_BINDTOIFINDEX, 0, kRange, 0},
      {SOL_IP, IP_BIND_ADDRESS_NO_PORT},
      {SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_WANT, kRange, 0, IP_PMTUDISC_OMIT},
      {SOL_IP, IP_PKTINFO},
      {SOL_IP, IP_RECVTTL},
      {SOL_IP, IP_RECVTOS},
      {SOL_IP, IP_RECVORIGDSTADDR},
      {SOL_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_WANT, kRange, 0, IPV6_PMTUDISC_OMIT},
      {SOL_IPV6, IPV6_DONTFRAG},
      {SOL_IPV6, IPV6_RECVPKTINFO},
      {SOL_IPV6, IPV6_RECVHOPLIMIT},
      {SOL_IPV6, IPV6_RECVTCLASS},
      {SOL_IPV6, IPV6_RECVORIGDSTADDR},
      {SOL_UDP, UDP_CORK},

      // These are about what the network does not have: header options, flow labels and multicast.
      {SOL_IP, IP_RECVOPTS},
      {SOL_IP, IP_RETOPTS},
      {SOL_IP, IP_RECVERR_RFC4884, 0, kRange, 0, 1},
      {SOL_IP, IP_MULTICAST_TTL, 1, kRangeOrUsual, 0, 255},
      {SOL_IP, IP_MULTICAST_LOOP, 1},
      {SOL_IP, IP_MULTICAST_ALL, 1, kRange, 0, 1},
      {SOL_IPV6, kSendFlowLabels},
      {SOL_IPV6, IPV6_RECVHOPOPTS},
      {SOL_IPV6, IPV6_RECVDSTOPTS},
      {SOL_IPV6, IPV6_RECVRTHDR},
      {SOL_IPV6, IPV6_RECVPATHMTU},
      {SOL_IPV6, IPV6_RECVERR_RFC4884, 0, kRange, 0, 1},
      {SOL_IPV6, IPV6_MULTICAST_IF, 0, kRange},
      {SOL_IPV6, IPV6_MULTICAST_HOPS, 1, kRangeOrUsual, 0, 255},
      {SOL_IPV6, IPV6_MULTICAST_LOOP, 1, kRange, 0, 1},
      {SOL_IPV6, IPV6_MULTICAST_ALL, 1},

      // These tune the sending of packets over a wire, and have no effect on a copy in memory.
      {SOL_SOCKET, SO_BUSY_POLL, 0, kRange, 0},
      {SOL_SOCKET, SO_INCOMING_CPU, -1, kRange},
      {SOL_SOCKET, SO_MAX_PACING_RATE, -1, kRange},
      {SOL_TCP, TCP_CORK},
      {SOL_TCP, TCP_QUICKACK, 1},
      {SOL_TCP, TCP_MAXSEG, 0, kRange, 0, 32767},
      {SOL_TCP, TCP_SYNCNT, 6, kRange, 1, 127},
      {SOL_TCP, TCP_LINGER2, 60, kRange},
      {SOL_TCP, TCP_DEFER_ACCEPT, 0, kRange},
      {SOL_TCP, TCP_WINDOW_CLAMP, 0, kRange},
      {SOL_TCP, TCP_USER_TIMEOUT, 0, kRange, 0},
      {SOL_TCP, TCP_NOTSENT_LOWAT, 0, kRange},
      {SOL_TCP, TCP_THIN_LINEAR_TIMEOUTS, 0, kRange, 0, 1},
      {SOL_TCP, TCP_FASTOPEN, 0, kRange, 0},
      {SOL_TCP, TCP_FASTOPEN_CONNECT, 0, kRange, 0, 1},
      {SOL_TCP, TCP_FASTOPEN_NO_COOKIE, 0, kRange, 0, 1},
      {SOL_UDP, UDP_GRO},
  });
}();

class StoredOptions {
 public:
  explicit StoredOptions(const NetSysctls& sysctls);

  static constexpr std::optional<size_t> find(int32_t level, int32_t name) {
    for (size_t row = 0; row < kStoredOptions.size(); ++row) {
      if (kStoredOptions[row].level == level && kStoredOptions[row].name == name) return row;
    }
    return std::nullopt;
  }

  // ENOPROTOOPT for one that is not in the table.
  Result<void> set(int32_t level, int32_t name, int32_t number);
  [[nodiscard]] Result<int32_t> get(int32_t level, int32_t name) const;

  // These find the row at compile time.
  template <int32_t Level, int32_t Name>
  [[nodiscard]] int32_t value() const {
    return std::get<find(Level, Name).value()>(values_);
  }
  template <int32_t Level, int32_t Name>
  [[nodiscard]] bool has() const {
    return value<Level, Name>() != 0;
  }
  template <int32_t Level, int32_t Name>
  void put(int32_t number) {
    std::get<find(Level, Name).value()>(values_) = number;
  }

 private:
  std::array<int32_t, kStoredOptions.size()> values_{};
};

}  // namespace cordon::sentry
