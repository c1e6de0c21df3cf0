#include "netstack/stack/remote/carriers.h"

#include <algorithm>

#include "netstack/stack/connection.h"
#include "netstack/stack/mailbox.h"

namespace cordon::net {

class Carriers::CarrierDock final : public Dock {
 public:
  CarrierDock(Carriers& owner, uint32_t interface)
      : owner_(owner), core_(owner.core_), interface_(interface) {}

  ~CarrierDock() override {
    const Core::Turn turn(core_);
    for (const auto& connection : core_.connections()) {
      if (connection->carrier_interface() == interface_) connection->fail(Errno{ENETUNREACH});
    }
    owner_.carriers_.erase(interface_);
    core_.routes().remove(interface_);
  }

  [[nodiscard]] bool is_own(const IpAddress& address) const override {
    return core_.routes().owner_of(address) > Interface::kLoopback;
  }
  [[nodiscard]] bool is_broadcast(const IpAddress& address) const override {
    return core_.routes().is_broadcast(address);
  }
  [[nodiscard]] bool is_port_taken(Protocol protocol, uint16_t port) const override {
    return core_.ports(protocol).is_taken(port);
  }
  void count_received(size_t size) override { core_.routes().at(interface_).received.add(size); }
  void count_sent(size_t size) override { core_.routes().at(interface_).sent.add(size); }

  void in_turn(FunctionRef<void()> work) override {
    const Core::Turn turn(core_);
    work();
  }

  bool deliver(const Segment& segment) override {
    const Ends ends{segment.envelope.destination, segment.envelope.source};
    if (Connection* connection = core_.find_connection(ends)) {
      if (connection->carrier_interface() != 0) connection->input(segment);
      return true;
    }
    if (answer_for_ended(ends, segment)) return true;
    Member* listener = core_.find_receiver(Protocol::kTcp, segment.envelope);
    if (listener == nullptr || segment.has(Segment::kAck)) return false;
    if (!segment.is_opening()) return true;
    if (const auto route = way_back(ends))
      static_cast<Connection*>(listener)->take_call(segment, *route);
    return true;
  }

  bool deliver(Protocol protocol, const Envelope& envelope, Bytes payload) override {
    if (is_broadcast(envelope.destination.ip)) {
      core_.broadcast(envelope, interface_, payload);
      return true;
    }
    auto* receiver = static_cast<Mailbox*>(core_.find_receiver(protocol, envelope));
    if (receiver == nullptr) return false;
    receiver->put(Datagram{envelope, interface_, {payload.begin(), payload.end()}});
    return true;
  }

  // Only word of a packet that may really have been sent has any effect.
  void report(const Setback& claim) override {
    const Envelope& envelope = claim.envelope;
    const bool is_tcp = claim.protocol == Protocol::kTcp;
    Connection* connection =
        is_tcp ? core_.find_connection({envelope.source, envelope.destination}) : nullptr;
    auto* mailbox =
        is_tcp ? nullptr : static_cast<Mailbox*>(core_.ports(claim.protocol).find_sender(envelope));
    if (mailbox == nullptr && (connection == nullptr || !connection->believes(claim))) return;

    Setback setback = claim;
    if (claim.error == EMSGSIZE) {
      setback.mtu = core_.routes().lower_mtu(envelope.destination.ip, claim.mtu);
    }
    if (is_tcp) return connection->note(setback);
    if (!setback.is_final && !mailbox->settings().keeps_faults) return;
    const Bytes payload = setback.payload;
    mailbox->put(Fault{setback.error, {envelope, interface_, {payload.begin(), payload.end()}}});
  }

  void resume() override {
    for (const auto& held_up : std::exchange(owner_.held_up_, {})) {
      if (const auto connection = held_up.lock()) connection->resume();
    }
  }

 private:
  [[nodiscard]] std::optional<Route> way_back(const Ends& ends) const {
    const Result<Route> route = core_.routes().find(ends.remote.ip, ends.local.ip);
    if (!route.ok() || !route->carries_frames || route->is_broadcast) return std::nullopt;
    return *route;
  }

  // A new call may take the place of a connection that has ended.
  bool answer_for_ended(const Ends& ends, const Segment& segment) {
    const std::optional<Segment> last_ack = owner_.time_wait_.find(ends);
    if (!last_ack) return false;
    if (segment.is_opening()) {
      owner_.time_wait_.forget(ends);
      return false;
    }
    if (segment.length() == 0 || segment.has(Segment::kReset)) return true;
    if (const auto route = way_back(ends))
      owner_.find(route->interface)->send(*route, *last_ack, 0);
    return true;
  }

  Carriers& owner_;
  Core& core_;
  uint32_t interface_;
};

Carriers::Carriers(Core& core) : core_(core), time_wait_(core.environment()) {}

std::unique_ptr<Dock> Carriers::attach(Interface interface, Carrier& carrier) {
  interface.carries_frames = true;
  const uint32_t index = core_.routes().add(std::move(interface));
  carriers_.emplace(index, &carrier);
  return std::make_unique<CarrierDock>(*this, index);
}

Carrier* Carriers::find(uint32_t interface) const {
  const auto found = carriers_.find(interface);
  return found != carriers_.end() ? found->second : nullptr;
}

void Carriers::await_delivery(std::function<void()> callback) {
  on_delivery_ = std::move(callback);
  debtors_.clear();
  if (!on_delivery_) return;
  for (const auto& connection : core_.connections()) {
    if (connection->incur_debt()) debtors_.push_back(connection);
  }
}

bool Carriers::is_delivered() {
  for (; !debtors_.empty(); debtors_.pop_back()) {
    const auto debtor = debtors_.back().lock();
    if (debtor != nullptr && debtor->has_debt()) return false;
  }
  return std::all_of(carriers_.begin(), carriers_.end(),
                     [](const auto& entry) { return entry.second->is_drained(); });
}

}  // namespace cordon::net
