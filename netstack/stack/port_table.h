#pragma once

#include <map>

#include "netstack/stack/member.h"

namespace cordon::net {

// Who has which port of one protocol, by Linux's rules.
class PortTable {
 public:
  explicit PortTable(Environment& environment) : environment_(environment) {}

  [[nodiscard]] bool is_taken(uint16_t port) const { return ports_.contains(port); }
  // Whether another endpoint keeps `member` from having `address`.
  [[nodiscard]] bool conflicts(const Member& member, const TransportAddress& address) const;
  // EADDRINUSE.
  Result<uint16_t> find_unused(const Settings& settings);
  // For a connection, which may share a port with others if `is_unique` there. EADDRNOTAVAIL.
  Result<uint16_t> find_shared(const Settings& settings, FunctionRef<bool(uint16_t)> is_unique);

  // Enters it, or enters it again, under its local port.
  void add(Member& member);
  void remove(Member& member);

  // The datagram endpoint or the listener that is the closest match. Null if there is none.
  [[nodiscard]] Member* find_receiver(const Envelope& envelope) const;
  // All that match a broadcast which came by `interface`.
  void for_each_receiver(const Envelope& envelope, uint32_t interface,
                         FunctionRef<void(Member&)> visit) const;
  // The datagram endpoint that sent it.
  [[nodiscard]] Member* find_sender(const Envelope& envelope) const;
  void for_each(FunctionRef<void(const Member&)> visit) const;

 private:
  using Holders = std::list<Member*>;  // Listeners come first, ahead of all their connections.

  static bool covers(const Member& member, const IpAddress& own, const IpAddress& other);
  static int closeness(const Member& member, const Envelope& envelope, uint32_t interface);
  [[nodiscard]] const Holders& holders_of(uint16_t port) const;
  std::optional<uint16_t> search(const Settings& settings, FunctionRef<bool(uint16_t)> suits);

  Environment& environment_;
  std::map<uint16_t, Holders> ports_;
  const Holders nobody_;
};

}  // namespace cordon::net
