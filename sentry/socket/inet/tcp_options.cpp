// The options of level TCP, where the table of stored ones is not enough.
#include <algorithm>

#include "sentry/socket/inet/inet.h"
#include "sentry/socket/inet/tcp_socket.h"

namespace cordon::sentry {
namespace {

constexpr int32_t kSmallestSegment = 88;
constexpr int32_t kDefaultSegment = 536;
constexpr int32_t kSmallestWindow = 1152;
constexpr int32_t kLongestTimeout = 120;  // In seconds, for a FIN and between retransmissions.

// lwIP has this one.
using CongestionName = std::array<char, 16>;
constexpr CongestionName kCongestionControl{"reno"};

Result<void> check_congestion_control(Source value) {
  if (value.remaining() == 0) return Errno{EINVAL};
  CongestionName name{};
  value.limit(name.size() - 1);
  TRY(value.peek(mutable_bytes_of(name)));
  if (std::string_view(name.data()) != kCongestionControl.data()) return Errno{ENOENT};
  return {};
}

// Linux keeps TCP_DEFER_ACCEPT as a number of retransmissions, each after twice the last wait.
int32_t round_up_to_retransmission(int32_t seconds) {
  int32_t total = 0;
  for (int32_t count = 0, wait = 1; total < seconds && count < UINT8_MAX; ++count) {
    total += std::exchange(wait, std::min(2 * wait, kLongestTimeout));
  }
  return total;
}

// What getsockopt will say.
Result<int32_t> normalize(int32_t name, int32_t number, const NetSysctls& sysctls) {
  switch (name) {
    case TCP_MAXSEG:
      if (number != 0 && number < kSmallestSegment) return Errno{EINVAL};
      return number;
    case TCP_LINGER2:
      return number == 0 ? kLongestTimeout / 2 : std::clamp(number, -1, kLongestTimeout);
    case TCP_DEFER_ACCEPT: return round_up_to_retransmission(number);
    case TCP_WINDOW_CLAMP: return number == 0 ? 0 : std::max(number, kSmallestWindow);
    case TCP_FASTOPEN: return std::min(number, static_cast<int32_t>(sysctls.max_backlog));
    default: return number;
  }
}

}  // namespace

TcpInfo describe_tcp(net::TcpState state, const net::TcpStatistics& statistics) {
  TcpInfo info{.state = static_cast<uint8_t>(state)};
  info.pacing_rate = info.max_pacing_rate = UINT64_MAX;
  if (state == net::TcpState::kListen) {
    info.unacknowledged = statistics.waiting_connections;
    info.selectively_acknowledged = statistics.backlog;
    return info;
  }
  const uint32_t segment = statistics.segment_size != 0 ? statistics.segment_size : kDefaultSegment;
  info.retransmissions = statistics.retransmissions;
  info.window_scales = static_cast<uint8_t>(statistics.send_scale | statistics.receive_scale << 4);
  info.options = info.window_scales != 0 ? TcpInfo::kScalesWindows : 0;
  info.retransmission_timeout =
      static_cast<uint32_t>(statistics.retransmission_timeout / Duration::microseconds(1));
  info.send_segment_size = info.receive_segment_size = info.advertised_segment_size = segment;
  info.slow_start_segments = statistics.slow_start_threshold / segment;
  info.congestion_segments = statistics.congestion_window / segment;
  info.receive_threshold = info.receive_space = statistics.receive_window;
  info.bytes_acknowledged = statistics.bytes_acknowledged;
  info.bytes_received = statistics.bytes_received;
  info.send_window = statistics.send_window;
  return info;
}

Result<void> TcpSocket::set_protocol_option(int32_t name, const Source& value) {
  if (name == TCP_CONGESTION) return check_congestion_control(value);
  const auto number = TRY(option_value<int32_t>(value));
  const bool is_for_opening =
      name == TCP_FASTOPEN || name == TCP_FASTOPEN_CONNECT || name == TCP_FASTOPEN_NO_COOKIE;
  if (is_for_opening && state() != State::kClosed && !is_listening()) return Errno{EINVAL};
  return stored_.set(SOL_TCP, name, TRY(normalize(name, number, network_->sysctls)));
}

Result<ByteString> TcpSocket::get_protocol_option(int32_t name) const {
  switch (name) {
    case TCP_CONGESTION: return to_byte_string(kCongestionControl);
    case TCP_INFO: {
      TcpInfo info = describe_tcp(state(), tcp_->statistics());
      info.bytes_not_sent = static_cast<uint32_t>(tcp_->unsent());
      if (is_connected()) info.path_mtu = path_mtu(tcp_->remote().ip).value_or(0);
      return to_byte_string(info);
    }
    case TCP_MAXSEG: {
      const int32_t asked = stored_.value<SOL_TCP, TCP_MAXSEG>();
      if (!is_connected()) return to_byte_string(asked != 0 ? asked : kDefaultSegment);
      const auto actual = static_cast<int32_t>(tcp_->statistics().segment_size);
      return to_byte_string(asked != 0 ? std::min(asked, actual) : actual);
    }
    default: return to_byte_string(TRY(stored_.get(SOL_TCP, name)));
  }
}

}  // namespace cordon::sentry
