#include "netstack/gateway/names/name_memory.h"

#include <algorithm>

namespace cordon::gateway {

static_assert(kStandIns.prefix == 16 && 3 * NameMemory::kMaxPerRank < UINT16_MAX,
              "some stand-in is always free");

void NameMemory::remember(const std::string& name, const net::IpAddress& address, Rank rank) {
  record(name, address, rank);
  trim();
}

net::IpAddress NameMemory::assign_stand_in(StandIn target, Rank rank) {
  const auto [assigned, is_new] = stand_ins_.try_emplace(target.name);
  if (is_new) {
    do {
      assigned->second = net::IpAddress::v4(kStandIns.address.v4_number() + ++last_stand_in_);
    } while (by_address_.contains(assigned->second));
  }
  const net::IpAddress address = assigned->second;
  target.addresses.resize(std::min(target.addresses.size(), kMaxAddressesPerStandIn));
  target.addresses.shrink_to_fit();
  Entry& entry = record(target.name, address, rank);
  entry.target = std::move(target);
  trim();
  return address;
}

std::vector<std::string> NameMemory::names_of(const net::IpAddress& address) {
  const auto found = by_address_.find(address);
  if (found == by_address_.end()) return {};
  std::vector<std::string> names;
  for (const Entries::iterator entry : found->second) {
    refresh(entry, Rank::kUsed);
    names.push_back(entry->target.name);
  }
  trim();
  std::ranges::reverse(names);
  return names;
}

std::optional<StandIn> NameMemory::stand_in(const net::IpAddress& address) {
  const auto found = by_address_.find(address);
  if (found == by_address_.end() || !kStandIns.contains(address)) return std::nullopt;
  const Entries::iterator entry = found->second.front();
  refresh(entry, Rank::kUsed);
  trim();
  return entry->target;
}

NameMemory::Entry& NameMemory::record(const std::string& name, const net::IpAddress& address,
                                      Rank rank) {
  auto& peers = by_address_[address];
  const auto known =
      std::ranges::find_if(peers, [&](auto peer) { return peer->target.name == name; });
  if (known != peers.end()) {
    refresh(*known, rank);
    std::rotate(known, known + 1, peers.end());
    return *peers.back();
  }
  if (peers.size() == kMaxNamesPerAddress) {
    forget(*std::ranges::min_element(peers, {}, [](auto peer) { return peer->rank; }));
  }
  Entries& entries = entries_of(rank);
  peers.push_back(entries.insert(entries.end(), {address, rank, {name}}));
  return entries.back();
}

void NameMemory::refresh(Entries::iterator entry, Rank at_least) {
  Entries& from = entries_of(entry->rank);
  entry->rank = std::max(entry->rank, at_least);
  Entries& to = entries_of(entry->rank);
  to.splice(to.end(), from, entry);
}

void NameMemory::forget(Entries::iterator entry) {
  if (kStandIns.contains(entry->address)) stand_ins_.erase(entry->target.name);
  const auto peers = by_address_.find(entry->address);
  std::erase_if(peers->second, [&](auto peer) { return &*peer == &*entry; });
  if (peers->second.empty()) by_address_.erase(peers);
  entries_of(entry->rank).erase(entry);
}

void NameMemory::trim() {
  for (Entries& entries : ranks_) {
    while (entries.size() > kMaxPerRank) forget(entries.begin());
  }
}

}  // namespace cordon::gateway
