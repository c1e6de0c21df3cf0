#pragma once

#include <deque>
#include <unordered_map>

#include "netstack/endpoints/tap.h"
#include "netstack/endpoints/uplink.h"
#include "netstack/lwip/engine.h"
#include "netstack/stack/port_table.h"
#include "netstack/stack/remote/carriers.h"
#include "netstack/stack/routes.h"

namespace cordon::net {

class Connection;

// What the endpoints of a stack share, and the carrying of packets between them.
class Core {
 public:
  // Each call into the stack that may send or announce something is one of these. At its end every
  // packet is delivered, and then, unless it is inside an observer, the observers are called. They
  // may destroy the caller's endpoint, so declare it first.
  class [[nodiscard]] Turn {
   public:
    explicit Turn(Core& core) : core_(core) {}
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { core_.settle(); }

   private:
    Core& core_;
  };

  using Deadlines = std::multimap<Duration, Connection*>;

  explicit Core(Environment& environment);
  ~Core();

  [[nodiscard]] Environment& environment() const { return environment_; }
  Engine& engine() { return engine_; }
  Carriers& carriers() { return carriers_; }
  [[nodiscard]] const Carriers& carriers() const { return carriers_; }
  Routes& routes() { return routes_; }
  [[nodiscard]] const Routes& routes() const { return routes_; }
  PortTable& ports(Protocol protocol) { return ports_.at(static_cast<size_t>(protocol)); }
  [[nodiscard]] const PortTable& ports(Protocol protocol) const {
    return ports_.at(static_cast<size_t>(protocol));
  }
  void set_uplink(Uplink* uplink);
  // Tells the uplink, and says which one that was: 0 for none.
  uint64_t note_started(const Service& service);
  void note_stopped(const Service& service, uint64_t uplink);

  void set_tap(std::unique_ptr<Tap> tap) { tap_ = std::move(tap); }
  // Calls `show` if there is a tap, and removes that if it says false.
  template <class Show>
  void tap(Show show) {
    if (tap_ && !show(*tap_)) tap_.reset();
  }

  // Runs `action` as an observer is run.
  void defer(std::function<void()> action) { deferred_.push_back(std::move(action)); }

  // A connection is here, and so alive, for as long as packets may come for it.
  [[nodiscard]] Connection* find_connection(const Ends& ends) const;
  [[nodiscard]] std::vector<std::shared_ptr<Connection>> connections() const;
  void add_connection(const Ends& ends, std::shared_ptr<Connection> connection);
  void remove_connection(const Ends& ends);

  Deadlines::iterator add_deadline(Duration time, Connection& connection);
  void remove_deadline(Deadlines::iterator entry);

  // The datagram endpoint or the listener that would take it, if any.
  [[nodiscard]] bool leads_out(const Envelope& envelope) const;
  [[nodiscard]] Member* find_receiver(Protocol protocol, const Envelope& envelope) const;
  // Gives a copy to each UDP endpoint that would take it.
  void broadcast(const Envelope& envelope, uint32_t interface, Bytes payload);
  // Tells the sender of a datagram that it has failed.
  void report(Protocol protocol, Fault fault);

 private:
  struct Hash {
    size_t operator()(const Ends& ends) const {
      return std::hash<std::string_view>()(as_text(bytes_of(ends)));
    }
  };

  void settle();
  void deliver(Packet packet);
  void deliver_segment(Packet packet);
  void deliver_datagram(Protocol protocol, const Packet& packet);
  void expire();
  void schedule();

  Environment& environment_;
  Engine engine_;
  Routes routes_;
  Carriers carriers_;
  std::array<PortTable, 3> ports_;
  Uplink* uplink_ = nullptr;
  uint64_t uplink_number_ = 0;  // It changes whenever the uplink does.
  std::unique_ptr<Tap> tap_;
  Deadlines deadlines_;
  std::unique_ptr<Environment::Timer> timer_;
  std::unordered_map<Ends, std::shared_ptr<Connection>, Hash> connections_;
  std::vector<std::shared_ptr<Connection>> departed_;  // Kept until the turn is over.
  std::deque<std::function<void()>> deferred_;
  bool is_observing_ = false;
};

}  // namespace cordon::net
