#pragma once

#include "netstack/packet/output.h"
#include "netstack/packet/reassembly.h"

namespace cordon::packet {

// The way in from a link: from frames, which may hold anything, to segments and datagrams.
class Input {
 public:
  Input(net::Environment& environment, const net::Interface& interface, Output& output)
      : environment_(environment),
        interface_(interface),
        output_(output),
        reassembly_(environment) {}

  // Only inside a turn of the dock.
  void take(Bytes bytes);

 private:
  void take_ip(const Frame& frame);
  [[nodiscard]] bool is_plausible_source(const net::IpAddress& source) const;
  [[nodiscard]] bool is_for_host(net::Protocol protocol, uint16_t port) const;
  void take_whole(const Frame& frame, const IpPacket& packet);
  void take_tcp(const Frame& frame, const IpPacket& packet);
  void take_udp(const Frame& frame, const IpPacket& packet);
  void take_icmp(const Frame& frame, const IpPacket& packet);
  void refuse_datagram(const Frame& frame, const IpPacket& packet);

  net::Environment& environment_;
  const net::Interface& interface_;
  Output& output_;
  Reassembly reassembly_;
  Duration errors_paid_until_;
};

}  // namespace cordon::packet
