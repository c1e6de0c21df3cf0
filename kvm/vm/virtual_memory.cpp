// An address space's life: its start, its forks, the loss of pages, and its end.
#include "kvm/vm/virtual_memory.h"

namespace cordon::kvm {
namespace {

constexpr Range kMailbox{{SYSTEM_MAILBOX}, {SYSTEM_MAILBOX + kPageSize}};

}  // namespace

Result<std::unique_ptr<VirtualMemory>> VirtualMemory::create(Vm& vm, Rank rank) {
  std::unique_ptr<VirtualMemory> memory(new VirtualMemory(vm, rank));
  TRY(memory->table_.open(vm.system));
  // The log has grown since the root's last use, so no vCPU takes this version for one that it has.
  memory->occupancy_.advance(vm.tables.end_of_log());
  vm.file_users.add(*memory);
  return memory;
}

VirtualMemory::~VirtualMemory() {
  vm_.file_users.remove(*this);
  drop_pages(kGuestRange);
  drop_pages(kMailbox);
  Revocation revocation;
  table_.close(revocation);
  commit(revocation);
}

Entry VirtualMemory::entry_for(const Area& area, Physical page, uint64_t kind) const {
  const Entry entry = Entry::page(page, kind, area.protection);
  if (!entry.has(Entry::kWritable)) return entry;
  const bool needs_copy = kind == Entry::kFile ? !area.shared : vm_.frames.is_shared(page);
  return needs_copy ? entry.read_only() : entry;
}

// The page is prepared, and has no entry.
void VirtualMemory::add_page(Address page, Entry entry) {
  table_.grant(page, entry);
  peak_pages_ = std::max(peak_pages_, ++pages_);
}

size_t VirtualMemory::drop_pages(Range range, uint64_t kinds) {
  Revocation revocation;
  table_.edit(range, revocation, [&](Address, Entry entry) {
    if (!entry.has(kinds)) return entry;
    revocation.add_page(entry);
    return Entry{};
  });
  const size_t count = revocation.frames.size() + revocation.file_pages.size();
  pages_ -= count;
  commit(revocation);
  return count;
}

// Nothing is given up until no vCPU can reach it.
void VirtualMemory::commit(Revocation& revocation) {
  if (!revocation.entries.empty()) occupancy_.advance(vm_.tables.log(revocation.entries));
  if (!revocation.tables.empty()) vm_.tables.retire(revocation.tables);
  if (!revocation.frames.empty()) vm_.frames.release(std::move(revocation.frames));
  if (!revocation.file_pages.empty()) vm_.windows.release(revocation.file_pages);
}

bool VirtualMemory::forget_files() {
  const std::lock_guard lock(mutex_);
  return drop_pages(kGuestRange, Entry::kFile) != 0;
}

// Its lock may be held by a thread that is waiting to do the same to the caller.
void VirtualMemory::try_forget_files() {
  const std::unique_lock lock(mutex_, std::chrono::milliseconds(10));
  if (lock) drop_pages(kGuestRange, Entry::kFile);
}

// A frame is writable if it has been written since the last fork, or lies beside one that has. Both
// sides are likely to write it again, and a copy costs far less than their two faults. But copies
// are not of one moment if another thread runs.
bool VirtualMemory::should_copy_at_once() {
  constexpr size_t kMaxCopies = 96;
  if (threads_ > 1) return false;
  size_t count = 0;
  Revocation none;
  table_.edit(kGuestRange, none, [&](Address /*page*/, Entry entry) {
    if (entry.has(Entry::kFrame) && entry.has(Entry::kWritable)) ++count;
    return entry;
  });
  commit(none);
  return count <= kMaxCopies;
}

Result<void> VirtualMemory::copy_frame_to(VirtualMemory& child, Address page, Entry entry) {
  const Physical frame = TRY(vm_.frames.allocate(Frames::Need::kScratch, rank_));
  std::memcpy(vm_.memory.host(frame), vm_.memory.host(entry.address()), kPageSize);
  child.add_page(page, {(entry.bits & ~Entry::kAddress) | frame});
  return {};
}

Result<void> VirtualMemory::copy_pages_to(VirtualMemory& child) {
  const bool copies_at_once = should_copy_at_once();
  Result<void> result;
  Revocation revocation;
  table_.edit(kGuestRange, revocation, [&](Address page, Entry entry) {
    if (result.ok()) result = child.table_.prepare(page);
    if (!result.ok()) return entry;
    if (entry.has(Entry::kFile)) {
      vm_.windows.add_users(entry.address(), 1);
    } else if (copies_at_once && entry.has(Entry::kWritable) &&
               copy_frame_to(child, page, entry).ok()) {
      return entry;
    } else {
      vm_.frames.add_user(entry.address());
      entry = entry.read_only();
    }
    child.add_page(page, entry);
    return entry;
  });
  commit(revocation);
  return result;
}

Result<std::unique_ptr<VirtualMemory>> VirtualMemory::fork() {
  std::unique_ptr<VirtualMemory> child = TRY(create(vm_, rank_));
  const std::lock_guard lock(mutex_);
  const std::lock_guard child_lock(child->mutex_);
  if (occupancy_.closed()) return Errno{ESRCH};
  child->areas_ = areas_;
  TRY(copy_pages_to(*child));
  return child;
}

shortcut::Mailbox* VirtualMemory::borrow_mailbox() {
  if (mailbox_is_lent_.exchange(true)) return nullptr;
  if (mailbox_ == nullptr && !add_mailbox().ok()) {
    return_mailbox();
    return nullptr;
  }
  return mailbox_;
}

Result<void> VirtualMemory::add_mailbox() {
  const std::lock_guard lock(mutex_);
  TRY(table_.prepare(kMailbox.start));
  const Physical frame = TRY(vm_.frames.allocate(Frames::Need::kZeros, rank_));
  mailbox_ = new (vm_.memory.host(frame)) shortcut::Mailbox{};
  add_page(kMailbox.start, Entry::page(frame, Entry::kFrame, PROT_READ | PROT_WRITE));
  return {};
}

uint64_t VirtualMemory::peak_size() {
  const std::lock_guard lock(mutex_);
  return peak_pages_ * kPageSize;
}

uint64_t VirtualMemory::private_size() {
  const std::lock_guard lock(mutex_);
  uint64_t size = 0;
  Revocation none;
  table_.edit(kGuestRange, none, [&](Address /*page*/, Entry entry) {
    if (entry.has(Entry::kFrame)) size += kPageSize / vm_.frames.count_users(entry.address());
    return entry;
  });
  commit(none);
  return size;
}

}  // namespace cordon::kvm
