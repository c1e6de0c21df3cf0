#include "netstack/stack/port_table.h"

#include <algorithm>

#include "netstack/stack/core.h"

namespace cordon::net {

// Whether `member`, if it were bound to `own`, would be given what is sent to `other`.
bool PortTable::covers(const Member& member, const IpAddress& own, const IpAddress& other) {
  if (own == kAny4) return other.is_v4();
  if (own == kAny6) return !other.is_v4() || !member.settings_.v6_only;
  return own == other;
}

bool PortTable::conflicts(const Member& member, const TransportAddress& address) const {
  const Settings& ours = member.settings_;
  const auto is_in_the_way = [&](const Member* other) {
    const Settings& theirs = other->settings_;
    if (other == &member) return false;
    if (ours.interface != 0 && theirs.interface != 0 && ours.interface != theirs.interface)
      return false;
    if (ours.reuse_address && theirs.reuse_address && !other->is_listening_) return false;
    if (ours.reuse_port && theirs.reuse_port && ours.owner == theirs.owner) return false;
    return covers(member, address.ip, other->local_.ip) ||
           covers(*other, other->local_.ip, address.ip);
  };
  const Holders& holders = holders_of(address.port);
  return std::any_of(holders.begin(), holders.end(), is_in_the_way);
}

std::optional<uint16_t> PortTable::search(const Settings& settings,
                                          FunctionRef<bool(uint16_t)> suits) {
  const uint32_t count = settings.last_port - settings.first_port + 1;
  // It is prime to the count, and steps over runs of ports in use.
  const uint32_t stride = count % 7919 != 0 ? 7919 : 7907;
  uint32_t offset = 0;
  environment_.fill_random(mutable_bytes_of(offset));
  for (uint32_t tried = 0; tried < count; ++tried) {
    offset = (offset % count + stride) % count;
    const auto port = static_cast<uint16_t>(settings.first_port + offset);
    if (suits(port)) return port;
  }
  return std::nullopt;
}

Result<uint16_t> PortTable::find_unused(const Settings& settings) {
  const auto port = search(settings, [&](uint16_t port) { return !ports_.contains(port); });
  if (!port) return Errno{EADDRINUSE};
  return *port;
}

Result<uint16_t> PortTable::find_shared(const Settings& settings,
                                        FunctionRef<bool(uint16_t)> is_unique) {
  const auto port = search(settings, [&](uint16_t port) {
    const Holders& holders = holders_of(port);
    const bool is_shared = holders.empty() || holders.front()->remote_.port != 0;
    return is_shared && is_unique(port);
  });
  if (!port) return Errno{EADDRNOTAVAIL};
  return *port;
}

void PortTable::add(Member& member) {
  remove(member);
  Holders& holders = ports_[member.local_.port];
  const bool goes_first = member.is_listening_ || member.protocol_ != Protocol::kTcp;
  member.port_entry_ = holders.insert(goes_first ? holders.begin() : holders.end(), &member);
}

void PortTable::remove(Member& member) {
  if (!member.port_entry_) return;
  const auto port = ports_.find(member.local_.port);
  CHECK(port != ports_.end());
  port->second.erase(*member.port_entry_);
  member.port_entry_.reset();
  if (port->second.empty()) ports_.erase(port);
}

// 0 if it is no match. A peer counts for most, then an address, and then being of the same kind.
int PortTable::closeness(const Member& member, const Envelope& envelope, uint32_t interface) {
  if (!covers(member, member.local_.ip, envelope.destination.ip)) return 0;
  if (member.settings_.interface != 0 && member.settings_.interface != interface) return 0;
  const bool is_connected = member.protocol_ == Protocol::kUdp && !member.remote_.ip.is_any();
  if (is_connected && member.remote_ != envelope.source) return 0;
  if (is_connected) return 4;
  if (!member.local_.ip.is_any()) return 3;
  return member.local_.ip.is_v4() == envelope.destination.ip.is_v4() ? 2 : 1;
}

// Among equals the newest wins, unless they share the port on purpose. Then each caller has one.
Member* PortTable::find_receiver(const Envelope& envelope) const {
  std::vector<Member*> equals;
  int best = 1;
  for (Member* member : holders_of(envelope.destination.port)) {
    if (member->protocol_ == Protocol::kTcp && !member->is_listening_) break;
    const int score =
        closeness(*member, envelope, member->core_.routes().owner_of(envelope.destination.ip));
    if (score > best) equals.clear();
    if (score >= best) equals.push_back(member);
    best = std::max(best, score);
  }
  if (equals.empty()) return nullptr;
  if (!equals.front()->settings_.reuse_port) return equals.front();
  return equals[std::hash<std::string_view>()(as_text(bytes_of(envelope.source))) % equals.size()];
}

void PortTable::for_each_receiver(const Envelope& envelope, uint32_t interface,
                                  FunctionRef<void(Member&)> visit) const {
  for (Member* member : holders_of(envelope.destination.port)) {
    if (closeness(*member, envelope, interface) != 0) visit(*member);
  }
}

Member* PortTable::find_sender(const Envelope& envelope) const {
  return find_receiver({envelope.destination, envelope.source});
}

void PortTable::for_each(FunctionRef<void(const Member&)> visit) const {
  for (const auto& [port, holders] : ports_) {
    for (const Member* member : holders) visit(*member);
  }
}

const PortTable::Holders& PortTable::holders_of(uint16_t port) const {
  const auto found = ports_.find(port);
  return found != ports_.end() ? found->second : nobody_;
}

}  // namespace cordon::net
