// The pages that hold page tables, and a log of the entries in them that KVM may remember wrongly.
//
// The host edits page tables from outside the VM. With nested paging, a TLB flush makes that take
// effect. Without it KVM keeps shadow copies, and notices only the writes that a vCPU makes. So
// each entry that takes something away is logged, and before any guest code runs a vCPU writes that
// entry's value back to it. KVM does not say which way it works, so this is always done.
#pragma once

#include <deque>
#include <mutex>
#include <vector>

#include "kvm/vm/layout.h"
#include "kvm/vm/physical_memory.h"
#include "kvm/vm/rank.h"

namespace cordon::kvm {

// Adjacent entries of one table.
struct EntryRun {
  Physical first;
  uint64_t count;

  [[nodiscard]] Physical end() const { return first + count * sizeof(uint64_t); }
};

class TablePool {
 public:
  // A place in the log, which counts the runs ever added.
  using Position = uint64_t;

  // What is left to rewrite, if that is little.
  struct Backlog {
    std::array<Physical, MAX_INLINE_REWRITES> entries;
    size_t count = 0;
    Position end = 0;
  };

  explicit TablePool(PhysicalMemory& memory) : memory_(memory) {}

  // A table of zeros, of which KVM remembers nothing else.
  Result<Physical> allocate(Rank rank);
  // The tables are zeros again, their old entries are in the log, and no vCPU still walks them.
  void retire(std::span<const Physical> tables);

  // Returns the new end of the log.
  Position log(std::span<const EntryRun> runs);
  Position end_of_log();
  std::optional<Backlog> short_backlog();
  // Copies the oldest runs, shortens `runs` to fit them, and returns the position after them.
  Position oldest(std::span<EntryRun>& runs);
  // Everything before `position` has been rewritten.
  void confirm(Position position);

 private:
  static constexpr size_t kMaxWarm = 64;

  struct Retired {
    Physical table;
    Position free_at;
  };

  PhysicalMemory& memory_;
  std::mutex mutex_;
  Physical fresh_ = 0;
  Physical fresh_end_ = 0;
  std::vector<Physical> warm_;
  std::vector<Physical> cold_;
  std::deque<Retired> retired_;
  std::deque<EntryRun> log_;
  Position confirmed_ = 0;
};

}  // namespace cordon::kvm
