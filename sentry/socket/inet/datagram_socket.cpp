#include "sentry/socket/inet/datagram_socket.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <poll.h>

#include <algorithm>

#include "platform/base/defer.h"
#include "sentry/kernel/kernel.h"
#include "sentry/socket/inet/control_messages.h"

namespace cordon::sentry {
namespace {

// What the length field of either version of IP can say. Only IPv4 counts its own header.
constexpr size_t kMaxLength = 65535;
constexpr size_t kHeaderSize4 = 20;
constexpr size_t kHeaderSize6 = 40;
constexpr size_t kUdpHeaderSize = 8;

struct EchoHeader {
  uint8_t type = 0;
  uint8_t code = 0;
  std::array<uint8_t, 6> rest{};
};

}  // namespace

DatagramSocket::DatagramSocket(const std::shared_ptr<Network>& network, SocketKind kind,
                               net::DatagramRef endpoint, Charge charge)
    : InetSocket(network, kind, *endpoint, std::move(charge)),
      mailbox_(std::move(endpoint)),
      payload_(network->memory()) {}

Events DatagramSocket::poll() {
  Events events = kWritable | POLLWRBAND;
  if (has_error() || mailbox_->has_fault()) events |= kError;
  if (receive_shut_ && send_shut_) events |= kHangup;
  if (receive_shut_) events |= kReadable | kPeerClosed;
  if (mailbox_->next() != nullptr) events |= kReadable;
  return events;
}

void DatagramSocket::announce(net::Changes happened) {
  if ((happened & net::kInput) != 0) changes().notify(kReadable);
  if ((happened & net::kState) != 0) changes().notify(kError);
}

Result<void> DatagramSocket::connect(Task& /*task*/, const SocketAddress& address) {
  const int32_t named = TRY(family_of(address));
  if (named == AF_UNSPEC) {
    mailbox_->disconnect();
    return {};
  }
  // An AF_INET6 socket also takes a sockaddr_in, if it can speak IPv4.
  if (named == AF_INET && is_v6_only()) return Errno{EAFNOSUPPORT};
  const auto peer = TRY(parse_address(named == AF_INET ? AF_INET : family(), address));
  TRY(check_peer(peer.ip, address));
  TRY(complete_bind());
  return mailbox_->connect(peer);
}

Result<void> DatagramSocket::shutdown(int32_t how) {
  receive_shut_ |= how != SHUT_WR;
  send_shut_ |= how != SHUT_RD;
  changes().notify(poll());
  return is_connected() ? Result<void>() : Errno{ENOTCONN};
}

Result<SocketAddress> DatagramSocket::peer_address() const {
  if (mailbox_->remote().port == 0) return Errno{ENOTCONN};
  return format_address(family(), mailbox_->remote());
}

Result<void> DatagramSocket::check_echo_request(const Source& source) const {
  const auto header = TRY(option_value<EchoHeader>(source));
  const uint8_t request = family() == AF_INET ? ICMP_ECHO : ICMP6_ECHO_REQUEST;
  if (header.type != request || header.code != 0) return Errno{EINVAL};
  return {};
}

// Each kind of socket is lenient about the family in its own way.
Result<net::TransportAddress> DatagramSocket::parse_destination(
    const SocketAddress& address) const {
  if (is_ping()) {
    if (family() == AF_INET6 && address.size() < sizeof(SocketAddress6)) return Errno{EINVAL};
    const net::IpAddress ip = TRY(parse_address(family(), address)).ip;
    if (family() == AF_INET6 && ip.is_v4()) return Errno{EINVAL};
    return net::TransportAddress{ip};
  }
  const int32_t named = TRY(family_of(address));
  if (family() == AF_INET6 && named != AF_INET && named != AF_INET6) return Errno{EINVAL};
  const int32_t layout = family() == AF_INET6 ? named : AF_INET;
  const auto peer =
      TRY(named == AF_UNSPEC ? read_as(layout, address) : parse_address(layout, address));
  if (peer.port == 0) return Errno{EINVAL};
  return peer;
}

Result<DatagramSocket::Label> DatagramSocket::label_for(const Outgoing& message) const {
  const SocketAddress& address = message.destination;
  const bool is_unspecified =
      family() == AF_INET6 && !is_ping() && family_of(address).value_or(AF_INET6) == AF_UNSPEC;
  net::TransportAddress peer = mailbox_->remote();
  if (!address.empty() && !is_unspecified) {
    peer = TRY(parse_destination(address));
    TRY(check_peer(peer.ip, address));
  } else if (!is_connected()) {
    return Errno{EDESTADDRREQ};
  }
  const auto hints = TRY(read_hints(stack(), stored_, peer.ip.is_v4(), message.ancillary));
  return Label{peer, hints};
}

size_t DatagramSocket::max_payload(const net::IpAddress& peer) const {
  const bool is_v4 = peer.is_v4();
  const int32_t discovery = is_v4 ? stored_.value<SOL_IP, IP_MTU_DISCOVER>()
                                  : stored_.value<SOL_IPV6, IPV6_MTU_DISCOVER>();
  const bool may_fragment = discovery != IP_PMTUDISC_DO && discovery != IP_PMTUDISC_PROBE &&
                            (is_v4 || !stored_.has<SOL_IPV6, IPV6_DONTFRAG>());
  const uint32_t longest = is_v4 ? kMaxLength : kMaxLength + kHeaderSize6;
  const size_t packet = may_fragment ? longest : path_mtu(peer).value_or(longest);
  return packet - (is_v4 ? kHeaderSize4 : kHeaderSize6) - (is_ping() ? 0 : kUdpHeaderSize);
}

Result<size_t> DatagramSocket::send(Task& /*task*/, Source& source, Outgoing& message) {
  const size_t size = source.remaining();
  if (size > kMaxLength) return Errno{EMSGSIZE};
  if (is_ping()) TRY(check_echo_request(source));
  if ((message.flags & MSG_OOB) != 0) return Errno{EOPNOTSUPP};
  TRY(complete_bind());

  // The first part of a datagram says where it goes, and an error in any part drops them all.
  const Label label = corked_ ? *std::exchange(corked_, std::nullopt) : TRY(label_for(message));
  const Defer drop([&] {
    if (!corked_) payload_.clear();
  });
  TRY(append(source, label));
  if (!is_ping() && ((message.flags & MSG_MORE) != 0 || stored_.has<SOL_UDP, UDP_CORK>())) {
    if (mailbox_->local().port == 0) TRY(mailbox_->bind(mailbox_->local()));
    corked_ = label;
  } else {
    TRY(dispatch(label));
  }
  return size;
}

Result<void> DatagramSocket::append(Source& source, const Label& label) {
  if (payload_.size() + source.remaining() > max_payload(label.peer.ip)) return Errno{EMSGSIZE};
  TRY(take_error());
  if (send_shut_) return Errno{EPIPE};
  return payload_.push_exactly(source, source.remaining());
}

Result<void> DatagramSocket::dispatch(const Label& label) {
  // A ring that has only ever been emptied whole is in one piece.
  Bytes payload;
  TRY(payload_.show(0, payload_.size(), [&](Bytes piece) -> Result<size_t> {
    payload = piece;
    return piece.size();
  }));
  return mailbox_->send(label.peer, payload, label.hints);
}

Result<size_t> DatagramSocket::receive(Task& /*task*/, Sink& sink, Incoming& message) {
  if (is_ping() && (message.flags & MSG_OOB) != 0) return Errno{EOPNOTSUPP};
  if ((message.flags & MSG_ERRQUEUE) != 0) return receive_fault(sink, message);
  TRY(take_error());
  const net::Datagram* datagram = mailbox_->next();
  if (datagram == nullptr) {
    // Linux shows the end of datagrams only to a call that would otherwise wait.
    if (!receive_shut_ || (message.flags & MSG_DONTWAIT) != 0) return Errno{EAGAIN};
    return size_t{0};
  }

  const Result<size_t> copied = copy_out(*datagram, sink, message);
  if (message.wants_origin) {
    const net::TransportAddress& source = datagram->envelope.source;
    message.origin =
        format_address(family(), is_ping() ? net::TransportAddress{source.ip} : source);
  }
  describe_datagram(stored_, *datagram, message.ancillary);
  // One that meets a fault is dropped too, so that it cannot block those behind it.
  if ((message.flags & MSG_PEEK) == 0) mailbox_->drop_next();
  return copied;
}

Result<size_t> DatagramSocket::copy_out(const net::Datagram& datagram, Sink& sink,
                                        Incoming& message) const {
  const size_t size = std::min(datagram.payload.size(), sink.remaining());
  if (TRY(sink.put(datagram.payload)) < size) return Errno{EFAULT};
  message.cut_off = datagram.payload.size() - size;
  if (options_.wants_timestamps()) {
    const Duration age = kernel_.monotonic() - datagram.arrived;
    add_timestamp(kernel_.realtime() - age, message.ancillary);
  }
  return size;
}

Result<size_t> DatagramSocket::receive_fault(Sink& sink, Incoming& message) {
  const std::optional<net::Fault> fault = mailbox_->take_fault();
  if (!fault) return Errno{EAGAIN};
  // The socket's error stands for the faults that are left.
  replace_error(mailbox_->has_fault() ? fault->error : Errno{});

  const size_t size = TRY(copy_out(fault->datagram, sink, message));
  message.is_fault = true;
  const net::TransportAddress& peer = fault->datagram.envelope.destination;
  message.origin = format_address(family(), is_ping() ? net::TransportAddress{peer.ip} : peer);
  describe_fault(family(), *fault, message.ancillary);
  return size;
}

Result<size_t> DatagramSocket::bytes_to_read() const {
  const net::Datagram* datagram = mailbox_->next();
  return datagram != nullptr ? datagram->payload.size() : 0;
}

Result<size_t> DatagramSocket::measure(uint32_t request) const {
  return is_ping() ? Errno{ENOTTY} : Socket::measure(request);
}

Result<void> DatagramSocket::set_protocol_option(int32_t name, const Source& value) {
  const auto number = TRY(option_value<int32_t>(value));
  TRY(stored_.set(SOL_UDP, name, number));
  if (name == UDP_CORK && number == 0 && corked_) {
    ignore(dispatch(*std::exchange(corked_, std::nullopt)));  // Linux does not report it either.
    payload_.clear();
  }
  return {};
}

Result<ByteString> DatagramSocket::get_protocol_option(int32_t name) const {
  return to_byte_string(TRY(stored_.get(SOL_UDP, name)));
}

}  // namespace cordon::sentry
