// The VM's physical address space: one range of the host's, which holds nothing else.
//
// KVM keeps records for all the memory that a VM has, used or not, so it is given a chunk at a
// time.
#pragma once

#include <array>
#include <mutex>

#include "kvm/vm/machine.h"
#include "platform/base/arithmetic.h"

namespace cordon::kvm {

class PhysicalMemory {
 public:
  static constexpr uint64_t kChunkSize = 32 * kMiB;
  // Page tables lie together from address 0, so that one window shows them all.
  static constexpr uint64_t kTableSpan = kGiB;
  // Each window is a host mapping, of which a process may have 65,530.
  static constexpr uint64_t kMaxWindowSpan = 32 * kGiB;

  enum class Use { kTables, kFrames, kFileWindows };

  explicit PhysicalMemory(const Machine& machine) : machine_(machine) {}
  ~PhysicalMemory();

  // Sets the host's range aside. This comes first.
  Result<void> reserve();

  // A chunk for file windows starts with no access, and any other as zeros.
  Result<Physical> add_chunk(Use use);

  // The most that there can be for this use, whatever the others take.
  [[nodiscard]] uint64_t span_for(Use use) const;

  // Addresses come from page tables, which ring 0 could forge.
  [[nodiscard]] std::byte* host(Physical address) const {
    CHECK(address < range_.size());
    return &range_[address];
  }
  template <class T>
  [[nodiscard]] T& as(Physical address) const {
    return *reinterpret_cast<T*>(host(address));
  }

  // Gives tables or frames back to the host. They then read as zeros.
  void discard(Physical start, uint64_t size) const;
  // Sets each byte of `pages` to whether the host has that page in memory.
  Result<void> residency(Physical start, MutableBytes pages) const;

 private:
  // Below 4 GiB, KVM takes some addresses for devices.
  static constexpr Physical kDataStart = 4 * kGiB;

  const Machine& machine_;
  MutableBytes range_;
  std::mutex mutex_;
  uint32_t slots_ = 0;
  std::array<uint64_t, 3> taken_{};  // By use.
  Physical data_end_ = kDataStart;
};

// Calls `visit` with the start and the size of each run of adjacent pages.
template <class Visit>
void for_each_run(std::span<const Physical> pages, Visit visit) {
  while (!pages.empty()) {
    size_t count = 1;
    while (count < pages.size() && pages[count] == pages[0] + count * kPageSize) ++count;
    visit(pages[0], count * kPageSize);
    pages = pages.subspan(count);
  }
}

}  // namespace cordon::kvm
