#include "netstack/stack/core.h"

#include "netstack/stack/connection.h"
#include "netstack/stack/mailbox.h"

namespace cordon::net {
namespace {

constexpr uint16_t kDnsPort = 53;

}  // namespace

Core::Core(Environment& environment)
    : environment_(environment),
      engine_(environment),
      routes_(environment),
      carriers_(*this),
      ports_{PortTable(environment), PortTable(environment), PortTable(environment)},
      timer_(environment.create_timer([this] { expire(); })) {}

// An owner may still refer to a connection that it has closed.
Core::~Core() {
  while (!connections_.empty()) connections_.begin()->second->finish();
}

void Core::set_uplink(Uplink* uplink) {
  uplink_ = uplink;
  ++uplink_number_;
}

uint64_t Core::note_started(const Service& service) {
  if (uplink_ == nullptr) return 0;
  defer([this, service, uplink = uplink_number_] {
    if (uplink == uplink_number_) uplink_->note_started(service);
  });
  return uplink_number_;
}

void Core::note_stopped(const Service& service, uint64_t uplink) {
  if (uplink == 0) return;
  defer([this, service, uplink] {
    if (uplink == uplink_number_) uplink_->note_stopped(service);
  });
}

void Core::settle() {
  while (std::optional<Packet> packet = engine_.next_packet()) deliver(std::move(*packet));
  if (auto callback = carriers_.take_due_callback()) defer(std::move(callback));
  if (is_observing_) return;
  is_observing_ = true;
  while (!deferred_.empty()) {
    const std::function<void()> action = std::move(deferred_.front());
    deferred_.pop_front();
    action();
  }
  is_observing_ = false;
  departed_.clear();
}

void Core::deliver(Packet packet) {
  routes_.count(packet.envelope(), packet.bytes().size());
  tap([&](Tap& tap) { return tap.see(packet.bytes()); });
  switch (packet.kind()) {
    case Packet::Kind::kTcpOpening:
    case Packet::Kind::kTcp: return deliver_segment(std::move(packet));
    case Packet::Kind::kUdp: return deliver_datagram(Protocol::kUdp, packet);
    case Packet::Kind::kEchoRequest:
      if (routes_.is_local(packet.envelope().destination.ip)) return engine_.input(packet);
      return deliver_datagram(Protocol::kPing, packet);
    case Packet::Kind::kEchoReply: return deliver_datagram(Protocol::kPing, packet);
    case Packet::Kind::kOther: return;
  }
}

void Core::deliver_segment(Packet packet) {
  const Envelope envelope = packet.envelope();
  if (Connection* connection = find_connection({envelope.destination, envelope.source})) {
    return connection->input(packet);
  }
  if (packet.kind() != Packet::Kind::kTcpOpening) return engine_.input(packet);

  const Connection* caller = find_connection({envelope.source, envelope.destination});
  auto* listener = static_cast<Connection*>(find_receiver(Protocol::kTcp, envelope));
  auto charge = Charge::of(environment_.memory(), Member::kCost);
  if (charge.ok() && listener != nullptr)
    return listener->take_call(std::move(packet), charge.take());
  if (!charge.ok() || caller == nullptr || caller->is_far_end() || !leads_out(envelope)) {
    return engine_.input(packet);
  }
  defer([this, far_end = Connection::offered(*this, std::move(packet), charge.take())] {
    if (uplink_ == nullptr) return far_end->refuse(Errno{ENETUNREACH});
    uplink_->offer(far_end);
  });
}

void Core::deliver_datagram(Protocol protocol, const Packet& packet) {
  const Envelope& envelope = packet.envelope();
  const Bytes payload = packet.payload();
  const IpAddress& destination = envelope.destination.ip;
  Datagram datagram{envelope, routes_.owner_of(destination), {payload.begin(), payload.end()}};

  if (Member* receiver = find_receiver(protocol, envelope)) {
    return static_cast<Mailbox*>(receiver)->put(std::move(datagram));
  }
  if (packet.kind() == Packet::Kind::kEchoReply || !routes_.is_local(envelope.source.ip)) return;
  if (leads_out(envelope)) {
    return defer([this, protocol, datagram = std::move(datagram)]() mutable {
      if (uplink_ != nullptr) uplink_->forward(protocol, std::move(datagram));
    });
  }
  // With no resolv.conf, lookups go to loopback.
  if (envelope.destination.port == kDnsPort) environment_.note_unreachable(envelope.destination);
  if (destination == kLoopbackBroadcast) return;
  tap([&](Tap& tap) { return tap.see_failure(packet.bytes(), Errno{ECONNREFUSED}); });
  report(protocol, {Errno{ECONNREFUSED}, std::move(datagram)});
}

Member* Core::find_receiver(Protocol protocol, const Envelope& envelope) const {
  if (!routes_.is_local(envelope.destination.ip)) return nullptr;
  Member* receiver = ports(protocol).find_receiver(envelope);
  const bool is_outranked = receiver != nullptr && uplink_ != nullptr &&
                            uplink_->outranks_wildcards(envelope.destination) &&
                            receiver->listing().local.ip.is_any();
  return is_outranked ? nullptr : receiver;
}

bool Core::leads_out(const Envelope& envelope) const {
  const TransportAddress& destination = envelope.destination;
  if (uplink_ == nullptr) return false;
  return !routes_.is_local(destination.ip) || uplink_->serves_loopback(destination);
}

void Core::broadcast(const Envelope& envelope, uint32_t interface, Bytes payload) {
  ports(Protocol::kUdp).for_each_receiver(envelope, interface, [&](Member& receiver) {
    static_cast<Mailbox&>(receiver).put(
        Datagram{envelope, interface, {payload.begin(), payload.end()}});
  });
}

void Core::report(Protocol protocol, Fault fault) {
  Member* sender = ports(protocol).find_sender(fault.datagram.envelope);
  if (sender != nullptr) static_cast<Mailbox*>(sender)->put(std::move(fault));
}

Connection* Core::find_connection(const Ends& ends) const {
  const auto found = connections_.find(ends);
  return found != connections_.end() ? found->second.get() : nullptr;
}

std::vector<std::shared_ptr<Connection>> Core::connections() const {
  std::vector<std::shared_ptr<Connection>> all;
  all.reserve(connections_.size());
  for (const auto& [ends, connection] : connections_) all.push_back(connection);
  return all;
}

void Core::add_connection(const Ends& ends, std::shared_ptr<Connection> connection) {
  CHECK(connections_.emplace(ends, std::move(connection)).second);
}

void Core::remove_connection(const Ends& ends) {
  auto entry = connections_.extract(ends);
  CHECK(!entry.empty());
  departed_.push_back(std::move(entry.mapped()));
}

Core::Deadlines::iterator Core::add_deadline(Duration time, Connection& connection) {
  const auto entry = deadlines_.emplace(time, &connection);
  if (entry == deadlines_.begin()) schedule();
  return entry;
}

void Core::remove_deadline(Deadlines::iterator entry) {
  if (const auto next = deadlines_.erase(entry); next == deadlines_.begin()) schedule();
}

void Core::schedule() {
  timer_->set(deadlines_.empty() ? Duration::forever() : deadlines_.begin()->first);
}

void Core::expire() {
  const Turn turn(*this);
  const Duration now = environment_.now();
  while (!deadlines_.empty() && deadlines_.begin()->first <= now) {
    deadlines_.begin()->second->time_out();
  }
  schedule();
}

}  // namespace cordon::net
