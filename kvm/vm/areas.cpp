#include "kvm/vm/areas.h"

namespace cordon::kvm {

Area Area::clipped_to(Range other) const {
  Area part = *this;
  part.range = range.clipped_to(other);
  part.offset = offset_of(part.range.start);
  return part;
}

bool Area::continues(const Area& previous) const {
  return range.start == previous.range.end && protection == previous.protection &&
         shared == previous.shared && sparse == previous.sparse && file == previous.file &&
         (!is_file() || offset == previous.offset_of(range.start));
}

const Area* Areas::find(Address address) const {
  const auto found = by_end_.upper_bound(address);
  return found != by_end_.end() && found->second.range.contains(address) ? &found->second : nullptr;
}

Result<std::vector<Area>> Areas::covering(Range range) const {
  std::vector<Area> parts;
  for (Address at = range.start; at < range.end; at = parts.back().range.end) {
    const Area* area = find(at);
    if (area == nullptr) return Errno{ENOMEM};
    parts.push_back(area->clipped_to(range));
  }
  return parts;
}

void Areas::split(Address at) {
  const auto found = by_end_.upper_bound(at);
  if (found == by_end_.end() || found->second.range.start >= at) return;
  Area& area = found->second;
  by_end_.emplace_hint(found, at, area.clipped_to({area.range.start, at}));
  area = area.clipped_to({at, area.range.end});
}

void Areas::erase(Range range) {
  split(range.start);
  split(range.end);
  by_end_.erase(by_end_.upper_bound(range.start), by_end_.upper_bound(range.end));
}

void Areas::put(Area area) {
  erase(area.range);
  const auto absorb = [this](Area& later, auto earlier) {
    later.range.start = earlier->second.range.start;
    later.offset = earlier->second.offset;
    by_end_.erase(earlier);
  };
  const auto previous = by_end_.find(area.range.start);
  if (previous != by_end_.end() && area.continues(previous->second)) absorb(area, previous);

  const Address end = area.range.end;
  const auto placed = by_end_.emplace(end, std::move(area)).first;
  const auto next = std::next(placed);
  if (next != by_end_.end() && next->second.continues(placed->second)) absorb(next->second, placed);
}

}  // namespace cordon::kvm
