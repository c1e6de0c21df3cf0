// Shares out the boot heap: its lower half is for the break, and its upper half for mappings.
#include <sys/mman.h>

#include "kvm/microvm/shim/linux_calls.h"
#include "kvm/microvm/shim/mutex.h"
#include "platform/base/arithmetic.h"

namespace cordon::microvm::shim {
namespace {

constexpr uint64_t kHalfOfHeap = 512 * kGiB;
// Memory is mapped this far ahead of the break, so that most moves need no call.
constexpr uint64_t kBreakStep = 16 * kMiB;
// A mapping starts at one of these, and shares none with another.
constexpr uint64_t kSlotSize = 2 * kMiB;
constexpr size_t kSlotCount = kHalfOfHeap / kSlotSize;

struct Heap {
  Mutex mutex;
  uint64_t break_size;
  uint64_t mapped_size;
  std::array<uint32_t, kSlotCount> pages;  // Of the mapping that starts in each slot, if any.
};
constinit Heap heap{};

Address start_of_slot(size_t slot) { return shim_boot.heap.start + kHalfOfHeap + slot * kSlotSize; }
size_t slots_for(uint64_t size) { return align_up(size, kSlotSize) / kSlotSize; }

// The first of `count` free slots, or kSlotCount.
size_t find_slots(size_t count) {
  size_t first = 0;
  for (size_t next = 0; next < kSlotCount;) {
    if (heap.pages[next] != 0) {
      first = next += slots_for(heap.pages[next] * kPageSize);
    } else if (++next - first == count) {
      return first;
    }
  }
  return kSlotCount;
}

Answer change(Change::Kind kind, Address start, uint64_t size, uint32_t protection = 0) {
  if (size == 0) return 0;
  const Change request{
      .kind = kind, .range = {start, start + page_up(size)}, .protection = protection};
  return call_monitor(Call::kChange, kOwnSpace, &request, 1);
}

bool is_for_data(int protection) { return (protection & ~(PROT_READ | PROT_WRITE)) == 0; }

uint32_t encode(int protection) {
  return ((protection & PROT_READ) != 0 ? kReadable : 0) |
         ((protection & PROT_WRITE) != 0 ? kWritable : 0);
}

void move_break(uint64_t size) {
  const Address start = shim_boot.heap.start;
  if (size > heap.mapped_size) {
    const uint64_t more = align_up(size, kBreakStep) - heap.mapped_size;
    if (change(Change::Kind::kMap, start + heap.mapped_size, more, kReadable | kWritable) < 0)
      return;
    heap.mapped_size += more;
  } else if (size < heap.break_size) {
    const uint64_t kept = page_up(size);
    if (change(Change::Kind::kDiscard, start + kept, page_up(heap.break_size) - kept) < 0) return;
  }
  heap.break_size = size;
}

}  // namespace

Answer brk(uint64_t end) {
  const Mutex::Guard guard(heap.mutex);
  if (const uint64_t size = Address{end} - shim_boot.heap.start; size <= kHalfOfHeap) {
    move_break(size);
  }
  return static_cast<Answer>(shim_boot.heap.start.value + heap.break_size);
}

Answer mmap(uint64_t /*hint*/, uint64_t size, int protection, int flags) {
  if (!is_for_data(protection)) return -EPERM;
  if (size == 0 || (flags & ~MAP_STACK) != (MAP_PRIVATE | MAP_ANONYMOUS)) return -EINVAL;
  if (size > kHalfOfHeap) return -ENOMEM;

  const Mutex::Guard guard(heap.mutex);
  const size_t slot = find_slots(slots_for(size));
  if (slot == kSlotCount) return -ENOMEM;
  const Answer answer = change(Change::Kind::kMap, start_of_slot(slot), size, encode(protection));
  if (answer < 0) return answer;
  heap.pages[slot] = static_cast<uint32_t>(page_up(size) / kPageSize);
  return static_cast<Answer>(start_of_slot(slot).value);
}

// Only the whole of one mapping.
Answer munmap(uint64_t start, uint64_t size) {
  const size_t slot = (Address{start} - start_of_slot(0)) / kSlotSize;
  if (slot >= kSlotCount || start_of_slot(slot).value != start) return -EINVAL;

  const Mutex::Guard guard(heap.mutex);
  if (heap.pages[slot] == 0 || heap.pages[slot] * kPageSize != page_up(size)) return -EINVAL;
  const Answer answer = change(Change::Kind::kUnmap, {start}, size);
  if (answer == 0) heap.pages[slot] = 0;
  return answer;
}

Answer mprotect(uint64_t start, uint64_t size, int protection) {
  if (!is_for_data(protection)) return -EPERM;
  return change(Change::Kind::kProtect, {start}, size, encode(protection));
}

Answer madvise(uint64_t start, uint64_t size, int advice) {
  if (advice != MADV_DONTNEED) return -EINVAL;
  return change(Change::Kind::kDiscard, {start}, size);
}

int number_of_place(uint64_t address) {
  return static_cast<int>((Address{address} - shim_boot.heap.start) / kSlotSize) + 1;
}

}  // namespace cordon::microvm::shim
