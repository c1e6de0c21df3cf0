// The parts of Memory that concern pages and leave mappings in place: advice, locks and residency.
#include <fcntl.h>
#include <sys/mman.h>

#include "platform/base/host_io.h"
#include "sentry/kernel/task.h"
#include "sentry/mm/memory.h"
#include "sentry/patch/patcher.h"
#include "sentry/vfs/inode.h"

namespace cordon::sentry {
namespace {

using When = platform::Pin::When;

// The whole of the stack's limit is mapped, where Linux would have only what has been used.
constexpr uint64_t kLockedStackSize = 256 * kKiB;

Result<void> punch_hole(Task& task, const Mapping& part) {
  if (part.locked || !part.backing.get()) return Errno{EINVAL};
  if (!part.shared || !part.may_write) return Errno{EACCES};
  constexpr int kMode = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
  if (part.file) return part.file->inode().allocate(task, kMode, part.offset, part.range.size());
  const SharedFd file = part.backing.get()->file();
  return unlocked(
      task, [&] { return host::allocate(file->get(), kMode, part.offset, part.range.size()); });
}

}  // namespace

Result<void> Memory::apply_in_steps(Task& task, Range range,
                                    FunctionRef<platform::Change(Range)> change) {
  for (Address start = range.start; start < range.end; start = start + kPagingStep) {
    if (task.is_killed()) return Errno{EINTR};
    TRY(apply(task, change(range.clipped_to({start, start + kPagingStep}))));
  }
  return {};
}

Result<void> Memory::populate(Task& task, Range range, bool for_writing) {
  return apply_in_steps(task, range, [&](Range step) {
    return platform::Populate{step, for_writing};
  });
}

// Holes do not stop it, but are reported at the end.
Result<void> Memory::advise(Task& task, Range range, int advice) {
  const bool whole = table_.mapped_prefix(range) == range;
  if (advice == MADV_REMOVE) {
    // The file system's locks come before the address space's.
    for (const Mapping& part : parts_of(range)) TRY(punch_hole(task, part));
  } else {
    const SleepingMutex::Guard guard(task, mutex_, LockRank::kAddressSpace);
    for (const Mapping& part : parts_of(range)) TRY(advise_part(task, part, advice));
  }
  if (!whole) return Errno{ENOMEM};
  return {};
}

Result<void> Memory::advise_part(Task& task, const Mapping& part, int advice) {
  const bool private_anonymous = !part.backing.get();
  const auto set = [&](bool Mapping::*flag, bool value) -> Result<void> {
    TRY(make_room_in_table());
    table_.update(part.range, [&](Mapping& mapping) { mapping.*flag = value; });
    return {};
  };
  switch (advice) {
    case MADV_FREE:
      if (!private_anonymous) return Errno{EINVAL};
      [[fallthrough]];
    case MADV_DONTNEED:
      if (part.locked) return Errno{EINVAL};
      [[fallthrough]];
    case MADV_DONTNEED_LOCKED:
      if (part.sealed && private_anonymous && (part.protection & PROT_WRITE) == 0)
        return Errno{EPERM};
      if (!part.locked) return apply(task, platform::Discard{part.range});
      TRY(apply(task, platform::Pin{part.range, When::kNever}));
      TRY(apply(task, platform::Discard{part.range}));
      return apply(task, platform::Pin{part.range, When::kOnTouch});
    case MADV_POPULATE_READ:
    case MADV_POPULATE_WRITE: {
      const bool writing = advice == MADV_POPULATE_WRITE;
      if ((part.protection & (writing ? PROT_WRITE : PROT_READ)) == 0) return Errno{EINVAL};
      return populate(task, part.range, writing);
    }
    case MADV_DONTFORK: return set(&Mapping::dont_fork, true);
    case MADV_DOFORK: return set(&Mapping::dont_fork, false);
    case MADV_WIPEONFORK:
      if (!private_anonymous) return Errno{EINVAL};
      return set(&Mapping::wipe_on_fork, true);
    case MADV_KEEPONFORK: return set(&Mapping::wipe_on_fork, false);
    default: return {};  // A hint.
  }
}

Result<void> Memory::sync(Task& task, Range range, bool wait, bool invalidate) {
  const bool whole = table_.mapped_prefix(range) == range;
  for (const Mapping& part : parts_of(range)) {
    if (invalidate && part.locked) return Errno{EBUSY};
    if (wait && part.shared && part.file) TRY(part.file->sync(task));
  }
  if (!whole) return Errno{ENOMEM};
  return {};
}

uint64_t Memory::locked_size() const {
  uint64_t size = 0;
  for (const auto& [start, mapping] : table_.entries())
    size += mapping.locked ? mapping.range.size() : 0;
  return size;
}

Result<void> Memory::check_locking(const Task& task, uint64_t more) const {
  const uint64_t limit = task.process().limit(RLIMIT_MEMLOCK).soft;
  if (task.credentials().has(CAP_IPC_LOCK) || locked_size() + more <= limit) return {};
  return Errno{ENOMEM};
}

Result<void> Memory::pin(Task& task, Range range, When when) {
  for (const Mapping& part : parts_of(range)) {
    if (when == When::kNever && !part.locked) continue;
    TRY(make_room_in_table());
    TRY(apply(task, platform::Pin{part.range, when == When::kNow ? When::kOnTouch : when}));
    table_.update(part.range, [&](Mapping& mapping) { mapping.locked = when != When::kNever; });
    if (when != When::kNow || part.protection == PROT_NONE) continue;
    TRY(apply_in_steps(task, part.range, [](Range step) {
      return platform::Pin{step, When::kNow};
    }));
  }
  return {};
}

Result<void> Memory::set_locked(Task& task, Range range, When when) {
  const SleepingMutex::Guard guard(task, mutex_, LockRank::kAddressSpace);
  if (when != When::kNever) {
    uint64_t more = range.size();
    for (const Mapping& part : parts_of(range)) more -= part.locked ? part.range.size() : 0;
    TRY(check_locking(task, more));
  }
  const Range mapped = table_.mapped_prefix(range);
  TRY(pin(task, mapped, when));
  if (mapped != range) return Errno{ENOMEM};
  return {};
}

Result<void> Memory::set_all_locked(Task& task, When when) {
  const SleepingMutex::Guard guard(task, mutex_, LockRank::kAddressSpace);
  if (when == When::kNever) return pin(task, guest_range(), when);
  std::vector<Range> ranges;
  uint64_t more = 0;
  for (const auto& [start, mapping] : table_.entries()) {
    const Range used_stack{image_.stack_top - kLockedStackSize, image_.stack_top};
    const Range range = mapping.role == Mapping::Role::kStack ? mapping.range.clipped_to(used_stack)
                                                              : mapping.range;
    if (mapping.locked || range.empty()) continue;
    more += ranges.emplace_back(range).size();
  }
  TRY(check_locking(task, more));
  for (const Range range : ranges) TRY(pin(task, range, when));
  return {};
}

Result<void> Memory::residency(Task& task, Address start, MutableBytes pages) {
  const SleepingMutex::Guard guard(task, mutex_, LockRank::kAddressSpace);
  const Range range{start, start + pages.size() * kPageSize};
  if (table_.mapped_prefix(range) != range) return Errno{ENOMEM};
  return unlocked(task, [&] { return space_->residency(start, pages); });
}

uint64_t Memory::resident_size(Task& task) {
  const auto held = shared_from_this();
  const auto peak = unlocked(task, [&] { return space_->peak_resident_size(); });
  return std::min(peak.value_or(0), table_.mapped_size());
}

// The page is opened up for the length of the copy. Other threads could use that, but only on
// memory of their own, which they could as well have protected anew themselves.
Result<void> Memory::force(Task& task, Address address, uint32_t access, FunctionRef<bool()> copy) {
  const SleepingMutex::Guard guard(task, mutex_, LockRank::kAddressSpace);
  patcher_->make_way(task, Range{address, address + 1});
  if (copy()) return {};
  const Mapping* mapping = table_.find(address);
  if (mapping == nullptr || (mapping->shared && access == PROT_WRITE)) return Errno{EFAULT};
  const uint32_t protection = mapping->protection;
  const Address start{page_down(address.value)};
  const Range page{start, start + kPageSize};
  TRY(apply(task, platform::Protect{page, protection | PROT_READ | access}));
  const bool is_copied = copy();
  TRY(apply(task, platform::Protect{page, protection}));
  if (!is_copied) return Errno{EFAULT};
  return {};
}

Result<void> Memory::force_read(Task& task, Address from, MutableBytes into) {
  return force(task, from, PROT_READ, [&] { return space_->read(from, into) == into.size(); });
}

Result<void> Memory::force_write(Task& task, Address to, Bytes from) {
  return force(task, to, PROT_WRITE, [&] { return space_->write(to, from) == from.size(); });
}

}  // namespace cordon::sentry
