#include "netstack/gateway/server/published_ports.h"

#include <list>

#include "netstack/gateway/server/datagram_flow.h"
#include "netstack/gateway/server/tcp_flow.h"

namespace cordon::gateway::server {
namespace {

// How long a listener is left alone when the host cannot even refuse its clients.
constexpr Duration kRest = Duration::milliseconds(100);

class TcpPort final : public PublishedPort {
 public:
  TcpPort(uint16_t guest_port, HostSocket listener, Flows& flows, Reception& reception)
      : guest_port_(guest_port),
        flows_(flows),
        reception_(reception),
        listener_(std::move(listener)),
        watch_(flows.loop(), [this](uint32_t /*events*/) { accept(); }),
        timer_(flows.loop(), [this] { resume(); }) {}

  Result<void> start() {
    spare_ = TRY(HostSocket::placeholder());
    return watch_.set(listener_.fd(), EPOLLIN);
  }

  void stop() override {
    watch_.clear();
    timer_.clear();
    listener_ = {};
  }

 private:
  void accept() {
    auto client = listener_.accept();
    if (client.ok()) {
      const net::IpAddress called = client->first.own_address().value_or({});
      return reception_.announce({net::Protocol::kTcp, client->second, guest_port_, called},
                                 relay(std::move(client->first)));
    }
    if (client.failed_with(EAGAIN) || client.failed_with(ECONNABORTED)) return;
    reception_.announce({net::Protocol::kTcp, {}, guest_port_}, client.error());
    if (turn_away()) return;
    watch_.clear();
    timer_.set(kRest);
  }

  Result<UniqueFd> relay(HostSocket client) {
    TRY(client.set_reset_on_close(true));
    TRY(reception_.check_room());
    return flows_.start<TcpFlow>(std::move(client));
  }

  // A client that is left in the queue would hang, and keep the listener ready. So a descriptor is
  // kept for refusing it when there are no others.
  bool turn_away() {
    spare_ = {};
    const bool has_refused = [&] {
      const auto client = listener_.accept();
      return client.ok() && client->first.set_reset_on_close(true).ok();
    }();
    if (auto spare = HostSocket::placeholder(); spare.ok()) spare_ = spare.take();
    return has_refused;
  }

  void resume() {
    if (!watch_.set(listener_.fd(), EPOLLIN).ok()) timer_.set(kRest);
  }

  uint16_t guest_port_;
  Flows& flows_;
  Reception& reception_;
  HostSocket listener_;
  HostSocket spare_;
  Watch watch_;
  Timer timer_;
};

// Each caller has a flow, and all share the one socket.
class UdpPort final : public PublishedPort {
 public:
  UdpPort(uint16_t guest_port, HostSocket socket, Flows& flows, Reception& reception)
      : guest_port_(guest_port),
        flows_(flows),
        reception_(reception),
        socket_(std::move(socket)),
        watch_(flows.loop(), [this](uint32_t /*events*/) { receive(); }) {}
  ~UdpPort() override {
    while (!by_age_.empty()) by_age_.front()->leave();
  }

  Result<void> start() { return watch_.set(socket_.fd(), EPOLLIN); }
  void stop() override { watch_.clear(); }

 private:
  class Conversation final : public DatagramFlow {
   public:
    Conversation(Flows& flows, PacketSocket guest, UdpPort& port, const Caller& caller)
        : DatagramFlow(flows, std::move(guest)), port_(&port), caller_(caller) {
      port.by_caller_[caller_] = port.by_age_.insert(port.by_age_.end(), this);
    }
    ~Conversation() override { forget_port(); }

    void leave() {
      hang_up(guest_.fd());
      while (serve_guest(EPOLLIN).ok()) {
      }
      forget_port();
      end();
    }

   private:
    void forget_port() {
      UdpPort* port = std::exchange(port_, nullptr);
      if (port != nullptr) port->by_age_.erase(port->by_caller_.extract(caller_).mapped());
    }

    Result<void> forward(Bytes datagram) override {
      port_->touch(caller_);
      return port_->socket_.reply(caller_, datagram);
    }

    UdpPort* port_;
    Caller caller_;
  };

  void receive() {
    const Result<HostSocket::Call> call = socket_.receive_call(flows_.buffer());
    if (!call.ok()) return;
    const Caller& caller = call->caller;
    if (by_caller_.contains(caller)) return touch(caller).deliver(call->datagram);

    Result<UniqueFd> flow = converse(caller);
    if (flow.ok()) touch(caller).deliver(call->datagram);
    reception_.announce({net::Protocol::kUdp, caller.address, guest_port_, caller.called},
                        std::move(flow));
  }

  // Clients such as resolvers take a new port for each request, and never say that they are done.
  Result<UniqueFd> converse(const Caller& caller) {
    if (by_age_.size() >= flows_.limits().callers) by_age_.front()->end();
    TRY(reception_.check_room());
    return flows_.start<Conversation>(*this, caller);
  }

  Conversation& touch(const Caller& caller) {
    by_age_.splice(by_age_.end(), by_age_, by_caller_.at(caller));
    return *by_age_.back();
  }

  uint16_t guest_port_;
  Flows& flows_;
  Reception& reception_;
  HostSocket socket_;
  Watch watch_;
  std::list<Conversation*> by_age_;  // The one that has been silent longest is first.
  std::map<Caller, std::list<Conversation*>::iterator> by_caller_;
};

template <class Port>
Result<std::unique_ptr<PublishedPort>> started(std::unique_ptr<Port> port) {
  TRY(port->start());
  return port;
}

}  // namespace

Result<std::unique_ptr<PublishedPort>> PublishedPort::open(const Publication& publication,
                                                           HostSocket socket, Flows& flows,
                                                           Reception& reception) {
  if (publication.protocol == net::Protocol::kTcp) {
    return started(
        std::make_unique<TcpPort>(publication.port, std::move(socket), flows, reception));
  }
  return started(std::make_unique<UdpPort>(publication.port, std::move(socket), flows, reception));
}

}  // namespace cordon::gateway::server
