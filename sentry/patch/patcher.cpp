#include "sentry/patch/patcher.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>

#include "sentry/kernel/task.h"
#include "sentry/mm/memory.h"
#include "sentry/patch/functions.h"

namespace cordon::sentry {
namespace {

// Patching a site costs about as much as this many traps.
constexpr uint32_t kFirstThreshold = 64;
constexpr uint32_t kMaxThreshold = 1 << 30;
constexpr size_t kMaxTallies = 96;
constexpr size_t kMaxPatches = 256;
constexpr size_t kMaxShelves = 32;
constexpr uint64_t kPatchCost = 512;
constexpr uint64_t kMaxFunctionSize = 32 * kKiB;
constexpr uint64_t kReach = kGiB;
constexpr uint64_t kSyscallSize = 2;
constexpr uint64_t kTrapFlag = 0x100;
constexpr uint32_t kText = PROT_READ | PROT_EXEC;

Range page_of(Address address) {
  const Address start{page_down(address.value)};
  return {start, start + kPageSize};
}

bool is_plain_text(const Mapping* mapping) {
  return mapping != nullptr && mapping->file && !mapping->shared && mapping->protection == kText;
}

// Where the start of the file of `text` is mapped, if that is among the mappings just before it.
std::optional<Address> find_header(const MappingTable& table, const Mapping& text) {
  constexpr int kMaxSteps = 8;
  auto entry = table.entries().find(text.range.start);
  for (int steps = 0; steps < kMaxSteps; ++steps, --entry) {
    if (entry->second.file == text.file && entry->second.offset == 0) return entry->first;
    if (entry == table.entries().begin()) break;
  }
  return std::nullopt;
}

}  // namespace

// Keeps all other threads out of guest code. It is made with kAddressSpace held, and so must not
// wait long for a thread that has made itself deaf.
class Patcher::Standstill {
 public:
  Standstill(Patcher& patcher, Task& task) : patcher_(patcher) {
    patcher.is_at_standstill_ = true;
    if (is_complete()) return;
    patcher.running_.notify();
    const Deadline deadline = task.kernel().monotonic() + Duration::milliseconds(100);
    const WakingWatch watch(task, patcher.changed_, kAnyEvent);
    while (!is_complete() && task.kernel().monotonic() < deadline) task.sleep(deadline);
    // The sleep may have swallowed a wake that was meant for an enclosing wait.
    task.wake();
  }
  Standstill(const Standstill&) = delete;
  Standstill& operator=(const Standstill&) = delete;
  ~Standstill() {
    patcher_.is_at_standstill_ = false;
    patcher_.changed_.notify();
  }

  [[nodiscard]] bool is_complete() const { return patcher_.running_.empty(); }

