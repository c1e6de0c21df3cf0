#include "sentry/mm/machine_memory.h"

#include <algorithm>
#include <set>

#include "sentry/kernel/task.h"
#include "sentry/mm/memory.h"

namespace cordon::sentry {

MachineMemory MachineMemory::measure(Task& task) {
  std::set<std::shared_ptr<Memory>> spaces;
  for (const auto& process : task.pids().processes()) {
    if (!process->is_zombie()) spaces.insert(process->tasks().front()->resources.memory);
  }
  spaces.erase(nullptr);
  uint64_t resident = 0;
  for (const auto& memory : spaces) resident += memory->resident_size(task);

  Kernel& kernel = task.kernel();
  const uint64_t total = kernel.options().memory_size;
  const uint64_t heap = std::min(kernel.heap().used(), total);
  resident = std::min(resident, total - heap);
  return {total - heap - resident, resident, heap, total};
}

}  // namespace cordon::sentry
