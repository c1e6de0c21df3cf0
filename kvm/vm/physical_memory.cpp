#include "kvm/vm/physical_memory.h"

#include <sys/mman.h>

namespace cordon::kvm {

Result<void> PhysicalMemory::reserve() {
  // Under a limit on address space, take what there is.
  for (uint64_t size = std::min(machine_.physical_size(), 1024 * kGiB); size > kDataStart;
       size /= 2) {
    void* start =
        mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) continue;
    range_ = {static_cast<std::byte*>(start), size};
    return {};
  }
  return Errno{ENOMEM};
}

PhysicalMemory::~PhysicalMemory() { munmap(range_.data(), range_.size()); }

uint64_t PhysicalMemory::span_for(Use use) const {
  if (use == Use::kTables) return kTableSpan;
  const uint64_t data =
      std::min(range_.size() - kDataStart, machine_.max_slots() * kChunkSize - kTableSpan);
  const uint64_t windows = std::min(kMaxWindowSpan, align_down(data / 4, kChunkSize));
  return use == Use::kFileWindows ? windows : data - windows;
}

Result<Physical> PhysicalMemory::add_chunk(Use use) {
  const std::lock_guard lock(mutex_);
  uint64_t& taken = taken_[static_cast<size_t>(use)];
  if (taken == span_for(use)) return Errno{ENOMEM};

  const Physical start = use == Use::kTables ? taken : data_end_;
  const MutableBytes chunk = range_.subspan(start, kChunkSize);
  if (use != Use::kFileWindows) {
    if (mprotect(chunk.data(), chunk.size(), PROT_READ | PROT_WRITE) != 0) return Errno{ENOMEM};
    // Pages come and go one by one. This fails only where there are no huge pages.
    madvise(chunk.data(), chunk.size(), MADV_NOHUGEPAGE);
  }
  if (!machine_.add_memory(slots_, start, chunk).ok()) return Errno{ENOMEM};
  ++slots_;
  taken += kChunkSize;
  if (use != Use::kTables) data_end_ += kChunkSize;
  return start;
}

void PhysicalMemory::discard(Physical start, uint64_t size) const {
  CHECK(madvise(host(start), size, MADV_DONTNEED) == 0);
}

Result<void> PhysicalMemory::residency(Physical start, MutableBytes pages) const {
  auto* answers = reinterpret_cast<unsigned char*>(pages.data());
  if (mincore(host(start), pages.size() * kPageSize, answers) != 0) return Errno::last();
  for (std::byte& page : pages) page &= std::byte{1};
  return {};
}

}  // namespace cordon::kvm
