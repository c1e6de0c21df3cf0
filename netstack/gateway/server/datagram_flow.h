#pragma once

#include "netstack/gateway/server/flow.h"
#include "netstack/gateway/server/host_socket.h"

namespace cordon::gateway::server {

// A flow of UDP or ping. It queues nothing: like a router, it drops what does not fit.
class DatagramFlow : public Flow {
 public:
  void deliver(Bytes datagram);

 protected:
  DatagramFlow(Flows& flows, PacketSocket guest);

  Result<void> serve_guest(uint32_t events) override;
  // Takes one of the guest's datagrams.
  virtual Result<void> forward(Bytes datagram) = 0;
  void pass_back(Errno error);

 private:
  void check_silence();

  Timer silence_timer_;
  Duration last_used_;
};

// One that the guest began. Its socket is connected, so only that peer can answer.
class OutboundDatagrams final : public DatagramFlow {
 public:
  OutboundDatagrams(Flows& flows, PacketSocket guest, HostSocket host);

 private:
  Result<void> serve_guest(uint32_t events) override;
  Result<void> forward(Bytes datagram) override;
  void serve_host();

  HostSocket host_;
  Watch host_watch_;
};

}  // namespace cordon::gateway::server
