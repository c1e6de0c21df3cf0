#include "netstack/packet/reassembly.h"

#include <algorithm>

namespace cordon::packet {
namespace {

constexpr Duration kPatience = Duration::seconds(30);

bool are_of_one_packet(const IpPacket& one, const IpPacket& other) {
  return one.fragment->identifier == other.fragment->identifier && one.protocol == other.protocol &&
         one.envelope.source == other.envelope.source &&
         one.envelope.destination == other.envelope.destination;
}

}  // namespace

Reassembly::Reassembly(net::Environment& environment)
    : environment_(environment), timer_(environment.create_timer([this] { expire(); })) {}

bool Reassembly::Partial::add(const IpPacket& fragment) {
  const size_t begin = fragment.fragment->offset;
  const size_t end = begin + fragment.payload.size();
  const size_t largest = UINT16_MAX - (fragment.is_v4() ? 20 : 0);
  if (begin == end || end > size.value_or(largest)) return false;
  if (fragment.fragment->has_more ? end % kUnit != 0 : end < extent) return false;
  if (!fragment.fragment->has_more) size = end;

  const size_t first = begin / kUnit;
  const size_t count = (end + kUnit - 1) / kUnit - first;
  size_t known = 0;
  for (size_t unit = first; unit < first + count; ++unit) {
    known += units[unit] ? 1 : 0;
    units[unit] = true;
  }
  if (known != 0) return known == count;  // A repeat does no harm.
  copy_bytes(MutableBytes(bytes.get(), end).subspan(begin), fragment.payload);
  present += end - begin;
  extent = std::max(extent, end);
  return true;
}

std::list<Reassembly::Partial>::iterator Reassembly::find_or_start(const IpPacket& fragment) {
  const auto found = std::find_if(partials_.begin(), partials_.end(), [&](const Partial& partial) {
    return are_of_one_packet(partial.packet, fragment);
  });
  if (found != partials_.end()) return found;

  // Strangers get no more than a sixteenth of the memory that is left.
  constexpr uint64_t kCost = sizeof(Partial) + UINT16_MAX;
  const uint64_t allowed = std::min<uint64_t>(environment_.memory().left() / 16 / kCost, kCapacity);
  if (allowed == 0) return partials_.end();
  if (partials_.size() >= allowed) partials_.pop_front();
  const Duration expiry = environment_.now() + kPatience;
  if (partials_.empty()) timer_->set(expiry);
  return partials_.insert(partials_.end(),
                          {.charge = Charge::of(environment_.memory(), kCost).take(),
                           .expiry = expiry,
                           .packet = {fragment.envelope, fragment.protocol, fragment.fragment},
                           .bytes = std::make_unique_for_overwrite<std::byte[]>(UINT16_MAX)});
}

void Reassembly::add(const IpPacket& fragment, FunctionRef<void(const IpPacket&)> take) {
  const auto partial = find_or_start(fragment);
  if (partial == partials_.end()) return;
  if (partial->add(fragment)) {
    if (partial->size != partial->present) return;
    take({.envelope = partial->packet.envelope,
          .protocol = partial->packet.protocol,
          .payload = {partial->bytes.get(), partial->present}});
  }
  partials_.erase(partial);
}

void Reassembly::expire() {
  const Duration now = environment_.now();
  partials_.remove_if([&](const Partial& partial) { return partial.expiry <= now; });
  if (!partials_.empty()) timer_->set(partials_.front().expiry);
}

}  // namespace cordon::packet
