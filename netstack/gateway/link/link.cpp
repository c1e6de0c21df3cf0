#include "netstack/gateway/link/link.h"

#include <algorithm>
#include <map>
#include <set>

#include "netstack/gateway/link/arrival.h"
#include "netstack/gateway/link/control_socket.h"
#include "netstack/gateway/link/datagram_flow.h"
#include "netstack/gateway/link/mirrors.h"
#include "netstack/gateway/link/stream_flow.h"

namespace cordon::gateway {
namespace {

using net::Protocol;
using net::TransportAddress;

constexpr int kNoticesPerTurn = 64;

net::Interface describe_eth0() {
  return {.name = "eth0",
          .mtu = 1500,  // What programs expect to read. Nothing enforces it.
          .hardware_address = {0x02, 0, 198, 19, 255, 2},  // Locally administered.
          .addresses = {kGuest4, kGuest6},
          .routes = {{.destination = {net::kAny4, 0}, .router = kRouter4},
                     {.destination = {kGuest4.first(), kGuest4.prefix}, .source = kGuest4.address},
                     {.destination = {net::kAny6, 0}, .router = kRouter6, .metric = 1024},
                     {.destination = {kGuest6.first(), kGuest6.prefix}, .metric = 256}}};
}

// They linger, and each may hold two of the gateway's descriptors, of which they get a quarter.
size_t datagram_share(uint64_t descriptor_limit) {
  return std::clamp<uint64_t>(descriptor_limit / 8, 1, DatagramTable::kCapacity);
}

class GatewayLink final : public Link, private net::Uplink, private FlowOwner {
 public:
  GatewayLink(net::Environment& environment, net::Stack& stack, UniqueFd control, Options options)
      : environment_(environment),
        stack_(stack),
        options_(std::move(options)),
        datagram_share_(datagram_share(options_.descriptor_limit)),
        control_(std::in_place, std::move(control)),
        datagrams_(environment),
        mirrors_(options_.scope, {std::bind_front(&GatewayLink::ask_for_port, this),
                                  std::bind_front(&GatewayLink::cancel, this)}) {}
  ~GatewayLink() override {
    control_.reset();
    fail_flows();
  }

  Result<void> start() {
    TRY(control_->listen(environment_, [this] { serve(); }));
    door_ = options_.scope == Scope::kPolicy ? stack_.attach(describe_eth0(), *this)
                                             : stack_.attach_to_loopback(*this);
    for (auto& interface : std::exchange(options_.interfaces, {})) {
      door_->add_interface(std::move(interface));
    }
    return {};
  }

  void reserve(const net::Service& service) override { mirrors_.add(service); }
  void release(const net::Service& service) override { mirrors_.remove(service); }
  [[nodiscard]] Result<void> status(const net::Service& service) const override {
    return control_ ? mirrors_.status(service) : Result<void>();
  }

 private:
  // ---- From the stack

  [[nodiscard]] bool serves_loopback(TransportAddress address) const override {
    return is_hosts(address) || datagrams_.find_any(address) != nullptr;
  }

  // Docker redirects its resolver's address, so a container's own DNS server can forward there.
  [[nodiscard]] bool outranks_wildcards(TransportAddress address) const override {
    return options_.scope == Scope::kLoopback && address == kEngineResolver;
  }

  void offer(net::FarEndRef far_end) override {
    // The caller may have given up already.
    if (far_end->endpoint().state() == net::TcpState::kClosed) return far_end->endpoint().close();
    const TransportAddress destination = far_end->endpoint().local();
    Result<Charge> charge = admit_outgoing(Protocol::kTcp, destination);
    if (!charge.ok()) {
      far_end->refuse(charge.error());
      return far_end->endpoint().close();
    }
    const auto flow = add<StreamFlow>(charge.take(), std::move(far_end));
    ask({flow->id(), Protocol::kTcp, destination});
  }

  void forward(Protocol protocol, net::Datagram datagram) override {
    Conversation conversation{datagram.envelope.destination, protocol, datagram.envelope.source};
    if (protocol == Protocol::kPing) conversation.remote.port = 0;
    if (const auto flow = datagrams_.find(conversation)) {
      if (flow->send(datagram).ok()) return;
      flow->close();
    }
    Result<Charge> charge = admit_outgoing(protocol, conversation.remote);
    if (!charge.ok()) return door_->report(protocol, {charge.error(), std::move(datagram)});
    const auto flow =
        add<DatagramFlow>(charge.take(), datagrams_, DatagramFlow::Parties{conversation});
    flow->send(datagram).take();
    ask({flow->id(), protocol, conversation.remote});
  }

