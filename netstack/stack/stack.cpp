// The ways in to the core: for sockets, and for an uplink.
#include "netstack/stack/connection.h"
#include "netstack/stack/mailbox.h"

namespace cordon::net {
namespace {

class UplinkDoor final : public Door {
 public:
  UplinkDoor(Core& core, Uplink& uplink) : core_(core) { core.set_uplink(&uplink); }
  ~UplinkDoor() override {
    core_.set_uplink(nullptr);
    for (const uint32_t index : interfaces_) core_.routes().remove(index);
  }

  void add_interface(Interface interface) override {
    interface.carries_frames = false;
    interfaces_.push_back(core_.routes().add(std::move(interface)));
  }

  [[nodiscard]] bool is_served(Protocol protocol, TransportAddress address,
                               TransportAddress source) const override {
    return core_.find_receiver(protocol, {source, address}) != nullptr;
  }

  Result<FarEndRef> call(TransportAddress source, TransportAddress destination) override {
    const Core::Turn turn(core_);
    if (!leads_in({source, destination})) return Errno{EINVAL};
    return Connection::calling(core_, source, destination);
  }

  void deliver(Protocol protocol, const Envelope& envelope, Bytes payload) override {
    const Core::Turn turn(core_);
    const size_t most = Engine::max_payload(protocol, envelope.source.ip.is_v4());
    if (!leads_in(envelope) || payload.size() > most) return;
    // From the host's loopback, it would pass for a guest's and be sent there again.
    if (core_.find_receiver(protocol, envelope) == nullptr && core_.leads_out(envelope)) return;
    if (protocol == Protocol::kUdp && envelope.source.port != 0) {
      core_.engine().send_udp(envelope, payload);
    } else if (protocol == Protocol::kPing && payload.size() >= Engine::kEchoHeaderSize) {
      core_.engine().send_echo(envelope, envelope.destination.port, payload);
    }
  }

  void report(Protocol protocol, Fault fault) override {
    const Core::Turn turn(core_);
    if (protocol == Protocol::kTcp) return;
    core_.tap([&](Tap& tap) { return tap.see_failure(protocol, fault); });
    core_.report(protocol, std::move(fault));
  }

 private:
  [[nodiscard]] bool leads_in(const Envelope& envelope) const {
    const IpAddress& source = envelope.source.ip;
    const IpAddress& destination = envelope.destination.ip;
    return !source.is_any() && !is_group(source) && source.is_v4() == destination.is_v4() &&
           core_.routes().is_local(destination);
  }

  Core& core_;
  std::vector<uint32_t> interfaces_;
};

class LwipStack final : public Stack {
 public:
  explicit LwipStack(Environment& environment) : core_(environment) {}

  Result<TcpRef> open_tcp(IpAddress any) override {
    return std::make_shared<Connection>(core_, any, TRY(charge()));
  }

  Result<DatagramRef> open_datagram(Protocol protocol, IpAddress any) override {
    CHECK(protocol != Protocol::kTcp);
    return std::make_shared<Mailbox>(core_, protocol, any, TRY(charge()));
  }

  [[nodiscard]] std::span<const Interface> interfaces() const override {
    return core_.routes().interfaces();
  }

  [[nodiscard]] Result<Route> route(IpAddress destination) const override {
    return core_.routes().find(destination);
  }

  [[nodiscard]] std::vector<Neighbour> neighbours(const Interface& interface) const override {
    std::vector<Neighbour> all = interface.neighbours;
    if (const Carrier* carrier = core_.carriers().find(interface.index)) {
      const std::vector<Neighbour> found = carrier->neighbours();
      all.insert(all.end(), found.begin(), found.end());
    }
    return all;
  }

  void list(Protocol protocol, FunctionRef<void(const Listing&)> visit) const override {
    core_.ports(protocol).for_each([&](const Member& member) {
      // As on Linux, TCP shows nothing of an endpoint that is only bound.
      const Listing listing = member.listing();
      if (protocol != Protocol::kTcp || listing.state != TcpState::kClosed) visit(listing);
    });
  }

  std::unique_ptr<Door> attach(Interface interface, Uplink& uplink) override {
    std::unique_ptr<Door> door = attach_to_loopback(uplink);
    door->add_interface(std::move(interface));
    return door;
  }

  std::unique_ptr<Door> attach_to_loopback(Uplink& uplink) override {
    return std::make_unique<UplinkDoor>(core_, uplink);
  }

  std::unique_ptr<Dock> attach(Interface interface, Carrier& carrier) override {
    return core_.carriers().attach(std::move(interface), carrier);
  }

  void await_delivery(std::function<void()> callback) override {
    const Core::Turn turn(core_);
    core_.carriers().await_delivery(std::move(callback));
  }

  void set_tap(std::unique_ptr<Tap> tap) override { core_.set_tap(std::move(tap)); }

 private:
  Result<Charge> charge() { return Charge::of(core_.environment().memory(), Member::kCost); }

  Core core_;
};

}  // namespace

std::unique_ptr<Stack> Stack::create(Environment& environment) {
  return std::make_unique<LwipStack>(environment);
}

}  // namespace cordon::net
