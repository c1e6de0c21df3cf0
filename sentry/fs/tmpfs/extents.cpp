#include "sentry/fs/tmpfs/extents.h"

#include <algorithm>

namespace cordon::sentry::tmpfs {
namespace {

template <class Map>
auto first_ending_after(Map& ends, uint64_t offset) {
  const auto after = ends.upper_bound(offset);
  return after != ends.begin() && std::prev(after)->second > offset ? std::prev(after) : after;
}

}  // namespace

std::optional<Extent> ExtentSet::next(uint64_t offset) const {
  const auto found = first_ending_after(ends_, offset);
  if (found == ends_.end()) return std::nullopt;
  return Extent{std::max(found->first, offset), found->second};
}

uint64_t ExtentSet::missing_from(Extent wanted) const {
  if (wanted.empty()) return 0;
  uint64_t missing = wanted.size();
  for (auto part = next(wanted.start); part && part->start < wanted.end; part = next(part->end)) {
    missing -= std::min(part->end, wanted.end) - part->start;
  }
  return missing;
}

Extent ExtentSet::affordable_part(Extent wanted, uint64_t allowance) const {
  for (uint64_t reached = wanted.start; reached < wanted.end;) {
    const Extent part = next(reached).value_or(Extent{wanted.end, wanted.end});
    const uint64_t gap = std::min(part.start, wanted.end) - reached;
    if (gap > allowance) return {wanted.start, reached + allowance};
    allowance -= gap;
    reached = part.end;
  }
  return wanted;
}

void ExtentSet::add(Extent extent) {
  if (extent.empty()) return;
  // Growing the extent that is already there keeps appends from allocating.
  auto merged = ends_.upper_bound(extent.start);
  if (merged != ends_.begin() && std::prev(merged)->second >= extent.start) {
    --merged;
  } else {
    merged = ends_.emplace_hint(merged, extent.start, extent.start);
  }
  uint64_t end = std::max(merged->second, extent.end);
  for (auto later = std::next(merged); later != ends_.end() && later->first <= end;) {
    end = std::max(end, later->second);
    total_size_ -= later->second - later->first;
    later = ends_.erase(later);
  }
  total_size_ += end - merged->second;
  merged->second = end;
}

void ExtentSet::remove(Extent extent) {
  if (extent.empty()) return;
  auto overlap = first_ending_after(ends_, extent.start);
  while (overlap != ends_.end() && overlap->first < extent.end) {
    const auto [start, end] = *overlap;
    overlap = ends_.erase(overlap);
    total_size_ -= std::min(end, extent.end) - std::max(start, extent.start);
    if (start < extent.start) ends_.emplace(start, extent.start);
    if (end > extent.end) ends_.emplace(extent.end, end);
  }
}

}  // namespace cordon::sentry::tmpfs
