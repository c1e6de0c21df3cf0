#include "netstack/stack/mailbox.h"

#include "netstack/stack/core.h"

namespace cordon::net {
namespace {

// Even an empty one takes room.
uint64_t cost_of(const Datagram& datagram) { return 256 + datagram.payload.size(); }

}  // namespace

Mailbox::Mailbox(Core& core, Protocol protocol, IpAddress any, Charge charge)
    : MemberOf(core, protocol, any, std::move(charge)), held_(core.environment().memory()) {}

// As on Linux, one datagram of any size may go past the limit.
bool Mailbox::make_room(const Datagram& datagram) {
  return held_.amount() <= settings_.receive_buffer &&
         held_.resize(held_.amount() + cost_of(datagram)).ok();
}

void Mailbox::give_back_room(const Datagram& datagram) {
  held_.resize(held_.amount() - cost_of(datagram)).take();
}

void Mailbox::put(Datagram datagram) {
  if (!make_room(datagram)) {
    ++dropped_;
    return;
  }
  datagram.arrived = core_.environment().now();
  datagrams_.push_back(std::move(datagram));
  announce(kInput);
}

void Mailbox::put(Fault fault) {
  if (!is_connected() && !settings_.keeps_faults) return;
  set_error(fault.error);
  fault.datagram.arrived = core_.environment().now();
  if (settings_.keeps_faults && make_room(fault.datagram)) faults_.push_back(std::move(fault));
}

void Mailbox::configure(const Settings& settings) {
  settings_ = settings;
  while (!settings.keeps_faults && take_fault()) {
  }
}

Result<void> Mailbox::bind(TransportAddress address) {
  const Core::Turn turn(core_);
  TRY(bind_to(address));
  if (protocol_ == Protocol::kUdp) start_service();
  return {};
}

void Mailbox::close() {
  const Core::Turn turn(core_);
  stop_service();
  observer_ = nullptr;
  ports().remove(*this);
}

// As on Linux, it takes a port even if it then fails.
Result<Member::Way> Mailbox::prepare(TransportAddress peer, IpAddress source) {
  if (!bind_any_port().ok()) return Errno{EAGAIN};
  const Way way = TRY(address(peer, source));
  const bool is_broadcast = peer.ip == kLoopbackBroadcast || way.route.is_broadcast;
  if (is_broadcast && !settings_.broadcast) return Errno{EACCES};
  return way;
}

Result<void> Mailbox::connect(TransportAddress peer) {
  const Envelope envelope = TRY(prepare(peer, local_.ip)).envelope;
  local_ = envelope.source;
  remote_ = envelope.destination;
  return {};
}

Result<void> Mailbox::send(TransportAddress peer, Bytes payload, const Hints& hints) {
  const Core::Turn turn(core_);
  note_if_unreachable(peer);
  const bool has_source = hints.source && !hints.source->is_any();
  auto [envelope, route] = TRY(prepare(peer, has_source ? *hints.source : local_.ip));
  if (payload.size() > Engine::max_payload(protocol_, peer.ip.is_v4())) return Errno{EMSGSIZE};
  envelope.hop_limit = hints.hop_limit.value_or(envelope.hop_limit);
  envelope.traffic_class = hints.traffic_class.value_or(envelope.traffic_class);
  const bool is_udp = protocol_ == Protocol::kUdp;
  if (!is_udp && payload.size() < Engine::kEchoHeaderSize) return Errno{EINVAL};
  if (route.carries_frames) {
    core_.carriers().find(route.interface)->send(route, protocol_, envelope, payload);
    if (route.is_broadcast && is_udp) core_.broadcast(envelope, route.interface, payload);
  } else if (is_udp) {
    core_.engine().send_udp(envelope, payload);
  } else {
    core_.engine().send_echo(envelope, local_.port, payload);
  }
  return {};
}

void Mailbox::disconnect() {
  const Core::Turn turn(core_);
  if (named_.port == 0) stop_service();
  release_chosen_port();
  local_ = named_;
  remote_ = {any_};
}

const Datagram* Mailbox::next() const { return datagrams_.empty() ? nullptr : &datagrams_.front(); }

void Mailbox::drop_next() {
  give_back_room(datagrams_.front());
  datagrams_.pop_front();
}

std::optional<Fault> Mailbox::take_fault() {
  if (faults_.empty()) return std::nullopt;
  give_back_room(faults_.front().datagram);
  Fault fault = std::move(faults_.front());
  faults_.pop_front();
  return fault;
}

Listing Mailbox::listing() const {
  Listing listing = describe(is_connected() ? TcpState::kEstablished : TcpState::kClosed);
  listing.unread = held_.amount();
  listing.dropped = dropped_;
  return listing;
}

}  // namespace cordon::net
