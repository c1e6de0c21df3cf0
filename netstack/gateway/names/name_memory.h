// Which allowed names led the guest to which addresses.
//
// Nothing expires, because clients keep addresses far longer than any TTL. Instead there are three
// ranks of a fixed size, and a full one forgets what it has gone longest without using. So a flood
// of lookups under a suffix rule pushes out only other lookups that no connection has followed.
#pragma once

#include <list>
#include <map>
#include <string>
#include <vector>

#include "netstack/ip/address.h"

namespace cordon::gateway {

// What the guest is given in place of addresses that it could not use.
inline constexpr net::IpRange kStandIns{net::IpAddress::v4(0xf0010000), 16};  // 240.1.0.0

struct StandIn {
  std::string name;
  // Those that the policy lets the name lead to. There may be none if it goes through the proxy.
  std::vector<net::IpAddress> addresses;
  bool is_proxied = false;  // Otherwise the addresses are on the host's loopback.
};

class NameMemory {
 public:
  enum class Rank : uint8_t {
    kLookedUp,
    kUsed,
    kSpelledOut,  // The user wrote the name, so the guest cannot make up more like it.
  };

  static constexpr size_t kMaxPerRank = 8192;  // Pairs of a name and an address.
  static constexpr size_t kMaxNamesPerAddress = 256;
  static constexpr size_t kMaxAddressesPerStandIn = 16;

  void remember(const std::string& name, const net::IpAddress& address, Rank rank);
  // A name keeps its stand-in until it is forgotten, which is then the last to be given out again.
  net::IpAddress assign_stand_in(StandIn target, Rank rank);

  // Both of these count as use. The name that was last looked up comes first.
  std::vector<std::string> names_of(const net::IpAddress& address);
  std::optional<StandIn> stand_in(const net::IpAddress& address);

 private:
  struct Entry {
    net::IpAddress address;
    Rank rank;
    StandIn target;  // For a real address, only the name.
  };
  using Entries = std::list<Entry>;

  Entries& entries_of(Rank rank) { return ranks_[static_cast<size_t>(rank)]; }
  Entry& record(const std::string& name, const net::IpAddress& address, Rank rank);
  void refresh(Entries::iterator entry, Rank at_least);
  void forget(Entries::iterator entry);
  void trim();

  std::array<Entries, 3> ranks_;  // In each, the last to be used is last.
  std::map<net::IpAddress, std::vector<Entries::iterator>> by_address_;  // The latest lookup last.
  std::map<std::string, net::IpAddress> stand_ins_;
  uint16_t last_stand_in_ = 0;
};

}  // namespace cordon::gateway
