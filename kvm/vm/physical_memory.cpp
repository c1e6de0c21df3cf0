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

Result<Physical> PhysicalMemory::add_chunk(Use use) {
  const std::lock_guard lock(mutex_);
  Physical& end = use == Use::kTables ? tables_end_ : data_end_;
  const uint64_t limit = use == Use::kTables ? kTableSpan : range_.size();
  if (end == limit || slots_ == machine_.max_slots()) return Errno{ENOMEM};

  const MutableBytes chunk = range_.subspan(end, kChunkSize);
  if (use != Use::kFileWindows) {
    if (mprotect(chunk.data(), chunk.size(), PROT_READ | PROT_WRITE) != 0) return Errno{ENOMEM};
    // Pages come and go one by one. This fails only where there are no huge pages.
    madvise(chunk.data(), chunk.size(), MADV_NOHUGEPAGE);
  }
  if (!machine_.add_memory(slots_, end, chunk).ok()) return Errno{ENOMEM};
  ++slots_;
  return std::exchange(end, end + kChunkSize);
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
