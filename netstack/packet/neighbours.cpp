#include "netstack/packet/neighbours.h"

#include <algorithm>

namespace cordon::packet {
namespace {

using net::IpAddress;

// These three are Linux's defaults.
constexpr Duration kTrustedFor = Duration::seconds(30);
constexpr Duration kAnswerTime = Duration::seconds(1);
constexpr uint32_t kMostQuestions = 3;

constexpr uint64_t kEntryCost = 192;
constexpr size_t kMostFramesEach = 256;
constexpr uint64_t kMostWaiting = 1 << 20;

uint64_t cost_of(Bytes frame) { return 64 + frame.size(); }

}  // namespace

Neighbours::Neighbours(net::Environment& environment, const net::Interface& interface, Owner& owner)
    : environment_(environment),
      interface_(interface),
      owner_(owner),
      waiting_(environment.memory()),
      timer_(environment.create_timer([this] { owner_.wake(); })) {}

bool Neighbours::is_own(const IpAddress& address) const {
  return std::any_of(interface_.addresses.begin(), interface_.addresses.end(),
                     [&](const net::IpRange& own) { return own.address == address; });
}

void Neighbours::say(const Discovery& message, std::optional<net::MacAddress> recipient) {
  message.write(recipient, [&](Bytes frame) { owner_.transmit(frame); });
}

// The host may still be asking whether its link-local address is free, and a bridge can send a
// frame back where it came from.
void Neighbours::announce() {
  for (const net::IpRange& own : interface_.addresses) {
    if (net::kLinkLocal6.contains(own.address)) continue;
    say({.sender = {own.address, interface_.hardware_address}}, std::nullopt);
  }
}

// A router may be of the other version than the packet.
IpAddress Neighbours::asker_for(const IpAddress& next_hop, const IpAddress& source) const {
  const bool suits = source.is_v4() == next_hop.is_v4();
  if (suits && is_own(source)) return source;
  for (const net::IpRange& own : interface_.addresses) {
    if (own.address.is_v4() == next_hop.is_v4()) return own.address;
  }
  return suits ? source : next_hop.is_v4() ? net::kAny4 : net::kAny6;
}

Neighbours::Entries::iterator Neighbours::add(const IpAddress& address) {
  auto charge = Charge::of(environment_.memory(), kEntryCost);
  if (!charge.ok() || entries_.size() == kCapacity) return entries_.end();
  return entries_.emplace(address, Entry{.charge = charge.take()}).first;
}

// One that has never been sent to goes first.
void Neighbours::make_way() {
  const auto oldest = std::min_element(
      entries_.begin(), entries_.end(),
      [](const auto& one, const auto& other) { return one.second.used < other.second.used; });
  release(oldest->second);
  entries_.erase(oldest);
}

void Neighbours::hold(Entry& entry, Bytes frame) {
  const uint64_t total = waiting_.amount() + cost_of(frame);
  if (entry.frames.size() == kMostFramesEach || total > kMostWaiting) return;
  if (waiting_.resize(total).ok()) entry.frames.emplace_back(frame.begin(), frame.end());
}

std::vector<std::vector<std::byte>> Neighbours::release(Entry& entry) {
  for (const Bytes frame : entry.frames) waiting_.resize(waiting_.amount() - cost_of(frame)).take();
  return std::exchange(entry.frames, {});
}

// Every question goes to all, so one finds a neighbour whose hardware address has changed.
void Neighbours::ask(const IpAddress& address, Entry& entry) {
  ++entry.questions;
  entry.deadline = environment_.now() + kAnswerTime;
  if (entry.deadline < alarm_) timer_->set(alarm_ = entry.deadline);
  say({true, {entry.asker, interface_.hardware_address}, address}, std::nullopt);
}

void Neighbours::send(const IpAddress& next_hop, const IpAddress& source, MutableBytes frame) {
  for (const net::Neighbour& permanent : interface_.neighbours) {
    if (permanent.address != next_hop) continue;
    set_destination(frame, permanent.hardware_address);
    return owner_.transmit(frame);
  }
  auto found = entries_.find(next_hop);
  if (found == entries_.end()) {
    if (entries_.size() == kCapacity) make_way();
    found = add(next_hop);
    if (found == entries_.end()) return;
  }
  Entry& entry = found->second;
  entry.used = environment_.now();
  if (entry.address) {
    set_destination(frame, *entry.address);
    owner_.transmit(frame);
  } else {
    hold(entry, frame);
  }
  if (entry.questions != 0 || (entry.address && entry.used - entry.heard < kTrustedFor)) return;
  entry.asker = asker_for(next_hop, source);
  ask(next_hop, entry);
}

// Any message corrects what is known of its sender. Only a question to us adds to that.
void Neighbours::take(const Discovery& message) {
  const auto& [sender, hardware_address] = message.sender;
  if (!is_unicast(hardware_address) || is_own(sender) || sender.is_multicast()) return;
  const bool is_for_us = message.is_question && is_own(message.target);
  if (is_for_us)
    say({false, {message.target, interface_.hardware_address}, sender}, hardware_address);

  const bool is_permanent = std::any_of(
      interface_.neighbours.begin(), interface_.neighbours.end(),
      [&](const net::Neighbour& known) { return known.address == message.sender.address; });
  auto found = entries_.find(sender);
  if (found == entries_.end() && is_for_us && !sender.is_any() && !is_permanent)
    found = add(sender);
  if (found == entries_.end()) return;
  Entry& entry = found->second;
  entry.address = hardware_address;
  entry.heard = environment_.now();
  entry.questions = 0;
  for (std::vector<std::byte>& frame : release(entry)) {
    set_destination(frame, hardware_address);
    owner_.transmit(frame);
  }
}

void Neighbours::expire(FunctionRef<void(Bytes frame)> fail) {
  const Duration now = environment_.now();
  std::vector<std::vector<std::byte>> failed;
  alarm_ = Duration::forever();
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto current = next++;
    Entry& entry = current->second;
    if (entry.questions == 0) continue;
    if (entry.deadline > now) {
      alarm_ = std::min(alarm_, entry.deadline);
    } else if (entry.questions < kMostQuestions) {
      ask(current->first, entry);
    } else {
      for (std::vector<std::byte>& frame : release(entry)) failed.push_back(std::move(frame));
      entries_.erase(current);
    }
  }
  timer_->set(alarm_);
  for (const Bytes frame : failed) fail(frame);
}

std::vector<net::Neighbour> Neighbours::list() const {
  std::vector<net::Neighbour> known;
  for (const auto& [address, entry] : entries_) {
    if (entry.address) known.push_back({address, *entry.address});
  }
  return known;
}

}  // namespace cordon::packet
