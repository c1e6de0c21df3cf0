// One address space: its areas, and the page tables that follow them on demand.
//
// Entries point to frames, which are private, or into windows on files. An entry allows writing
// only if its area does and the page needs no copying first.
#pragma once

#include <mutex>

#include "kvm/vm/areas.h"
#include "kvm/vm/occupancy.h"
#include "kvm/vm/page_table.h"
#include "kvm/vm/shortcut.h"
#include "kvm/vm/vm.h"
#include "platform/platform.h"

namespace cordon::kvm {

class VirtualMemory final : FileUser {
 public:
  static constexpr Range kGuestRange{{0x10000}, {SYSTEM_BASE}};
  static constexpr Range kVdsoRange{{SYSTEM_VDSO}, {SYSTEM_VDSO_END}};

  enum class Touch { kRead, kWrite, kFetch };
  // Whether to map a page's neighbours along with it, in the hope of saving their faults.
  enum class Reach { kExact, kAround };

  static Result<std::unique_ptr<VirtualMemory>> create(Vm& vm, Rank rank);
  ~VirtualMemory();

  // These are as in platform::AddressSpace.
  Result<void> apply(std::span<const platform::Change> changes);
  Result<std::unique_ptr<VirtualMemory>> fork();
  size_t read(Address from, MutableBytes into);
  size_t write(Address to, Bytes from);
  Result<bool> compare_exchange(Address word, uint32_t expected, uint32_t desired);
  Result<void> residency(Address start, MutableBytes pages);
  uint64_t peak_size();
  uint64_t private_size();

  // Makes the touch possible. ENXIO if nothing is mapped there, EACCES if the area forbids it,
  // EFAULT if its file has no such page, and ENOMEM if the VM is full.
  Result<void> handle_fault(Address address, Touch touch, Reach reach);
  // Makes every page of a file fault again. Returns whether any was mapped.
  bool forget_files();

  // Null if another thread has it, or there is no memory for one.
  shortcut::Mailbox* borrow_mailbox();
  void return_mailbox() { mailbox_is_lent_ = false; }

  [[nodiscard]] Rank rank() const { return rank_; }
  [[nodiscard]] Physical root() const { return table_.root(); }
  // How many can run here.
  std::atomic<uint32_t>& threads() { return threads_; }
  // It is closed when the address space is dead.
  Occupancy& occupancy() { return occupancy_; }

 private:
  VirtualMemory(Vm& vm, Rank rank) : vm_(vm), rank_(rank), table_(vm.memory, vm.tables, rank) {}

  void try_forget_files() override;
  Result<void> add_mailbox();

  // All of these need the lock.

  // virtual_memory.cpp
  [[nodiscard]] Entry entry_for(const Area& area, Physical page, uint64_t kind) const;
  void add_page(Address page, Entry entry);
  // Returns how many pages of these kinds there were.
  size_t drop_pages(Range range, uint64_t kinds = Entry::kFrame | Entry::kFile);
  void commit(Revocation& revocation);
  bool should_copy_at_once();
  Result<void> copy_frame_to(VirtualMemory& child, Address page, Entry entry);
  Result<void> copy_pages_to(VirtualMemory& child);

  // changes.cpp
  Result<void> change(const platform::Map& map);
  Result<void> change(const platform::Unmap& unmap);
  Result<void> change(const platform::Protect& protect);
  Result<void> change(const platform::Move& move);
  Result<void> change(const platform::Populate& populate);
  Result<void> change(const platform::Discard& discard);
  Result<void> change(const platform::Pin& pin);
  Result<void> move_pages(Range from, Address to);

  // paging.cpp
  Result<Entry> resolve(Address page, Touch touch, Reach reach);
  Result<void> populate(const Area& area, Touch touch);
  void map_ahead(const Area& area);
  Result<void> map_zeros(const Area& area, Address page, Touch touch, Reach reach);
  [[nodiscard]] uint64_t filled_before(const Area& area, Address page) const;
  Result<Physical> acquire_file_page(const Area& area, Address page);
  Result<void> map_file(const Area& area, Address page, Touch touch, Reach reach);
  Result<void> make_private(const Area& area, Address page);
  void reclaim_around(const Area& area, Address page);

  // host_access.cpp
  template <class Copy>
  size_t transfer(Address start, size_t size, Touch touch, Copy copy);
  Result<void> residency_in(const Area& area, MutableBytes pages);

  Vm& vm_;
  Rank rank_;
  std::timed_mutex mutex_;
  Areas areas_;
  PageTable table_;
  Occupancy occupancy_;
  uint64_t pages_ = 0;
  uint64_t peak_pages_ = 0;
  std::atomic<uint32_t> threads_ = 0;
  std::atomic<bool> mailbox_is_lent_ = false;
  shortcut::Mailbox* mailbox_ = nullptr;  // Only for the borrower.
};

}  // namespace cordon::kvm