  void note_started(const net::Service& service) override { reserve(service); }
  void note_stopped(const net::Service& service) override { release(service); }

  // ---- From the gateway

  void serve() {
    for (int count = 0; count < kNoticesPerTurn; ++count) {
      auto message = control_->receive();
      if (message.failed_with(EAGAIN)) break;
      if (!message.ok()) return lose_gateway();
      std::visit([&](const auto& notice) { this->handle(notice, std::move(message->fd)); },
                 message->body);
    }
    control_->resume();
  }

  void handle(const Opened& notice, UniqueFd socket) {
    if (const auto flow = take_opening(notice.id)) flow->open(std::move(socket));
  }

  void handle(const Failed& notice, UniqueFd /*none*/) {
    if (const auto flow = take_opening(notice.id)) flow->fail(checked_error(notice.error));
  }

  void handle(const Mirrored& notice, UniqueFd /*none*/) {
    mirrors_.note_answer(notice.id, Errno{notice.error});
    options_.on_mirrored();
  }

  // Closing the socket turns the client away.
  void handle(const Arrived& arrival, UniqueFd socket) {
    if (!socket.valid()) return;
    const auto flow = arrival.protocol == Protocol::kTcp   ? call_guest(arrival)
                      : arrival.protocol == Protocol::kUdp ? introduce(arrival)
                                                           : Errno{EPROTO};
    if (flow.ok()) (*flow)->open(std::move(socket));
  }

  void handle(const Finish& /*notice*/, UniqueFd /*none*/) {
    if (std::exchange(is_finishing_, true)) return;
    for (const auto& [id, flow] : flows_) {
      if (const size_t backlog = flow->backlog(); backlog != 0) owed_[id] = backlog;
    }
    if (owed_.empty()) say_finished();
  }

  // The gateway now hangs up. Background processes are about to be killed, and should not spend
  // their last moment on telling the user of resets.
  void say_finished() {
    has_finished_ = true;
    for (const auto& [id, flow] : flows_) flow->freeze();
    control_->send(Finished{});
  }

  void lose_gateway() {
    control_.reset();
    if (!has_finished_) fail_flows();
    options_.on_mirrored();
  }

  void fail_flows() {
    for (const auto& [id, flow] : std::exchange(flows_, {})) flow->fail(Errno{ENETUNREACH});
  }

  // ---- Published ports and mirrors

  FlowId ask_for_port(const HostPort& port) {
    const FlowId id{++last_id_};
    if (control_) control_->send(Mirror{id, port});
    return id;
  }

  [[nodiscard]] Result<net::Envelope> place(const Arrived& arrival) const {
    return options_.scope == Scope::kPolicy ? place_arrival(*door_, arrival)
                                            : place_mirrored(stack_, *door_, arrival);
  }

  Result<std::shared_ptr<Flow>> call_guest(const Arrived& arrival) {
    const net::Envelope ends = TRY(place(arrival));
    Charge charge = TRY(admit(Protocol::kTcp));
    auto far_end = door_->call(ends.source, ends.destination);
    if (!far_end.ok()) far_end = door_->call({ends.source.ip}, ends.destination);
    return add<StreamFlow>(std::move(charge), TRY(std::move(far_end)));
  }

  Result<std::shared_ptr<Flow>> introduce(const Arrived& arrival) {
    const net::Envelope ends = TRY(place(arrival));
    const Conversation conversation{TRY(free_alias(ends.source, arrival.client)), Protocol::kUdp,
                                    ends.destination};
    if (const auto earlier = datagrams_.find(conversation)) earlier->close();
    Charge charge = TRY(admit(Protocol::kUdp));
    return add<DatagramFlow>(std::move(charge), datagrams_,
                             DatagramFlow::Parties{conversation, arrival.client});
  }

