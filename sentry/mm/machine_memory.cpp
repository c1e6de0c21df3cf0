#include "sentry/mm/machine_memory.h"

#include <algorithm>
#include <set>

#include "sentry/kernel/task.h"
#include "sentry/mm/memory.h"

namespace cordon::sentry {
namespace {

struct MeasuredUse {
  uint64_t size = 0;
};

uint64_t estimate_resident_size(Task& task) {
  // Not in the order of their addresses, or a fuzzer's run could not be repeated.
  std::vector<std::shared_ptr<Memory>> spaces;
  std::set<const Memory*> seen{nullptr};
  for (const auto& process : task.pids().outermost().processes()) {
    if (process->is_zombie()) continue;
    const auto& memory = process->tasks().front()->resources.memory;
    if (seen.insert(memory.get()).second) spaces.push_back(memory);
  }
  uint64_t resident = 0;
  for (const auto& memory : spaces) resident += memory->resident_size(task);
  return resident;
}

}  // namespace

MachineMemory MachineMemory::measure(Task& task) {
  Kernel& kernel = task.kernel();
  const uint64_t total = kernel.options().memory_size;
  const uint64_t heap = std::min(kernel.heap().used(), total);
  const uint64_t measured = kernel.subsystem<MeasuredUse>().size;
  const uint64_t resident =
      std::min(measured != 0 ? measured - std::min(measured, heap) : estimate_resident_size(task),
               total - heap);
  return {total - heap - resident, resident, heap, total};
}

void MachineMemory::note_use(Kernel& kernel, uint64_t size) {
  kernel.subsystem<MeasuredUse>().size = size;
}

}  // namespace cordon::sentry
