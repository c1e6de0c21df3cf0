// The options that all Internet sockets have, where the table of stored ones is not enough.
#include <net/if.h>

#include <cstddef>

#include "sentry/kernel/task.h"
#include "sentry/socket/inet/inet_socket.h"
#include "sentry/socket/inet/multicast.h"
#include "sentry/vfs/signal_owner.h"

namespace cordon::sentry {
namespace {

// At level IP a number may also be one byte, and mostly may be left out.
Result<int32_t> read_ip_number(int32_t name, const Source& value) {
  if (value.remaining() >= sizeof(int32_t)) return peek_value<int32_t>(value);
  if (value.remaining() != 0) return TRY(peek_value<uint8_t>(value));
  switch (name) {
    case IP_FREEBIND:
    case IP_MULTICAST_TTL:
    case IP_MULTICAST_LOOP:
    case IP_MULTICAST_ALL: return Errno{EINVAL};
    default: return 0;
  }
}

// The empty name is index 0.
Result<int32_t> read_interface_name(const net::Stack& stack, Source value) {
  std::array<char, IFNAMSIZ> name{};
  value.limit(name.size() - 1);
  if (TRY(value.peek(mutable_bytes_of(name))) < value.remaining()) return Errno{EFAULT};
  if (name.front() == '\0') return 0;
  for (const net::Interface& interface : stack.interfaces()) {
    if (interface.name == name.data()) return static_cast<int32_t>(interface.index);
  }
  return Errno{ENODEV};
}

}  // namespace

void InetSocket::configure_endpoint() {
  const bool is_v4 = family() == AF_INET;
  const int32_t hop_limit =
      is_v4 ? stored_.value<SOL_IP, IP_TTL>() : stored_.value<SOL_IPV6, IPV6_UNICAST_HOPS>();
  const int32_t traffic_class =
      is_v4 ? stored_.value<SOL_IP, IP_TOS>() : stored_.value<SOL_IPV6, IPV6_TCLASS>();
  const NetSysctls& sysctls = network_->sysctls;
  endpoint_.configure({
      .reuse_address = options_.has(SO_REUSEADDR),
      .reuse_port = options_.has(SO_REUSEPORT),
      .v6_only = is_v6_only(),
      .free_bind = stored_.has<SOL_IP, IP_FREEBIND>(),
      .broadcast = options_.has(SO_BROADCAST),
      .send_buffer_grows = !options_.is_send_buffer_chosen,
      .keeps_faults = stored_.has<SOL_IP, IP_RECVERR>() || stored_.has<SOL_IPV6, IPV6_RECVERR>(),
      .hop_limit = static_cast<uint8_t>(hop_limit),
      .traffic_class = static_cast<uint8_t>(traffic_class),
      .send_buffer = options_.send_buffer,
      .receive_buffer = options_.receive_buffer,
      .keep_alive = {.enabled = options_.has(SO_KEEPALIVE) ? 1U : 0U,
                     .idle = static_cast<uint32_t>(stored_.value<SOL_TCP, TCP_KEEPIDLE>()),
                     .interval = static_cast<uint32_t>(stored_.value<SOL_TCP, TCP_KEEPINTVL>()),
                     .count = static_cast<uint32_t>(stored_.value<SOL_TCP, TCP_KEEPCNT>())},
      .interface = device(),
      .owner = identity().owner,
      .inode = identity().inode,
      .first_port = static_cast<uint16_t>(sysctls.first_local_port),
      .last_port = static_cast<uint16_t>(sysctls.last_local_port),
  });
}

Result<void> InetSocket::set_option(Task& task, int32_t level, int32_t name, const Source& value) {
  if (level == SOL_SOCKET) {
    TRY(set_socket_option(task, name, value));
  } else if (level == SOL_IP) {
    TRY(set_ip_option(name, value));
  } else if (level == SOL_IPV6 && family() == AF_INET6) {
    TRY(set_ipv6_option(name, value));
  } else if (level == kind().protocol && !is_ping()) {
    TRY(set_protocol_option(name, value));
  } else {
    return Errno{ENOPROTOOPT};
  }
  configure_endpoint();
  return {};
}

Result<void> InetSocket::set_socket_option(Task& task, int32_t name, const Source& value) {
  switch (name) {
    case SO_BINDTODEVICE: return bind_to_interface(task, TRY(read_interface_name(stack(), value)));
    case SO_BINDTOIFINDEX: return bind_to_interface(task, TRY(option_value<int32_t>(value)));
    default: break;
  }
  if (StoredOptions::find(SOL_SOCKET, name)) {
    return stored_.set(SOL_SOCKET, name, TRY(option_value<int32_t>(value)));
  }
  TRY(Socket::set_option(task, SOL_SOCKET, name, value));
  // What is waiting may now be enough.
  if (name == SO_RCVLOWAT) changes().notify(kReadable | kUnawaited);
  return {};
}

Result<void> InetSocket::bind_to_interface(const Task& task, int32_t index) {
  if (device() != 0 && !task.credentials().has_in(*network_->owner, CAP_NET_RAW)) {
    return Errno{EPERM};
  }
  return stored_.set(SOL_SOCKET, SO_BINDTOIFINDEX, index);
}

Result<void> InetSocket::set_ip_option(int32_t name, const Source& value) {
  TRY(refuse_membership(SOL_IP, name, value, is_stream()));
  const int32_t number = TRY(read_ip_number(name, value));
  if (is_stream() && (name == IP_MULTICAST_IF || name == IP_MULTICAST_TTL)) return Errno{EINVAL};
  switch (name) {
    case IP_TOS: return set_traffic_class(SOL_IP, name, number & 0xff);
    case IP_TTL: {
      const auto usual = static_cast<int32_t>(network_->sysctls.default_ttl);
      return stored_.set(SOL_IP, name, number == -1 ? usual : number);
    }
    case IP_MULTICAST_IF: return set_multicast_source(value);
    // No packet has header options, so they can only be cleared.
    case IP_OPTIONS: return value.remaining() == 0 ? Result<void>() : Errno{EINVAL};
    default: return stored_.set(SOL_IP, name, number);
  }
}

Result<void> InetSocket::set_ipv6_option(int32_t name, const Source& value) {
  TRY(refuse_membership(SOL_IPV6, name, value, is_stream()));
  if (name == IPV6_FREEBIND) {
    return stored_.set(SOL_IP, IP_FREEBIND, TRY(option_value<int32_t>(value)));
  }
  const bool is_for_datagrams = name == IPV6_MULTICAST_IF || name == IPV6_MULTICAST_HOPS;
  if (!StoredOptions::find(SOL_IPV6, name) || (is_stream() && is_for_datagrams)) {
    return Errno{ENOPROTOOPT};
  }
  const auto number = TRY(option_value<int32_t>(value));
  if (name == IPV6_TCLASS) return set_traffic_class(SOL_IPV6, name, number);
  if (name == IPV6_V6ONLY && has_port()) return Errno{EINVAL};
  if (name == IPV6_MULTICAST_IF && number != 0 &&
      find_interface(stack(), static_cast<uint32_t>(number)) == nullptr) {
    return Errno{ENODEV};
  }
  return stored_.set(SOL_IPV6, name, number);
}

// TCP keeps the two bits that signal congestion to itself.
Result<void> InetSocket::set_traffic_class(int32_t level, int32_t name, int32_t number) {
  constexpr int32_t kCongestionBits = 3;
  return stored_.set(level, name, is_stream() && number > 0 ? number & ~kCongestionBits : number);
}

// The value is an address, or an ip_mreq or ip_mreqn, which have it second.
Result<void> InetSocket::set_multicast_source(const Source& value) {
  Source rest = value;
  if (rest.remaining() >= sizeof(ip_mreq)) rest.skip(offsetof(ip_mreq, imr_interface));
  const auto source = TRY(option_value<Octets4>(rest));
  rest.skip(sizeof(source));
  const uint32_t index = option_value<uint32_t>(rest).value_or(0);
  const bool exists = index != 0 ? find_interface(stack(), index) != nullptr
                                 : is_own_address(stack(), ip_of(source));
  if (!exists) return Errno{EADDRNOTAVAIL};
  multicast_source_ = source;
  return {};
}

Result<ByteString> InetSocket::get_option(int32_t level, int32_t name) {
  if (level == SOL_SOCKET) return get_socket_option(name);
  if (level == SOL_IP || (level == SOL_IPV6 && family() == AF_INET6)) {
    return get_ip_option(level, name);
  }
  if (level == kind().protocol && !is_ping()) return get_protocol_option(name);
  return Errno{family() == AF_INET ? EOPNOTSUPP : ENOPROTOOPT};
}

Result<ByteString> InetSocket::get_socket_option(int32_t name) {
  if (name == SO_COOKIE) return to_byte_string(identity().inode);
  if (name == SO_BINDTODEVICE) {
    if (device() == 0) return ByteString();
    const net::Interface* interface = find_interface(stack(), device());
    if (interface == nullptr) return Errno{ENODEV};
    const Bytes text = text_bytes({interface->name.c_str(), interface->name.size() + 1});
    return ByteString(text.begin(), text.end());
  }
  if (const auto stored = stored_.get(SOL_SOCKET, name); stored.ok())
    return to_byte_string(*stored);
  return Socket::get_option(SOL_SOCKET, name);
}

Result<ByteString> InetSocket::get_ip_option(int32_t level, int32_t name) const {
  const auto is = [&](int32_t its_level, int32_t its_name) {
    return level == its_level && name == its_name;
  };
  if (is(SOL_IP, IP_MTU) || is(SOL_IPV6, IPV6_MTU)) {
    if (!is_connected()) return Errno{ENOTCONN};
    return to_byte_string(TRY(path_mtu(endpoint_.remote().ip)));
  }
  if (is(SOL_IP, IP_OPTIONS)) return ByteString();
  if (is(SOL_IP, IP_MULTICAST_IF)) return to_byte_string(multicast_source_);
  if (is(SOL_IPV6, IPV6_FREEBIND)) return to_byte_string(stored_.value<SOL_IP, IP_FREEBIND>());
  return to_byte_string(TRY(stored_.get(level, name)));
}

}  // namespace cordon::sentry
