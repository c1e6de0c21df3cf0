// Changes to an address space. In a microVM they come from a sentry that may have been taken over,
// so none is assumed to make sense.
#include <sys/mman.h>

#include "kvm/vm/virtual_memory.h"

namespace cordon::kvm {
namespace {

using namespace platform;

bool is_valid(Range range) {
  return page_aligned(range.start.value) && page_aligned(range.end.value) && !range.empty() &&
         VirtualMemory::kGuestRange.contains(range);
}

bool is_valid(const Move& move) {
  return is_valid(move.from) && is_valid(move.to) && move.to.size() >= move.from.size() &&
         (move.to.start == move.from.start || !move.to.overlaps(move.from));
}

template <class Other>
bool is_valid(const Other& change) {
  return is_valid(change.range);
}

// Whether Linux would let the area be written to. Programs count on it to refuse private memory
// that it could never supply, and it would not notice, since frames are taken one by one. So ask
// it.
Result<void> check_writing(const Area& area) {
  constexpr uint64_t kAlwaysGranted = 64 * kMiB;
  if ((area.protection & PROT_WRITE) == 0) return {};
  if (area.shared) return area.file.writable ? Result<void>() : Errno{EACCES};
  const uint64_t size = area.range.size();
  if (area.sparse || size <= kAlwaysGranted) return {};
  void* trial = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (trial == MAP_FAILED) return Errno{ENOMEM};
  munmap(trial, size);
  return {};
}

// What Linux does for MAP_POPULATE and mlock.
VirtualMemory::Touch likely_touch(const Area& area) {
  const bool writes = !area.shared && (area.protection & PROT_WRITE) != 0;
  return writes ? VirtualMemory::Touch::kWrite : VirtualMemory::Touch::kRead;
}

}  // namespace

Result<void> VirtualMemory::apply(std::span<const Change> changes) {
  const std::lock_guard lock(mutex_);
  if (occupancy_.closed()) return Errno{ESRCH};
  for (const Change& next : changes) {
    // Programs are loaded by a batch of private mappings, and libraries by laying them over
    // another.
    const auto* map = std::get_if<Map>(&next);
    const bool is_segment = map != nullptr && !map->shared &&
                            (changes.size() > 1 || areas_.find(map->range.start) != nullptr);
    const Result<void> result = std::visit(
        [this](const auto& one) { return is_valid(one) ? change(one) : Errno{EINVAL}; }, next);
    if (result.ok() && is_segment) map_ahead(areas_.find(map->range.start)->clipped_to(map->range));
    if (result.ok()) continue;
    if (changes.size() > 1) {
      occupancy_.close();
      areas_.erase(kGuestRange);
      drop_pages(kGuestRange);
    }
    return result;
  }
  return {};
}

Result<void> VirtualMemory::change(const Map& map) {
  if (areas_.full()) return Errno{ENOMEM};
  if (!page_aligned(map.offset) || (map.shared && !map.file)) return Errno{EINVAL};
  Area area{map.range, map.protection, map.shared, map.sparse, {}, map.offset};
  if (map.file) area.file = TRY(MappedFile::check(map.file, map.shared));
  TRY(check_writing(area));
  drop_pages(area.range);
  areas_.put(area);
  // It is only a hint.
  if (map.populate) ignore(populate(area, likely_touch(area)));
  return {};
}

Result<void> VirtualMemory::change(const Unmap& unmap) {
  const Area* around = areas_.find(unmap.range.start - 1);
  if (areas_.full() && around != nullptr && around->range.contains(unmap.range.end)) {
    return Errno{ENOMEM};
  }
  areas_.erase(unmap.range);
  drop_pages(unmap.range);
  return {};
}

Result<void> VirtualMemory::change(const Protect& protect) {
  if (areas_.full()) return Errno{ENOMEM};
  std::vector<Area> parts = TRY(areas_.covering(protect.range));
  for (Area& part : parts) {
    const uint32_t before = std::exchange(part.protection, protect.protection);
    if ((before & PROT_WRITE) == 0) TRY(check_writing(part));
  }
  Revocation revocation;
  for (const Area& part : parts) {
    table_.edit(part.range, revocation, [&](Address, Entry entry) {
      return entry_for(part, entry.address(), entry.kind());
    });
    areas_.put(part);
  }
  commit(revocation);
  return {};
}

// The pages appear at their new place first, since only that can fail.
Result<void> VirtualMemory::move_pages(Range from, Address to) {
  Result<void> result;
  Revocation revocation;
  table_.edit(from, revocation, [&](Address page, Entry entry) {
    const Address target = to + (page - from.start);
    if (result.ok()) result = table_.prepare(target);
    if (result.ok()) table_.grant(target, entry);
    return entry;
  });
  const Range left = result.ok() ? from : Range{to, to + from.size()};
  table_.edit(left, revocation, [](Address, Entry) { return Entry{}; });
  commit(revocation);
  return result;
}

Result<void> VirtualMemory::change(const Move& move) {
  if (areas_.full()) return Errno{ENOMEM};
  Result<std::vector<Area>> parts = areas_.covering(move.from);
  if (!parts.ok()) return Errno{EFAULT};
  Area growth = parts->back();
  growth.offset = growth.offset_of(move.from.end);
  growth.range = {move.to.start + move.from.size(), move.to.end};
  TRY(check_writing(growth));

  if (move.to.start != move.from.start) {
    TRY(change(Unmap{move.to}));
    TRY(move_pages(move.from, move.to.start));
    if (!move.keep_source) areas_.erase(move.from);
    const uint64_t distance = move.to.start - move.from.start;
    for (Area& part : *parts) {
      part.range = {part.range.start + distance, part.range.end + distance};
      areas_.put(part);
    }
  }
  if (growth.range.empty()) return {};
  drop_pages(growth.range);
  areas_.put(growth);
  return {};
}

Result<void> VirtualMemory::change(const Populate& request) {
  const std::vector<Area> parts = TRY(areas_.covering(request.range));
  for (const Area& part : parts) {
    const Result<void> result = populate(part, request.for_writing ? Touch::kWrite : Touch::kRead);
    if (!result.ok()) return result.failed_with(EACCES) ? Errno{EINVAL} : result;
  }
  return {};
}

Result<void> VirtualMemory::change(const Discard& discard) {
  drop_pages(discard.range);
  return {};
}

// The host sees frames, which pass between address spaces, and so is never asked to lock them.
Result<void> VirtualMemory::change(const Pin& pin) {
  const std::vector<Area> parts = TRY(areas_.covering(pin.range));
  if (pin.when != Pin::When::kNow) return {};
  for (const Area& part : parts) {
    if (!populate(part, likely_touch(part)).ok()) return Errno{ENOMEM};
  }
  return {};
}

}  // namespace cordon::kvm
