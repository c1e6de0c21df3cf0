#include "sentry/socket/inet/control_messages.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "sentry/socket/inet/inet_socket.h"

namespace cordon::sentry {
namespace {

using Hints = net::DatagramEndpoint::Hints;

template <Plain T>
Result<T> exactly(const ControlMessage& message) {
  if (message.data.size() != sizeof(T)) return Errno{EINVAL};
  return load<T>(message.data).value_or(T{});
}

// Where `least` is -1, that stands for `usual`.
Result<uint8_t> read_octet(const ControlMessage& message, int32_t least, uint8_t usual = 0) {
  const auto number = TRY(exactly<int32_t>(message));
  if (number < least || number > UINT8_MAX) return Errno{EINVAL};
  return number < 0 ? usual : static_cast<uint8_t>(number);
}

// There is one way to each destination, so the interface has only to exist.
Result<void> choose_source(const net::Stack& stack, uint32_t interface, net::IpAddress source,
                           Hints& hints) {
  if (interface != 0 && find_interface(stack, interface) == nullptr) return Errno{ENODEV};
  if (source.is_any()) return {};
  if (!is_own_address(stack, source)) {
    return Errno{source.is_v4() && !source.is_multicast() ? ENETUNREACH : EINVAL};
  }
  hints.source = source;
  return {};
}

Result<void> read_packet_info6(const net::Stack& stack, const ControlMessage& message, bool is_v4,
                               Hints& hints) {
  const auto info = load<PacketInfo6>(message.data);
  if (!info || net::IpAddress{info->local}.is_v4() != is_v4) return Errno{EINVAL};
  return choose_source(stack, info->interface, {info->local}, hints);
}

Result<void> read_hint4(const net::Stack& stack, const ControlMessage& message, Hints& hints) {
  if (message.level == SOL_IPV6 && message.type == IPV6_PKTINFO) {
    return read_packet_info6(stack, message, true, hints);
  }
  // A sender that went unrefused would take its one large datagram for many.
  if (message.level == SOL_UDP) return Errno{EINVAL};
  if (message.level != SOL_IP) return {};
  switch (message.type) {
    case IP_PKTINFO: {
      const auto info = TRY(exactly<PacketInfo4>(message));
      return choose_source(stack, info.interface, ip_of(info.local), hints);
    }
    case IP_TTL: hints.hop_limit = TRY(read_octet(message, 1)); return {};
    case IP_TOS:
      hints.traffic_class =
          TRY(message.data.size() == 1 ? exactly<uint8_t>(message) : read_octet(message, 0));
      return {};
    default: return Errno{EINVAL};
  }
}

Result<void> read_hint6(const net::Stack& stack, const ControlMessage& message, Hints& hints) {
  if (message.level == SOL_UDP) return Errno{EINVAL};
  if (message.level != SOL_IPV6) return {};
  switch (message.type) {
    case IPV6_PKTINFO: return read_packet_info6(stack, message, false, hints);
    case IPV6_HOPLIMIT:
      hints.hop_limit = TRY(read_octet(message, -1, hints.hop_limit.value_or(0)));
      return {};
    case IPV6_TCLASS:
      hints.traffic_class = TRY(read_octet(message, -1, hints.traffic_class.value_or(0)));
      return {};
    default: return Errno{EINVAL};
  }
}

void describe4(const StoredOptions& options, const net::Datagram& datagram, Ancillary& ancillary) {
  const net::Envelope& envelope = datagram.envelope;
  if (options.has<SOL_IP, IP_PKTINFO>()) {
    const Octets4 own = octets4_of(envelope.destination.ip);
    ancillary.add(SOL_IP, IP_PKTINFO, PacketInfo4{datagram.interface, own, own});
  }
  if (options.has<SOL_IP, IP_RECVTTL>()) ancillary.add(SOL_IP, IP_TTL, int32_t{envelope.hop_limit});
  if (options.has<SOL_IP, IP_RECVTOS>()) ancillary.add(SOL_IP, IP_TOS, envelope.traffic_class);
  if (options.has<SOL_IP, IP_RECVORIGDSTADDR>()) {
    ancillary.others.push_back(
        {SOL_IP, IP_ORIGDSTADDR, format_address(AF_INET, envelope.destination)});
  }
}

void describe6(const StoredOptions& options, const net::Envelope& envelope, Ancillary& ancillary) {
  if (options.has<SOL_IPV6, IPV6_RECVHOPLIMIT>()) {
    ancillary.add(SOL_IPV6, IPV6_HOPLIMIT, int32_t{envelope.hop_limit});
  }
  if (options.has<SOL_IPV6, IPV6_RECVTCLASS>()) {
    ancillary.add(SOL_IPV6, IPV6_TCLASS, int32_t{envelope.traffic_class});
  }
  if (options.has<SOL_IPV6, IPV6_RECVORIGDSTADDR>()) {
    ancillary.others.push_back(
        {SOL_IPV6, IPV6_ORIGDSTADDR, format_address(AF_INET6, envelope.destination)});
  }
}

// The code of the "destination unreachable" message from which Linux would have the error.
uint8_t unreachable_code4(Errno error) {
  switch (error.code) {
    case ECONNREFUSED: return ICMP_PORT_UNREACH;
    case ENETUNREACH: return ICMP_NET_UNREACH;
    default: return ICMP_HOST_UNREACH;
  }
}

uint8_t unreachable_code6(Errno error) {
  switch (error.code) {
    case ECONNREFUSED: return ICMP6_DST_UNREACH_NOPORT;
    case ENETUNREACH: return ICMP6_DST_UNREACH_NOROUTE;
    case EACCES: return ICMP6_DST_UNREACH_ADMIN;
    default: return ICMP6_DST_UNREACH_ADDR;
  }
}

}  // namespace

Result<Hints> read_hints(const net::Stack& stack, const StoredOptions& options, bool is_v4,
                         const Ancillary& ancillary) {
  Hints hints;
  hints.hop_limit =
      is_v4 ? options.value<SOL_IP, IP_TTL>() : options.value<SOL_IPV6, IPV6_UNICAST_HOPS>();
  hints.traffic_class =
      is_v4 ? options.value<SOL_IP, IP_TOS>() : options.value<SOL_IPV6, IPV6_TCLASS>();
  for (const ControlMessage& message : ancillary.others) {
    TRY(is_v4 ? read_hint4(stack, message, hints) : read_hint6(stack, message, hints));
  }
  return hints;
}

void describe_datagram(const StoredOptions& options, const net::Datagram& datagram,
                       Ancillary& ancillary) {
  const net::IpAddress& own = datagram.envelope.destination.ip;
  // This one comes with datagrams of either version.
  if (options.has<SOL_IPV6, IPV6_RECVPKTINFO>()) {
    ancillary.add(SOL_IPV6, IPV6_PKTINFO, PacketInfo6{own.octets, datagram.interface});
  }
  if (own.is_v4()) return describe4(options, datagram, ancillary);
  describe6(options, datagram.envelope, ancillary);
}

void describe_fault(int32_t family, const net::Fault& fault, Ancillary& ancillary) {
  const net::IpAddress& reporter = fault.datagram.envelope.destination.ip;
  const bool is_v4 = reporter.is_v4();
  ByteString data = to_byte_string(ExtendedError{
      .error = fault.error.code,
      .origin = is_v4 ? ExtendedError::kFromIcmp : ExtendedError::kFromIcmp6,
      .type = static_cast<uint8_t>(is_v4 ? ICMP_DEST_UNREACH : ICMP6_DST_UNREACH),
      .code = is_v4 ? unreachable_code4(fault.error) : unreachable_code6(fault.error)});
  const SocketAddress address = format_address(family, {reporter});
  data.insert(data.end(), address.begin(), address.end());
  ancillary.others.push_back(family == AF_INET
                                 ? ControlMessage{SOL_IP, IP_RECVERR, std::move(data)}
                                 : ControlMessage{SOL_IPV6, IPV6_RECVERR, std::move(data)});
}

}  // namespace cordon::sentry
