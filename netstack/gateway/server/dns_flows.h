// Flows to kResolver, which end in the gateway.
#pragma once

#include "netstack/gateway/names/name_service.h"
#include "netstack/gateway/server/datagram_flow.h"

namespace cordon::gateway::server {

class DnsDatagrams final : public DatagramFlow {
 public:
  DnsDatagrams(Flows& flows, PacketSocket guest, NameService& names)
      : DatagramFlow(flows, std::move(guest)), names_(names) {}

 private:
  Result<void> forward(Bytes datagram) override;

  NameService& names_;
  // An answer may come after the flow has ended, so it holds this weakly.
  std::shared_ptr<DnsDatagrams*> self_ = std::make_shared<DnsDatagrams*>(this);
};

// Each message follows its length. One query is answered before the next is looked at.
class DnsStream final : public Flow {
 public:
  DnsStream(Flows& flows, PacketSocket guest, NameService& names)
      : Flow(flows, std::move(guest)), names_(names) {}

 private:
  enum class State : uint8_t { kReading, kAsking, kAnswering };

  Result<void> serve_guest(uint32_t events) override;
  Result<void> settle();
  Result<void> take_frame();
  Result<void> send_answer();
  void ask_next();
  Result<void> take_answer(Bytes message);

  NameService& names_;
  State state_ = State::kReading;
  std::vector<std::byte> received_;
  std::vector<std::byte> unsent_;
  bool has_ended_ = false;
  std::shared_ptr<DnsStream*> self_ = std::make_shared<DnsStream*>(this);
};

}  // namespace cordon::gateway::server
