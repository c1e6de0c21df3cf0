#include "sentry/socket/socket.h"

#include <sys/ioctl.h>

#include <linux/sockios.h>

#include <algorithm>

#include "sentry/abi/time.h"
#include "sentry/kernel/task.h"
#include "sentry/socket/inet/inet.h"
#include "sentry/socket/netlink/netlink.h"
#include "sentry/socket/unix/unix.h"

namespace cordon::sentry {
namespace {

constexpr uint32_t kMinSendBuffer = 4608;
constexpr uint32_t kMinReceiveBuffer = 2304;
constexpr int32_t kMaxUnprivilegedPriority = 6;

bool is_switch(int32_t name) {
  constexpr std::array kSwitches{SO_DEBUG,     SO_REUSEADDR, SO_DONTROUTE, SO_BROADCAST,
                                 SO_KEEPALIVE, SO_OOBINLINE, SO_NO_CHECK,  SO_REUSEPORT,
                                 SO_PASSCRED,  SO_PASSSEC,   SO_TIMESTAMP, SO_TIMESTAMPNS};
  return std::find(kSwitches.begin(), kSwitches.end(), name) != kSwitches.end();
}

// Linux doubles what is asked for, to allow for its own bookkeeping.
uint32_t buffer_size(int32_t wanted, bool forced, uint32_t least) {
  const uint32_t size =
      forced ? static_cast<uint32_t>(std::clamp(wanted, 0, INT32_MAX / 2))
             : std::min(static_cast<uint32_t>(wanted), SocketOptions::kDefaultBufferSize);
  return std::max(2 * size, least);
}

// Zero means no limit, and a negative time means no waiting.
Result<std::optional<Duration>> read_timeout(const Source& value) {
  const auto time = TRY(option_value<Timeval>(value));
  if (time.microseconds < 0 || time.microseconds >= 1'000'000) return Errno{EDOM};
  if (time.seconds < 0) return Duration();
  const Duration timeout = TRY(time.to_duration());
  if (timeout.is_zero() || timeout == Duration::forever()) return std::nullopt;
  return timeout;
}

}  // namespace

Result<SocketRef> create_socket(Task& task, SocketKind kind) {
  constexpr int32_t kFamilies = 46;
  constexpr int32_t kTypes = SOCK_PACKET + 1;
  if (kind.family < 0 || kind.family >= kFamilies) return Errno{EAFNOSUPPORT};
  if (kind.type >= kTypes) return Errno{EINVAL};
  if (kind.family == AF_UNIX) return create_unix_socket(task, kind);
  if (kind.is_internet()) return create_inet_socket(task, kind);
  if (kind.family == AF_NETLINK) return create_netlink_socket(task, kind);
  return Errno{EAFNOSUPPORT};
}

Result<void> Socket::take_error() {
  if (has_error()) return std::exchange(error_, {});
  return {};
}

void Socket::set_error(Errno error) {
  error_ = error;
  changes_.notify(kError);
}

Result<void> Socket::pair_with(const Task& /*task*/, Socket& /*other*/) {
  return Errno{EOPNOTSUPP};
}

Result<void> Socket::listen(Task& /*task*/, uint32_t /*backlog*/) { return Errno{EOPNOTSUPP}; }

Result<SocketRef> Socket::accept(bool /*may_wait*/) { return Errno{EOPNOTSUPP}; }

Result<size_t> Socket::measure(uint32_t request) const {
  switch (request) {
    case SIOCINQ: return bytes_to_read();
    case SIOCOUTQ: return bytes_unsent();
    default: return Errno{ENOTTY};
  }
}

void Socket::add_timestamp(Duration realtime, Ancillary& ancillary) const {
  if (options_.has(SO_TIMESTAMP)) {
    ancillary.add(SOL_SOCKET, SCM_TIMESTAMP, Timeval::from(realtime));
  } else {
    ancillary.add(SOL_SOCKET, SCM_TIMESTAMPNS, Timespec::from(realtime));
  }
}

Result<void> Socket::set_option(Task& task, int32_t level, int32_t name, const Source& value) {
  if (level != SOL_SOCKET) return Errno{EOPNOTSUPP};
  const auto number = TRY(option_value<int32_t>(value));
  switch (name) {
    case SO_LINGER: {
      const auto linger = TRY(option_value<Linger>(value));
      options_.linger =
          linger.enabled != 0 ? Linger{1, linger.seconds} : Linger{0, options_.linger.seconds};
      return {};
    }
    case SO_SNDTIMEO: options_.send_timeout = TRY(read_timeout(value)); return {};
    case SO_RCVTIMEO: options_.receive_timeout = TRY(read_timeout(value)); return {};
    default: return set_number(task.credentials(), name, number);
  }
}

Result<void> Socket::set_number(const Credentials& who, int32_t name, int32_t number) {
  const bool privileged = who.has(CAP_NET_ADMIN);
  const bool forced = name == SO_SNDBUFFORCE || name == SO_RCVBUFFORCE;
  if (forced && !privileged) return Errno{EPERM};
  switch (name) {
    case SO_SNDBUF:
    case SO_SNDBUFFORCE:
      options_.send_buffer = buffer_size(number, forced, kMinSendBuffer);
      options_.is_send_buffer_chosen = true;
      changes_.notify(kWritable);
      return {};
    case SO_RCVBUF:
    case SO_RCVBUFFORCE:
      options_.receive_buffer = buffer_size(number, forced, kMinReceiveBuffer);
      return {};
    case SO_RCVLOWAT:
      options_.receive_low_water =
          static_cast<uint32_t>(number < 0 ? INT32_MAX : std::max(number, 1));
      return {};
    case SO_PRIORITY:
      if ((number < 0 || number > kMaxUnprivilegedPriority) && !privileged) return Errno{EPERM};
      options_.priority = number;
      return {};
    case SO_MARK:
      if (!privileged) return Errno{EPERM};
      options_.mark = number;
      return {};
    default: break;
  }
  if (!is_switch(name)) return Errno{ENOPROTOOPT};
  if (name == SO_DEBUG && number != 0 && !privileged) return Errno{EACCES};
  // The two kinds of timestamp replace each other.
  constexpr uint64_t kTimestamps =
      SocketOptions::bit(SO_TIMESTAMP) | SocketOptions::bit(SO_TIMESTAMPNS);
  const uint64_t bit = SocketOptions::bit(name);
  options_.switches &= ~((bit & kTimestamps) != 0 ? kTimestamps : bit);
  if (number != 0) options_.switches |= bit;
  return {};
}

Result<ByteString> Socket::get_option(int32_t level, int32_t name) {
  if (level != SOL_SOCKET) return Errno{EOPNOTSUPP};
  switch (name) {
    case SO_LINGER: return to_byte_string(options_.linger);
    case SO_SNDTIMEO:
      return to_byte_string(Timeval::from(options_.send_timeout.value_or(Duration())));
    case SO_RCVTIMEO:
      return to_byte_string(Timeval::from(options_.receive_timeout.value_or(Duration())));
    default: return to_byte_string(TRY(get_number(name)));
  }
}

Result<int32_t> Socket::get_number(int32_t name) {
  switch (name) {
    case SO_DOMAIN: return kind_.family;
    case SO_TYPE: return kind_.type;
    case SO_PROTOCOL: return kind_.protocol;
    case SO_ERROR: return std::exchange(error_, {}).code;
    case SO_ACCEPTCONN: return is_listening();
    case SO_SNDBUF: return options_.send_buffer;
    case SO_RCVBUF: return options_.receive_buffer;
    case SO_SNDLOWAT: return 1;
    case SO_RCVLOWAT: return options_.receive_low_water;
    case SO_PRIORITY: return options_.priority;
    case SO_MARK: return options_.mark;
    default:
      if (!is_switch(name)) return Errno{ENOPROTOOPT};
      return options_.has(name);
  }
}

}  // namespace cordon::sentry
