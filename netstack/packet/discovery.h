// ARP (RFC 826) and IPv6's neighbour discovery (RFC 4861), in the terms that they share.
#pragma once

#include "netstack/packet/ip.h"

namespace cordon::packet {

struct Discovery {
  // These give null if it is malformed, or some other message.
  static std::optional<Discovery> parse_arp(const Frame& frame);
  // The caller has checked the checksum.
  static std::optional<Discovery> parse_icmp6(const Frame& frame, const IpPacket& packet);

  // It goes to `recipient`, or else to all whom it may concern.
  void write(std::optional<net::MacAddress> recipient, FunctionRef<void(Bytes)> emit) const;

  bool is_question = false;
  net::Neighbour
      sender;  // In an answer, that is the answer. "Any" asks whether an address is free.
  net::IpAddress target;  // What is asked about, or who asked. In an answer to all, "any".
};

}  // namespace cordon::packet
