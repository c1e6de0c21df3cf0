#pragma once

#include <bitset>
#include <list>

#include "netstack/endpoints/environment.h"
#include "netstack/packet/ip.h"

namespace cordon::packet {

// Puts fragments together. Fragments that overlap or disagree spoil their packet (RFC 5722).
class Reassembly {
 public:
  // Packets at a time. The oldest makes way.
  static constexpr size_t kCapacity = 64;

  explicit Reassembly(net::Environment& environment);

  // Calls `take` if this was the last that was missing.
  void add(const IpPacket& fragment, FunctionRef<void(const IpPacket&)> take);

 private:
  static constexpr size_t kUnit = 8;

  struct Partial {
    Charge charge;
    Duration expiry;
    IpPacket packet;  // With no bytes.
    std::unique_ptr<std::byte[]> bytes;
    std::bitset<(UINT16_MAX + 1) / kUnit> units;
    size_t present = 0;  // In bytes, as are these:
    size_t extent = 0;
    std::optional<size_t> size;

    // False if that spoils it.
    bool add(const IpPacket& fragment);
  };

  std::list<Partial>::iterator find_or_start(const IpPacket& fragment);
  void expire();

  net::Environment& environment_;
  std::list<Partial> partials_;  // The oldest first.
  std::unique_ptr<net::Environment::Timer> timer_;
};

}  // namespace cordon::packet
