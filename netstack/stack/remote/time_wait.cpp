#include "netstack/stack/remote/time_wait.h"

namespace cordon::net {
namespace {

constexpr Duration kLifetime = Duration::seconds(60);
constexpr uint64_t kEntryCost = 192;

}  // namespace

void TimeWait::remember(const Segment& last_ack) {
  const Ends ends{last_ack.envelope.source, last_ack.envelope.destination};
  const Duration now = environment_.now();
  forget(ends);
  while (!entries_.empty() && (entries_.size() == kCapacity || entries_.front().expiry <= now)) {
    forget(entries_.front().ends);
  }
  if (!charge_.resize(charge_.amount() + kEntryCost).ok()) return;
  entries_.push_back({ends, last_ack.sequence, last_ack.acknowledgement, now + kLifetime});
  index_.emplace(ends, std::prev(entries_.end()));
}

void TimeWait::forget(const Ends& ends) {
  const auto entry = index_.extract(ends);
  if (entry.empty()) return;
  entries_.erase(entry.mapped());
  charge_.resize(charge_.amount() - kEntryCost).take();
}

std::optional<Segment> TimeWait::find(const Ends& ends) const {
  const auto found = index_.find(ends);
  if (found == index_.end() || found->second->expiry <= environment_.now()) return std::nullopt;
  return Segment{.envelope = {ends.local, ends.remote},
                 .sequence = found->second->sequence,
                 .acknowledgement = found->second->acknowledgement,
                 .flags = Segment::kAck};
}

}  // namespace cordon::net
