#pragma once

#include "netstack/stack/member.h"

namespace cordon::net {

// A UDP or ping endpoint.
class Mailbox final : public MemberOf<DatagramEndpoint> {
 public:
  Mailbox(Core& core, Protocol protocol, IpAddress any, Charge charge);

  // What does not fit the receive buffer is lost.
  void put(Datagram datagram);
  void put(Fault fault);

  void configure(const Settings& settings) override;
  Result<void> bind(TransportAddress address) override;
  void close() override;
  Result<void> connect(TransportAddress peer) override;
  Result<void> send(TransportAddress peer, Bytes payload, const Hints& hints) override;
  [[nodiscard]] bool is_connected() const override { return !remote_.ip.is_any(); }
  void disconnect() override;
  [[nodiscard]] const Datagram* next() const override;
  void drop_next() override;
  [[nodiscard]] bool has_fault() const override { return !faults_.empty(); }
  std::optional<Fault> take_fault() override;
  [[nodiscard]] Listing listing() const override;

 private:
  Result<Way> prepare(TransportAddress peer, IpAddress source);
  bool make_room(const Datagram& datagram);
  void give_back_room(const Datagram& datagram);

  std::list<Datagram> datagrams_;
  std::list<Fault> faults_;
  Charge held_;
  uint64_t dropped_ = 0;
};

}  // namespace cordon::net
