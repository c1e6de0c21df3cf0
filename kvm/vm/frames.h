// Private memory, a page at a time. Address spaces share a frame from a fork until one writes.
#pragma once

#include <mutex>
#include <vector>

#include "kvm/vm/physical_memory.h"
#include "kvm/vm/rank.h"

namespace cordon::kvm {

class Frames {
 public:
  enum class Need {
    kPerhaps,  // Zeros, which cost the host nothing until they are touched.
    kZeros,    // Zeros, which are about to be touched.
    kScratch,  // Anything, for the caller to overwrite in full.
  };

  explicit Frames(PhysicalMemory& memory) : memory_(memory) {}

  // The frame has one user.
  Result<Physical> allocate(Need need, Rank rank);
  // Has the host supply them now, which is much cheaper than a fault from inside the VM for each.
  void prefault(std::span<const Physical> frames) const;

  void add_user(Physical frame);
  uint32_t count_users(Physical frame);
  bool is_shared(Physical frame) { return count_users(frame) > 1; }
  // Drops a user of each. No vCPU may still reach them by way of that user.
  void release(std::vector<Physical> frames);

 private:
  // So many freed frames stay in memory, for the next short-lived process.
  static constexpr size_t kMaxWarm = 256;

  struct Run {
    Physical start;
    uint64_t size;
  };

  uint32_t& users(Physical frame);
  Result<Physical> take_cold();

  PhysicalMemory& memory_;
  std::mutex mutex_;
  std::vector<std::vector<uint32_t>> users_;  // By chunk, and then by page.
  std::vector<Physical> warm_;
  std::vector<Run> cold_;
  uint64_t taken_ = 0;  // The bytes of the frames that are in neither.
};

}  // namespace cordon::kvm
