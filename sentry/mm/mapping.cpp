#include "sentry/mm/mapping.h"

#include <algorithm>
#include <tuple>

namespace cordon::sentry {

Mapping Mapping::slice(Range part) const {
  Mapping piece = *this;
  piece.range = range.clipped_to(part);
  if (backing.get()) piece.offset = offset_of(piece.range.start);
  return piece;
}

bool Mapping::continues_into(const Mapping& next) const {
  const auto nature = [](const Mapping& mapping) {
    return std::tie(mapping.protection, mapping.shared, mapping.may_write, mapping.may_execute,
                    mapping.locked, mapping.dont_fork, mapping.wipe_on_fork, mapping.sealed,
                    mapping.role, mapping.file, mapping.backing.get());
  };
  return range.end == next.range.start && nature(*this) == nature(next) &&
         (!backing.get() || offset_of(range.end) == next.offset);
}

MappingTable::Entries::const_iterator MappingTable::first_ending_after(Address address) const {
  const auto after = entries_.upper_bound(address);
  return after != entries_.begin() && std::prev(after)->second.range.end > address
             ? std::prev(after)
             : after;
}

const Mapping* MappingTable::find(Address address) const {
  const auto entry = first_ending_after(address);
  return entry != entries_.end() && entry->first <= address ? &entry->second : nullptr;
}

bool MappingTable::is_free(Range range) const {
  const auto entry = first_ending_after(range.start);
  return entry == entries_.end() || entry->first >= range.end;
}

Range MappingTable::mapped_prefix(Range range) const {
  const auto after = runs_.upper_bound(range.start);
  const Address end = after == runs_.begin() ? range.start : std::prev(after)->second;
  return {range.start, std::clamp(end, range.start, range.end)};
}

std::optional<Address> MappingTable::find_free(uint64_t size, Range within) const {
  Address top = within.end;
  for (auto above = runs_.lower_bound(top); top > within.start;) {
    const bool lowest = above == runs_.begin();
    const Address bottom = lowest ? within.start : std::max(within.start, (--above)->second);
    if (top > bottom && top - bottom >= size) return top - size;
    if (lowest) break;
    top = above->first;
  }
  return std::nullopt;
}

void MappingTable::for_each(Range range, FunctionRef<void(const Mapping&)> visit) const {
  if (range.empty()) return;
  for (auto entry = first_ending_after(range.start);
       entry != entries_.end() && entry->first < range.end; ++entry) {
    visit(entry->second);
  }
}

void MappingTable::insert(Mapping mapping) {
  const Range range = mapping.range;
  erase(range);
  mapped_size_ += range.size();
  add_run(range);
  entries_.emplace(range.start, std::move(mapping));
  merge_around(range);
}

void MappingTable::erase(Range range) {
  if (range.empty()) return;
  cut_runs(range);
  split_at(range.start);
  split_at(range.end);
  for (auto entry = entries_.lower_bound(range.start);
       entry != entries_.end() && entry->first < range.end; entry = entries_.erase(entry)) {
    mapped_size_ -= entry->second.range.size();
  }
}

void MappingTable::update(Range range, FunctionRef<void(Mapping&)> change) {
  split_at(range.start);
  split_at(range.end);
  for (auto entry = entries_.lower_bound(range.start);
       entry != entries_.end() && entry->first < range.end; ++entry) {
    change(entry->second);
  }
  merge_around(range);
}

// `range` is free.
void MappingTable::add_run(Range range) {
  if (const auto above = runs_.extract(range.end)) range.end = above.mapped();
  const auto after = runs_.upper_bound(range.start);
  if (after != runs_.begin() && std::prev(after)->second == range.start)
    range.start = std::prev(after)->first;
  runs_[range.start] = range.end;
}

void MappingTable::cut_runs(Range range) {
  auto run = runs_.upper_bound(range.start);
  if (run != runs_.begin() && std::prev(run)->second > range.start) --run;
  while (run != runs_.end() && run->first < range.end) {
    const Range old{run->first, run->second};
    run = runs_.erase(run);
    if (old.start < range.start) runs_[old.start] = range.start;
    if (range.end < old.end) runs_[range.end] = old.end;
  }
}

void MappingTable::split_at(Address address) {
  const Mapping* whole = find(address);
  if (whole == nullptr || whole->range.start == address) return;
  entries_.emplace(address, whole->slice({address, whole->range.end}));
  entries_.at(whole->range.start).range.end = address;
}

void MappingTable::merge_around(Range range) {
  auto entry = entries_.lower_bound(range.start);
  if (entry != entries_.begin()) --entry;
  while (entry != entries_.end() && entry->first < range.end) {
    const auto next = std::next(entry);
    if (next != entries_.end() && entry->second.continues_into(next->second)) {
      entry->second.range.end = next->second.range.end;
      entries_.erase(next);
    } else {
      entry = next;
    }
  }
}

}  // namespace cordon::sentry
