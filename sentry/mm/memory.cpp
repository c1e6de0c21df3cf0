// Making, removing and protecting mappings.
#include "sentry/mm/memory.h"

#include <sys/mman.h>

#include "sentry/kernel/task.h"
#include "sentry/mm/spare_contexts.h"
#include "sentry/patch/patcher.h"

namespace cordon::sentry {
namespace {

constexpr uint64_t kMappingCost = sizeof(Mapping) + 64;
constexpr uint64_t kHugePageSize = 2 * kMiB;
// Kept free below the stack, so that an overflow faults.
constexpr uint64_t kStackGuard = kMiB;

platform::Map host_mapping(const Mapping& mapping) {
  return {.range = mapping.range,
          .protection = mapping.protection,
          .shared = mapping.shared,
          .file = mapping.backing.get() ? mapping.backing.get()->file() : nullptr,
          .offset = mapping.offset};
}

bool counts_as_data(const Mapping& mapping) {
  return !mapping.shared && (mapping.protection & PROT_WRITE) != 0 &&
         mapping.role != Mapping::Role::kStack;
}

}  // namespace

Memory::Memory(Kernel& kernel, std::unique_ptr<platform::AddressSpace> space)
    : kernel_(kernel),
      id_(kernel.unique_id()),
      space_(std::move(space)),
      charge_(kernel.heap()),
      patcher_(std::make_unique<Patcher>(kernel, *this)),
      spare_contexts_(std::make_unique<SpareContexts>(kernel)) {}

Memory::~Memory() = default;

Result<std::shared_ptr<Memory>> Memory::create(Task& task, std::span<const MapRequest> requests) {
  Kernel& kernel = task.kernel();
  auto space = TRY(unlocked(task, [&] { return kernel.platform().create_address_space(); }));
  auto memory = std::make_shared<Memory>(kernel, std::move(space));
  TRY(memory->make_room_in_table(2 * requests.size()));

  std::vector<platform::Change> changes;
  for (const MapRequest& request : requests) {
    Mapping mapping = memory->make_mapping(request, TRY(memory->place(request)));
    TRY(memory->check_growth(task, request.size, mapping));
    platform::Map map = host_mapping(mapping);
    map.sparse = request.sparse;
    changes.emplace_back(map);
    memory->table_.insert(std::move(mapping));
  }
  TRY(unlocked(task, [&] { return memory->space_->apply(changes); }));
  return memory;
}

Result<std::shared_ptr<Memory>> Memory::fork(Task& task) {
  const SleepingMutex::Guard guard(task, mutex_, LockRank::kAddressSpace);
  std::vector<platform::Change> changes;
  for (const auto& [start, mapping] : table_.entries()) {
    if (mapping.dont_fork) {
      changes.emplace_back(platform::Unmap{mapping.range});
    } else if (mapping.wipe_on_fork) {
      changes.emplace_back(platform::Discard{mapping.range});
    }
  }
  auto space = TRY(unlocked(task, [&] { return space_->fork(); }));
  if (!changes.empty()) TRY(unlocked(task, [&] { return space->apply(changes); }));

  auto child = std::make_shared<Memory>(kernel_, std::move(space));
  TRY(child->charge_.resize(charge_.amount()));
  for (const auto& [start, mapping] : table_.entries()) {
    if (mapping.dont_fork) continue;
    Mapping copy = mapping;
    copy.locked = false;
    if (copy.shared) copy.backing = BackingUse(mapping.backing.get(), child.get(), copy.may_write);
    child->table_.insert(std::move(copy));
  }
  TRY(child->patcher_->inherit(*patcher_));
  child->image_ = image_;
  child->break_ = break_;
  child->registered_barriers = registered_barriers;
  return child;
}

std::unique_ptr<platform::AddressSpace> Memory::take_space() {
  spare_contexts_->clear();
  return std::move(space_);
}

void Memory::set_image(ProgramImage image) {
  image_ = std::move(image);
  break_ = image_.heap_start;
}

Range Memory::guest_range() const { return kernel_.platform().layout().guest; }

std::vector<Mapping> Memory::parts_of(Range range) const {
  std::vector<Mapping> parts;
  table_.for_each(range, [&](const Mapping& mapping) {
    // A copy may outlive the mutex, so it must not count as a mapping that copy-up has to move.
    parts.emplace_back(mapping.slice(range)).backing =
        BackingUse(mapping.backing.get(), nullptr, false);
  });
  return parts;
}

Mapping Memory::make_mapping(const MapRequest& request, Address start) {
  Mapping mapping = request.mapping;
  mapping.range = {start, start + request.size};
  mapping.locked = false;
  if (request.backing) {
    mapping.backing = mapping.shared
                          ? BackingUse(request.backing->current(), this, mapping.may_write)
                          : BackingUse(request.backing, nullptr, false);
  }
  return mapping;
}

Result<Address> Memory::place(const MapRequest& request) const {
  const Range guest = guest_range();
  const auto wanted = Range::sized(request.address, request.size);
  if (request.placement == Placement::kExactly || request.placement == Placement::kExactlyIfFree) {
    if (!wanted || wanted->end > guest.end) return Errno{ENOMEM};
    if (wanted->start < guest.start) return Errno{EPERM};
    if (request.placement == Placement::kExactlyIfFree && !table_.is_free(*wanted))
      return Errno{EEXIST};
    return wanted->start;
  }

  const bool low = request.placement == Placement::kLow2GiB;
  const Range area = low ? Range{{kGiB}, {2 * kGiB}} : Range{guest.start, image_.mmap_top};
  if (wanted && Range{guest.start, low ? area.end : guest.end}.contains(*wanted) &&
      table_.is_free(*wanted)) {
    return wanted->start;
  }
  // The host can back an aligned run with huge pages.
  if (!request.backing && request.size % kHugePageSize == 0 && request.size < area.size()) {
    if (const auto start = table_.find_free(request.size + kHugePageSize - kPageSize, area)) {
      return Address{align_up(start->value, kHugePageSize)};
    }
  }
  if (const auto start = table_.find_free(request.size, area)) return *start;
  return Errno{ENOMEM};
}

Result<void> Memory::check_growth(const Task& task, uint64_t size, const Mapping& like) const {
  const uint64_t total_limit = task.process().limit(RLIMIT_AS).soft;
  const uint64_t data_limit =
      counts_as_data(like) ? task.process().limit(RLIMIT_DATA).soft : kUnlimited;
  // The whole of the stack's limit is mapped, so it does not count.
  if (like.role == Mapping::Role::kStack) return {};
  if (table_.mapped_size() + size <= std::min(total_limit, data_limit)) return {};
  uint64_t total = size;
  uint64_t data = size;
  for (const auto& [start, mapping] : table_.entries()) {
    if (mapping.role != Mapping::Role::kStack) total += mapping.range.size();
    if (counts_as_data(mapping)) data += mapping.range.size();
  }
  if (total > total_limit || data > data_limit) return Errno{ENOMEM};
  return {};
}

Result<void> Memory::check_unsealed(Range range) const {
  bool is_sealed = false;
  table_.for_each(range, [&](const Mapping& mapping) { is_sealed |= mapping.sealed; });
  if (is_sealed) return Errno{EPERM};
  return {};
}

Result<void> Memory::seal(Task& task, Range range) {
  const SleepingMutex::Guard guard(task, mutex_, LockRank::kAddressSpace);
  if (table_.mapped_prefix(range) != range) return Errno{ENOMEM};
  TRY(make_room_in_table());
  table_.update(range, [](Mapping& mapping) { mapping.sealed = true; });
  return {};
}

// Any one change splits at most two mappings.
Result<void> Memory::make_room_in_table(size_t more) {
  const size_t count = table_.entries().size() + more;
  if (count > kMaxMappings + 2) return Errno{ENOMEM};
  return charge_.resize(count * kMappingCost);
}

Result<void> Memory::apply(Task& task, const platform::Change& change) {
  patcher_->make_way(task, change);
  ++version_;
  is_changing_ = true;
  const Result<void> result = unlocked(task, [&] { return space_->apply({&change, 1}); });
  is_changing_ = false;
  return result;
}

Result<Address> Memory::map(Task& task, const MapRequest& request) {
  const SleepingMutex::Guard guard(task, mutex_, LockRank::kAddressSpace);
  return map_held(task, request);
}

Result<Address> Memory::map_held(Task& task, const MapRequest& request) {
  using When = platform::Pin::When;
  const Mapping mapping = make_mapping(request, TRY(place(request)));
  TRY(check_unsealed(mapping.range));
  uint64_t replaced = 0;
  table_.for_each(mapping.range, [&](const Mapping& old) {
    replaced += old.range.clipped_to(mapping.range).size();
  });
  if (replaced < request.size) TRY(check_growth(task, request.size - replaced, mapping));
  const When locking = request.mapping.locked ? When::kNow : lock_future_mappings;
  if (locking != When::kNever && !check_locking(task, request.size).ok()) return Errno{EAGAIN};
  TRY(make_room_in_table());

  platform::Map map = host_mapping(mapping);
  map.populate = request.populate && request.size <= kPagingStep;
  map.sparse = request.sparse;
  TRY(apply(task, map));
  table_.insert(mapping);
  if (request.populate && !map.populate) {
    // It is only a hint.
    ignore(
        populate(task, mapping.range, !mapping.shared && (mapping.protection & PROT_WRITE) != 0));
  }
  if (locking != When::kNever && !pin(task, mapping.range, locking).ok()) {
    TRY(unmap_held(task, mapping.range));
    return Errno{EAGAIN};
  }
  return mapping.range.start;
}

Result<void> Memory::unmap(Task& task, Range range) {
  const SleepingMutex::Guard guard(task, mutex_, LockRank::kAddressSpace);
  return unmap_held(task, range);
}

Result<void> Memory::unmap_held(Task& task, Range range) {
  range = range.clipped_to(guest_range());
  if (range.empty() || table_.is_free(range)) return {};
  TRY(check_unsealed(range));
  const Mapping* first = table_.find(range.start);
  if (first != nullptr && first->range.start < range.start && range.end < first->range.end) {
    TRY(make_room_in_table());
  }
  TRY(apply(task, platform::Unmap{range}));
  table_.erase(range);
  return {};
}

// Like Linux, changes what it can up to the first hole or refusal.
Result<void> Memory::protect(Task& task, Range range, uint32_t protection) {
  const SleepingMutex::Guard guard(task, mutex_, LockRank::kAddressSpace);
  TRY(check_unsealed(range));
  Range allowed = table_.mapped_prefix(range);
  Result<void> result = allowed == range ? Result<void>() : Errno{ENOMEM};
  bool differs = false;
  uint64_t new_data = 0;
  table_.for_each(allowed, [&](const Mapping& mapping) {
    if (mapping.range.start >= allowed.end) return;
    if (((protection & PROT_WRITE) != 0 && !mapping.may_write) ||
        ((protection & PROT_EXEC) != 0 && !mapping.may_execute)) {
      allowed.end = std::max(allowed.start, mapping.range.start);
      result = Errno{EACCES};
      return;
    }
    differs |= mapping.protection != protection;
    if (!mapping.shared && (protection & ~mapping.protection & PROT_WRITE) != 0) {
      new_data += mapping.range.clipped_to(range).size();
    }
  });
  if (!differs) return result;

  if (new_data != 0 && task.process().limit(RLIMIT_DATA).soft != kUnlimited) {
    TRY(check_growth(task, new_data, Mapping{.protection = protection}));
  }
  TRY(make_room_in_table());
  TRY(apply(task, platform::Protect{allowed, protection}));
  table_.update(allowed, [&](Mapping& mapping) { mapping.protection = protection; });
  return result;
}

Address Memory::set_break(Task& task, Address wanted) {
  const SleepingMutex::Guard guard(task, mutex_, LockRank::kAddressSpace);
  if (wanted < image_.heap_start || wanted >= guest_range().end) return break_;
  const Address old_end{page_up(break_.value)};
  const Address new_end{page_up(wanted.value)};
  if (new_end < old_end && !unmap_held(task, {new_end, old_end}).ok()) return break_;
  if (new_end > old_end) {
    const MapRequest request{
        .address = old_end,
        .size = new_end - old_end,
        .placement = Placement::kExactlyIfFree,
        .mapping = {.protection = PROT_READ | PROT_WRITE, .role = Mapping::Role::kHeap}};
    if (!table_.is_free({old_end, new_end + kPageSize}) || !map_held(task, request).ok())
      return break_;
  }
  return break_ = wanted;
}

void Memory::grow_stack(Task& task, uint64_t limit) {
  const SleepingMutex::Guard guard(task, mutex_, LockRank::kAddressSpace);
  const Range room{image_.mmap_top + kStackGuard, image_.stack_top};
  const Address bottom = room.end - std::min(page_down(limit), room.size());
  const auto parts = parts_of({bottom - kStackGuard, room.end});
  if (parts.empty() || parts.front().role != Mapping::Role::kStack) return;
  const Mapping& stack = parts.front();
  if (stack.range.start <= bottom) return;
  // If this fails, the stack overflows where it would have before.
  ignore(map_held(task, {.address = bottom,
                         .size = stack.range.start - bottom,
                         .placement = Placement::kExactlyIfFree,
                         .sparse = true,
                         .mapping = {.protection = stack.protection, .role = stack.role}}));
}

bool Memory::grow_down(Task& task, Address address) {
  const SleepingMutex::Guard guard(task, mutex_, LockRank::kAddressSpace);
  const auto grows = [](const Mapping& mapping) {
    return mapping.role == Mapping::Role::kGrowsDown;
  };
  // Another thread may have got here first.
  if (const Mapping* present = table_.find(address)) return grows(*present);
  const Address bottom{page_down(address.value)};
  const auto above = table_.entries().upper_bound(bottom);
  if (above == table_.entries().end() || !grows(above->second) ||
      above->second.range.end - bottom > task.process().limit(RLIMIT_STACK).soft) {
    return false;
  }
  if (above != table_.entries().begin()) {
    const Mapping& below = std::prev(above)->second;
    if (!grows(below) && below.protection != PROT_NONE && bottom - below.range.end < kStackGuard)
      return false;
  }
  const MapRequest request{.address = bottom,
                           .size = above->first - bottom,
                           .placement = Placement::kExactlyIfFree,
                           .mapping = above->second};
  return map_held(task, request).ok();
}

void Memory::replace_backing(Task& task, const Backing& old,
                             const std::shared_ptr<Backing>& successor) {
  const SleepingMutex::Guard guard(task, mutex_, LockRank::kAddressSpace);
  for (Mapping& mapping : parts_of(guest_range())) {
    if (!mapping.shared || mapping.backing.get().get() != &old) continue;
    mapping.backing = BackingUse(successor, this, mapping.may_write);
    // Only a host out of memory refuses, and then the old contents or a fault are all there can be.
    ignore(apply(task, host_mapping(mapping)));
    table_.insert(mapping);
  }
}

Result<Memory::WordIdentity> Memory::identify(Address word) {
  const Mapping* mapping = table_.find(word);
  if (mapping == nullptr || mapping->protection == PROT_NONE) return Errno{EFAULT};
  if (!mapping->shared) return WordIdentity{shared_from_this(), word.value};
  const std::shared_ptr<Backing>& backing = mapping->backing.get();
  return WordIdentity{backing->futex_name ? backing->futex_name : backing,
                      mapping->offset_of(word)};
}

Result<bool> Memory::compare_exchange(Task& task, Address word, uint32_t expected,
                                      uint32_t desired) {
  const SleepingMutex::Guard guard(task, mutex_, LockRank::kAddressSpace);
  const Mapping* mapping = table_.find(word);
  if (mapping == nullptr || (mapping->protection & PROT_WRITE) == 0) return Errno{EFAULT};
  return unlocked(task, [&] { return space_->compare_exchange(word, expected, desired); });
}

}  // namespace cordon::sentry
