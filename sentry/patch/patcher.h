#pragma once

#include <vector>

#include "platform/base/budget.h"
#include "sentry/kernel/wait_queue.h"
#include "sentry/patch/detour.h"

namespace cordon::sentry {

class Kernel;
class Memory;
class Task;

// Leads the busiest syscall sites of one address space to the platform's shortcut. Neither safety
// nor correctness depends on it, so whatever goes wrong only leaves a site as it was.
//
// Only a program that reads its own code can tell. Trampolines are in pages that the table of
// mappings does not have, and a thread that stops in one is shown where it would have been. The
// code is put back before anything else is done to a patched page. The trampolines stay, in case
// the program has copied a jump, until their own addresses are wanted.
class Patcher {
 public:
  Patcher(Kernel& kernel, Memory& memory);
  // For a fork.
  Result<void> inherit(const Patcher& parent);

  // Whether the task may run guest code now. If not, the kernel lock has been given up.
  bool admit(Task& task);
  // Runs its context, without the kernel lock.
  platform::Stop run(Task& task);
  // The task has come to its syscall by a trap. May take kAddressSpace.
  void note_trap(Task& task);

  // Before the change, or before a debugger looks at `range`. The caller holds kAddressSpace.
  void make_way(Task& task, const platform::Change& change);
  void make_way(Task& task, Range range);

 private:
  class Standstill;

  struct Patch {
    Address start;
    std::array<std::byte, Detour::kJumpSize> original;
    Range trampoline;
    std::vector<std::pair<Address, Address>> origins;
  };
  using Patches = std::vector<std::shared_ptr<const Patch>>;
  // A page of trampolines.
  struct Shelf {
    Range page;
    Address free;
  };
  struct Tally {
    Address site;
    uint32_t traps;
  };

  bool is_hot(Address site);
  Result<Approach> study(Task& task, Address site);
  Result<void> patch(Task& task, Address site);
  Result<Shelf*> find_shelf(Task& task, Address near);
  Result<void> change(Task& task, const platform::Change& change);
  Result<void> write_code(Task& task, Address to, Bytes code);
  void undo_all(Task& task, bool removes_shelves);
  // Whether it was at the start of a trampoline.
  static bool leave_trampoline(const Patches& patches, Registers& registers);

  Memory& memory_;
  const platform::Platform::Shortcut* shortcut_;  // Null if nothing is to be patched.
  Charge charge_;
  uint32_t threshold_;
  std::vector<Tally> tallies_;
  Patches patches_;
  // Those undone while some thread, which may have been in one, was slow to stop.
  Patches former_patches_;
  uint64_t undo_count_ = 0;
  bool is_broken_ = false;  // Its code could not be put back.
  std::vector<Shelf> shelves_;

  WaitQueue running_;  // Each task that is running guest code watches it.
  WaitQueue changed_;  // One of those has stopped, or the standstill is over.
  bool is_at_standstill_ = false;
};

}  // namespace cordon::sentry