 private:
  Patcher& patcher_;
};

Patcher::Patcher(Kernel& kernel, Memory& memory)
    : memory_(memory),
      shortcut_(&kernel.platform().layout().shortcut),
      charge_(kernel.heap()),
      threshold_(kFirstThreshold) {
  if (shortcut_->entry.is_null() || !kernel.options().patches_programs) shortcut_ = nullptr;
}

Result<void> Patcher::inherit(const Patcher& parent) {
  TRY(charge_.resize(parent.patches_.size() * kPatchCost));
  patches_ = parent.patches_;
  shelves_ = parent.shelves_;
  is_broken_ = parent.is_broken_;
  return {};
}

bool Patcher::admit(Task& task) {
  if (is_broken_) {
    task.process().begin_exit(WaitStatus::killed(SIGKILL));
    return false;
  }
  if (is_at_standstill_) {
    const WakingWatch watch(task, changed_, kAnyEvent);
    task.sleep();
    return false;
  }
  // Stepping would show the jump and the shortcut.
  if (patches_.empty() || (!task.tracee && (task.registers.rflags & kTrapFlag) == 0)) return true;
  const SleepingMutex::Guard guard(task, memory_.mutex_, LockRank::kAddressSpace);
  if (!patches_.empty()) undo_all(task, /*removes_shelves=*/false);
  return false;
}

platform::Stop Patcher::run(Task& task) {
  const Watch recall(running_, kAnyEvent, [&task](Events) { task.interrupt(); });
  const uint64_t undo_count = undo_count_;
  const platform::Stop stop = unlocked(task, [&] { return task.context().run(task.registers); });
  if (is_at_standstill_) changed_.notify();
  if (stop.reason == platform::Stop::Reason::kSyscall) return stop;
  if (undo_count != undo_count_) leave_trampoline(former_patches_, task.registers);
  // A guest that has just begun to step itself has taken a step that it does not know of.
  if (leave_trampoline(patches_, task.registers) && stop.fault.signal == SIGTRAP) {
    return {platform::Stop::Reason::kInterrupted};
  }
  return stop;
}

bool Patcher::leave_trampoline(const Patches& patches, Registers& registers) {
  const Address at{registers.rip};
  for (const auto& patch : patches) {
    if (!patch->trampoline.contains(at)) continue;
    for (const auto& [copy, origin] : patch->origins) {
      if (copy <= at) registers.rip = origin.value;
    }
    return at == patch->trampoline.start;
  }
  return false;
}

// True once for each site, unless so many others come that all are forgotten.
bool Patcher::is_hot(Address site) {
  for (Tally& tally : tallies_) {
    if (tally.site != site) continue;
    if (tally.traps == threshold_) return false;
    return ++tally.traps == threshold_;
  }
  if (tallies_.size() == kMaxTallies) tallies_.clear();
  tallies_.push_back({site, 1});
  return false;
}

void Patcher::note_trap(Task& task) {
  const Address site = Address{task.registers.rip} - kSyscallSize;
  // Unwinders know a signal's frame by the very bytes that return from it.
  if (shortcut_ == nullptr || task.tracee || task.call_number == SYS_rt_sigreturn || !is_hot(site))
    return;
  const SleepingMutex::Guard guard(task, memory_.mutex_, LockRank::kAddressSpace);
  ignore(patch(task, site));
}

Result<Approach> Patcher::study(Task& task, Address site) {
  const Mapping* text = memory_.mappings().find(site);
  if (!is_plain_text(text) || text->sealed) return Errno{EPERM};
  const auto header = find_header(memory_.mappings(), *text);
  if (!header) return Errno{ENOENT};
  const Range bounds = text->range;

  // `patches_` changes only under kAddressSpace, which this task holds.
  const Unlocked scope(task);
  const auto read = [&](MutableBytes into, uint64_t address) -> Result<void> {
    if (memory_.space().read({address}, into) != into.size()) return Errno{EFAULT};
    return {};
  };
  const Range function = TRY(find_function(*header, site, read));
  if (!bounds.contains(function) || function.size() > kMaxFunctionSize) return Errno{E2BIG};
  std::vector<std::byte> code(function.size());
  TRY(read(code, function.start.value));
  // A jump over a longer instruction leaves a part of it, which would be taken for another.
  for (const auto& patch : patches_) {
    if (!function.contains(patch->start)) continue;
    if (patch->origins.back().second == site) return Errno{EEXIST};
    copy_bytes(std::span(code).subspan(patch->start - function.start), patch->original);
  }
  auto approach = find_approach(code, function.start, site);
  // So that a change to any of it is a change to the patched page.
  if (!approach || !page_of(approach->start()).contains(site + 1)) return Errno{ENOEXEC};
  return std::move(*approach);
}

Result<void> Patcher::patch(Task& task, Address site) {
  const size_t count = patches_.size() + former_patches_.size();
  if (count == kMaxPatches) return Errno{ENOSPC};
  TRY(charge_.resize((count + 1) * kPatchCost));
  const Approach approach = TRY(study(task, site));
  Shelf& shelf = *TRY(find_shelf(task, site));
  auto detour = plan_detour(approach, shelf.free, *shortcut_);
  if (!detour) return Errno{ERANGE};
  Patch patch{.start = approach.start(),
              .trampoline = {shelf.free, shelf.free + detour->trampoline.size()},
              .origins = std::move(detour->origins)};
  if (memory_.space().read(patch.start, patch.original) != patch.original.size())
    return Errno{EFAULT};

  const Standstill standstill(*this, task);
  if (!standstill.is_complete()) return Errno{EBUSY};
  TRY(write_code(task, shelf.free, detour->trampoline));
  shelf.free = {align_up(patch.trampoline.end.value, 16)};
  patches_.push_back(std::make_shared<const Patch>(std::move(patch)));
  return write_code(task, approach.start(), detour->jump);
}

// A new one goes where the guest is least likely to want a page: above all that mmap gives out, or
// else at the far end of the nearest gap below.
Result<Patcher::Shelf*> Patcher::find_shelf(Task& task, Address near) {
  const Range guest = memory_.guest_range();
  const Range reach{near - std::min(kReach, near - guest.start),
                    std::min(near + kReach, guest.end)};
  for (Shelf& shelf : shelves_) {
    if (reach.contains(shelf.page) && shelf.page.end - shelf.free >= Detour::kMaxSize)
      return &shelf;
  }
  if (shelves_.size() == kMaxShelves) return Errno{ENOSPC};

  const MappingTable& table = memory_.mappings();
  constexpr uint64_t kRoom = 2 * kMaxShelves * kPageSize;
  std::optional<Address> area = memory_.image().mmap_top + kMiB;
  if (!reach.contains(*area) || !table.is_free({*area, *area + kRoom})) {
    const Range below{{page_up(reach.start.value)}, page_of(near).start};
    area = table.is_free({below.start, below.start + kRoom}) ? below.start + kRoom / 2
                                                             : table.find_free(kRoom, below);
  }
  if (!area) return Errno{ENOMEM};
  Range page = page_of(*area);
  const auto is_taken = [&](const Shelf& shelf) { return shelf.page == page; };
  while (std::ranges::any_of(shelves_, is_taken)) page = page_of(page.end);
  if (!guest.contains(page) || !table.is_free(page)) return Errno{ENOMEM};
  TRY(change(task, platform::Map{.range = page, .protection = kText}));
  return &shelves_.emplace_back(Shelf{page, page.start});
}

Result<void> Patcher::change(Task& task, const platform::Change& change) {
  return unlocked(task, [&] { return memory_.space().apply({&change, 1}); });
}

Result<void> Patcher::write_code(Task& task, Address to, Bytes code) {
  TRY(change(task, platform::Protect{page_of(to), kText | PROT_WRITE}));
  const bool is_written = memory_.space().write(to, code) == code.size();
  TRY(change(task, platform::Protect{page_of(to), kText}));
  if (!is_written) return Errno{EFAULT};
  return {};
}

void Patcher::make_way(Task& task, const platform::Change& change) {
  if (shelves_.empty()) return;
  std::visit(
      [&]<class Kind>(const Kind& what) {
        if constexpr (std::is_same_v<Kind, platform::Move>) {
          make_way(task, what.from);
          make_way(task, what.to);
        } else {
          make_way(task, what.range);
        }
      },
      change);
}

void Patcher::make_way(Task& task, Range range) {
  const auto has_jump = [&](const auto& patch) { return page_of(patch->start).overlaps(range); };
  const auto has_shelf = [&](const Shelf& shelf) { return shelf.page.overlaps(range); };
  const bool needs_shelves = std::ranges::any_of(shelves_, has_shelf);
  if (needs_shelves || std::ranges::any_of(patches_, has_jump)) undo_all(task, needs_shelves);
}

// A thread that is slow to stop has its signal waiting, and so will run no more guest code either.
void Patcher::undo_all(Task& task, bool removes_shelves) {
  const Standstill standstill(*this, task);
  // Only a host that is out of memory refuses any of this, and Linux too kills a process then.
  for (const auto& patch : patches_) {
    // A fork may have been made without the page.
    if (!is_plain_text(memory_.mappings().find(patch->start))) continue;
    // If the file has lost the page, so has this copy.
    const Result<void> written = write_code(task, patch->start, patch->original);
    is_broken_ |= !written.ok() && !written.failed_with(EFAULT);
  }
  if (removes_shelves) {
    for (const Shelf& shelf : std::exchange(shelves_, {})) {
      is_broken_ |= !change(task, platform::Unmap{shelf.page}).ok();
    }
  }

  former_patches_.insert(former_patches_.end(), patches_.begin(), patches_.end());
  if (standstill.is_complete()) former_patches_.clear();
  patches_.clear();
  ++undo_count_;
  tallies_.clear();
  threshold_ = std::min(threshold_, kMaxThreshold) * 2;
}

}  // namespace cordon::sentry
