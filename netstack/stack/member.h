// What the stack knows of every endpoint.
#pragma once

#include <list>

#include "netstack/endpoints/uplink.h"

namespace cordon::net {

class Core;
class PortTable;

class Member : public std::enable_shared_from_this<Member> {
 public:
  // What an endpoint is charged, with its entries in the tables and lwIP's state.
  static constexpr uint64_t kCost = 1024;

  Member(Core& core, Protocol protocol, IpAddress any, Charge charge);
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;
  virtual ~Member() = default;

  [[nodiscard]] virtual Listing listing() const = 0;

 protected:
  struct Way {
    Envelope envelope;
    Route route;
  };

  Result<void> bind_to(TransportAddress address);
  // Takes a free port, unless it has one.
  Result<void> bind_any_port();
  // Gives up the port, unless `bind_to` named it.
  void release_chosen_port();
  // For talking to `peer`, with the port that it has so far.
  [[nodiscard]] Result<Way> address(TransportAddress peer, IpAddress source) const;

  // For a call or a datagram, and not for a datagram endpoint's `connect`: programs use that only
  // to ask for the route.
  void note_if_unreachable(TransportAddress peer) const;

  // For the uplink, inside a turn. Stopping does nothing unless it has started.
  void start_service();
  void stop_service();

  void announce(Changes changes);
  void set_error(Errno error);
  Result<void> take_pending_error();
  [[nodiscard]] Listing describe(TcpState state) const;
  [[nodiscard]] PortTable& ports() const;

  Core& core_;
  const Protocol protocol_;
  const IpAddress any_;
  Settings settings_;
  TransportAddress named_;  // What `bind_to` was given.
  TransportAddress local_;
  TransportAddress remote_;
  bool is_listening_ = false;
  Errno error_;
  std::function<void(Changes)> observer_;

 private:
  friend class PortTable;

  Charge charge_;
  Changes unannounced_ = 0;
  Service service_;
  uint64_t told_uplink_ = 0;
  std::optional<std::list<Member*>::iterator> port_entry_;
};

// The part of an Endpoint that is the same for each protocol.
template <class Face>
class MemberOf : public Face, public Member {
 public:
  using Member::Member;

  void observe(std::function<void(Changes)> observer) final { observer_ = std::move(observer); }
  [[nodiscard]] const Settings& settings() const final { return settings_; }
  [[nodiscard]] TransportAddress local() const final { return local_; }
  [[nodiscard]] TransportAddress remote() const final { return remote_; }
  Result<void> take_error() final { return take_pending_error(); }
};

}  // namespace cordon::net
