#pragma once

#include <list>
#include <map>

#include "netstack/gateway/link/flow.h"

namespace cordon::gateway {

// Who a datagram flow is between, as the guest sees them. For ping, the remote port is 0.
struct Conversation {
  auto operator<=>(const Conversation&) const = default;

  net::TransportAddress remote;
  net::Protocol protocol = net::Protocol::kTcp;
  net::TransportAddress guest;
};

class DatagramFlow;

// The UDP and ping flows. Nothing says when one is over, so they go when idle, or to make room.
class DatagramTable {
 public:
  // Each lookup of a name is a flow, and the rest of kMaxFlows is kept for TCP.
  static constexpr size_t kCapacity = kMaxFlows / 4;
  // The least that RFC 4787 allows a NAT.
  static constexpr Duration kIdleLife = Duration::seconds(120);

  explicit DatagramTable(net::Environment& environment);

  [[nodiscard]] size_t size() const { return uses_.size(); }
  [[nodiscard]] std::shared_ptr<DatagramFlow> find(const Conversation& conversation) const;
  // One of the flows that have this remote address, or null.
  [[nodiscard]] const DatagramFlow* find_any(const net::TransportAddress& remote) const;
  // Ends the one that was used least recently, if there is any.
  void evict();

 private:
  friend class DatagramFlow;
  struct Use {
    std::shared_ptr<DatagramFlow> flow;
    Duration time;
  };
  using Place = std::list<Use>::iterator;

  Place add(std::shared_ptr<DatagramFlow> flow);
  void touch(Place place);
  void remove(Place place);
  void expire();
  void schedule();

  net::Environment& environment_;
  std::list<Use> uses_;  // The oldest first.
  std::map<Conversation, Place> places_;
  std::unique_ptr<net::Environment::Timer> timer_;
};

// Relays the datagrams of one conversation.
class DatagramFlow final : public Flow {
 public:
  // What may wait for the socket to come, or to have room. More is lost.
  static constexpr size_t kMaxQueued = 128;
  static constexpr size_t kMaxQueuedBytes = 256 << 10;

  struct Parties {
    Conversation conversation;
    // For a published port: who has called, which may not be what the guest is shown.
    std::optional<net::TransportAddress> client;
  };

  // Its conversation is not in the table yet.
  static std::shared_ptr<DatagramFlow> create(FlowOwner& owner, FlowId id, Charge charge,
                                              DatagramTable& table, const Parties& parties);
  DatagramFlow(FlowOwner& owner, FlowId id, Charge charge, DatagramTable& table,
               const Parties& parties);

  [[nodiscard]] const Parties& parties() const { return parties_; }
  // Fails, and leaves `datagram` as it was, if the gateway has closed the flow.
  Result<void> send(net::Datagram& datagram);
  // Ends it with no word to the guest.
  void close();

  void fail(Errno error) override;
  [[nodiscard]] size_t backlog() const override { return queue_.size(); }

 private:
  void start() override { serve(); }
  void serve() override;
  Result<void> relay_input();
  Result<void> flush();
  void report(Errno error, net::Datagram datagram) const;

  DatagramTable& table_;
  DatagramTable::Place place_;
  Parties parties_;
  std::list<net::Datagram> queue_;
  Charge queued_;
};

}  // namespace cordon::gateway
