#include "platform/seccomp/slots.h"

#include <sys/mman.h>

#include "platform/base/arithmetic.h"
#include "platform/base/host_io.h"

namespace cordon::platform::seccomp {
namespace {

// The file is sparse, so slots cost nothing until they are used.
constexpr uint64_t kPoolSize = 65536 * Slot::kSize;
// Past this many, free slots give their memory back to the host.
constexpr size_t kWarmSlots = 64;

}  // namespace

Result<std::unique_ptr<SlotPool>> SlotPool::create() {
  UniqueFd file = TRY(host::create_memory_file(kPoolSize));
  void* mapping = mmap(nullptr, kPoolSize, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (mapping == MAP_FAILED) return Errno::last();
  return std::make_unique<SlotPool>(std::move(file), mapping);
}

SlotPool::SlotPool(UniqueFd file, void* mapping)
    : file_(std::move(file)), mapping_(static_cast<std::byte*>(mapping)) {
  // Start where a slot is as aligned here as it is in the stubs.
  ever_used_ = -reinterpret_cast<uint64_t>(mapping) % Slot::kSize;
}

SlotPool::~SlotPool() { munmap(mapping_, kPoolSize); }

Result<Slot> SlotPool::take() {
  const std::lock_guard lock(mutex_);
  if (free_.empty()) {
    if (kPoolSize - ever_used_ < Slot::kSize) return Errno{EAGAIN};
    const uint64_t offset = std::exchange(ever_used_, ever_used_ + Slot::kSize);
    return Slot{offset, mapping_ + offset};
  }
  const Slot slot = free_.back();
  free_.pop_back();
  return slot;
}

void SlotPool::give_back(Slot slot) {
  const std::lock_guard lock(mutex_);
  if (free_.size() < kWarmSlots || madvise(slot.bytes, Slot::kSize, MADV_REMOVE) != 0) {
    std::memset(slot.bytes, 0, Slot::kSize);
  }
  free_.push_back(slot);
}

SlotLease::~SlotLease() {
  for (const Slot slot : slots_) pool_.give_back(slot);
}

Result<Slot> SlotLease::add() { return slots_.emplace_back(TRY(pool_.take())); }

}  // namespace cordon::platform::seccomp