  // An address from `wanted` on, such that what the guest sends there can only be for `client`.
  [[nodiscard]] Result<TransportAddress> free_alias(TransportAddress wanted,
                                                    const TransportAddress& client) const {
    // In a namespace every address is the host's too, so only a guest's own port can be mistaken.
    const bool is_plain = options_.scope == Scope::kNamespace
                              ? !door_->is_served(Protocol::kUdp, wanted)
                              : wanted == client && !client.ip.is_loopback();
    if (is_plain) return wanted;
    for (size_t tries = 0; tries < 2 * DatagramTable::kCapacity; ++tries) {
      const DatagramFlow* other = datagrams_.find_any(wanted);
      if ((other == nullptr || other->parties().client == client) && wanted != kResolver &&
          !door_->is_served(Protocol::kUdp, wanted)) {
        return wanted;
      }
      wanted.port = wanted.port < UINT16_MAX ? wanted.port + 1 : net::kFirstEphemeralPort;
    }
    return Errno{EADDRNOTAVAIL};
  }

  // ---- The table of flows

  [[nodiscard]] bool is_hosts(const TransportAddress& address) const {
    if (options_.scope == Scope::kLoopback) return address == kEngineResolver;
    if (options_.scope == Scope::kNamespace) return true;
    return std::any_of(options_.loopback.begin(), options_.loopback.end(),
                       [&](const Destinations& range) { return range.contain(address); });
  }

  Result<Charge> admit_outgoing(Protocol protocol, const TransportAddress& destination) {
    // It is the alias of a published port's client, which takes only answers.
    if (destination.ip.is_loopback() && !is_hosts(destination)) return Errno{ECONNREFUSED};
    return admit(protocol);
  }

  Result<Charge> admit(Protocol protocol) {
    if (!control_ || is_finishing_) return Errno{ENETUNREACH};
    const bool has_share = protocol == Protocol::kTcp || datagrams_.size() < datagram_share_;
    if (!has_share || flows_.size() == kMaxFlows) datagrams_.evict();
    if (flows_.size() == kMaxFlows) return Errno{ENOBUFS};
    return Charge::of(environment_.memory(), Flow::kCost);
  }

  template <class Kind, class... Arguments>
  std::shared_ptr<Kind> add(Charge charge, Arguments&&... arguments) {
    const FlowId id{++last_id_};
    auto flow = Kind::create(*this, id, std::move(charge), std::forward<Arguments>(arguments)...);
    flows_.emplace(id, flow);
    return flow;
  }

  void ask(const Open& request) {
    unanswered_.insert(request.id);
    control_->send(request);
  }

  void cancel(FlowId id) {
    if (control_) control_->cancel(id);
  }

  // Null if it was cancelled while the answer was on its way.
  std::shared_ptr<Flow> take_opening(FlowId id) {
    return unanswered_.erase(id) != 0 ? flows_.at(id) : nullptr;
  }

  // ---- For the flows

  net::Environment& environment() override { return environment_; }
  net::Door& door() override { return *door_; }
  MutableBytes inbox() override { return inbox_; }
  MutableBytes outbox() override { return outbox_; }

  // What a background process sends after Finish is not waited for, or there might be no end.
  void note_sent(const Flow& flow, size_t amount) override {
    const auto debt = owed_.find(flow.id());
    if (debt == owed_.end()) return;
    if (amount > debt->second || flow.backlog() == 0) return forgive(flow.id());
    debt->second -= amount;
  }

  void remove(const Flow& flow) override {
    flows_.erase(flow.id());
    if (unanswered_.erase(flow.id()) != 0) cancel(flow.id());
    forgive(flow.id());
  }

  void forgive(FlowId id) {
    if (owed_.erase(id) != 0 && owed_.empty() && control_) say_finished();
  }

  net::Environment& environment_;
  net::Stack& stack_;
  Options options_;
  size_t datagram_share_;
  std::optional<ControlSocket> control_;  // Until the gateway goes.
  std::unique_ptr<net::Door> door_;
  std::map<FlowId, std::shared_ptr<Flow>> flows_;
  std::set<FlowId> unanswered_;
  DatagramTable datagrams_;
  Mirrors mirrors_;
  uint64_t last_id_ = 0;
  bool is_finishing_ = false;
  bool has_finished_ = false;
  std::map<FlowId, size_t> owed_;  // What is left of each backlog that there was at Finish.
  std::array<std::byte, kMaxFrameBody> inbox_{};
  std::array<std::byte, kMaxFrameBody> outbox_{};
};

}  // namespace

Result<std::unique_ptr<Link>> Link::attach(net::Environment& environment, net::Stack& stack,
                                           UniqueFd control, Options options) {
  auto link =
      std::make_unique<GatewayLink>(environment, stack, std::move(control), std::move(options));
  TRY(link->start());
  return link;
}

}  // namespace cordon::gateway
