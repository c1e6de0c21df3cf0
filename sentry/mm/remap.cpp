// Memory::remap.
#include "sentry/kernel/task.h"
#include "sentry/mm/memory.h"

namespace cordon::sentry {

Result<Address> Memory::remap(Task& task, const RemapRequest& request) {
  const SleepingMutex::Guard guard(task, mutex_, LockRank::kAddressSpace);
  const Range from = request.from;
  if (table_.find(from.start) == nullptr) return Errno{EFAULT};
  TRY(check_unsealed({from.start, std::max(from.end, from.start + kPageSize)}));
  if (request.destination) {
    const auto to = Range::sized(*request.destination, request.new_size);
    if (!to || to->end > guest_range().end || to->overlaps(from)) return Errno{EINVAL};
    TRY(check_unsealed(*to));
  }
  if (request.new_size > from.size()) return resize_or_move(task, request);

  RemapRequest shrunk = request;
  shrunk.from.end = from.start + request.new_size;
  TRY(unmap_held(task, {shrunk.from.end, from.end}));
  return request.destination || request.keep_source ? resize_or_move(task, shrunk) : from.start;
}

// The new size is at least the old one.
Result<Address> Memory::resize_or_move(Task& task, const RemapRequest& request) {
  const Range from = request.from;
  const Mapping& whole = *table_.find(from.start);
  if (from.empty() && !whole.shared) return Errno{EINVAL};
  if (from.end > whole.range.end) return Errno{EFAULT};
  Mapping mapping = whole.slice({from.start, whole.range.end});
  const uint64_t growth = request.keep_source ? request.new_size : request.new_size - from.size();
  if (request.new_size > guest_range().size()) return Errno{ENOMEM};
  if (mapping.locked && !check_locking(task, growth).ok()) return Errno{EAGAIN};
  if (growth != 0) TRY(check_growth(task, growth, mapping));
  TRY(make_room_in_table(4));

  MapRequest elsewhere{
      .address = request.destination.value_or(Address{}),
      .size = request.new_size,
      .placement = request.destination ? Placement::kExactly : Placement::kAnywhere,
      .mapping = mapping,
      .backing = mapping.backing.get()};
  const Range longer{from.start, from.start + request.new_size};
  const bool stays = !request.destination && !request.keep_source && !from.empty() &&
                     guest_range().contains(longer) && table_.is_free({from.end, longer.end});
  if (!stays && !request.may_move) return Errno{ENOMEM};
  // With no old size, this asks for a second view of a shared mapping.
  if (from.empty()) return map_held(task, elsewhere);

  const Address start = stays ? from.start : TRY(place(elsewhere));
  mapping.range = {start, start + request.new_size};
  TRY(apply(task, platform::Move{from, mapping.range, request.keep_source}));
  if (request.keep_source) {
    table_.update(from, [](Mapping& source) { source.locked = false; });
  } else {
    table_.erase(from);
  }
  table_.insert(std::move(mapping));
  return start;
}

}  // namespace cordon::sentry
