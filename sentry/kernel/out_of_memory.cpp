#include "sentry/kernel/out_of_memory.h"

#include <algorithm>

#include "sentry/control/notice.h"
#include "sentry/kernel/census.h"
#include "sentry/kernel/task.h"
#include "sentry/mm/memory.h"

namespace cordon::sentry {
namespace {

// A request that was made before the last victims' pages were back must not cost another's life.
constexpr Duration kTimeToFree = Duration::milliseconds(100);

struct Killer {
  bool is_busy = false;
  Duration rests_until;
};

struct Candidate {
  std::shared_ptr<Process> process;
  std::shared_ptr<Memory> memory;
  uint64_t size = 0;
};

std::vector<Candidate> find_candidates(Kernel& kernel) {
  std::vector<Candidate> candidates;
  for (const auto& init : kernel.subsystem<Census>().inits) {
    for (const auto& process : init->pids().processes()) {
      if (process->is_zombie() || process->is_exiting()) continue;
      if (const auto& memory = process->tasks().front()->resources.memory) {
        candidates.push_back({process, memory});
      }
    }
  }
  return candidates;
}

void kill(Process& process) {
  if (process.is_zombie() || process.is_exiting()) return;
  process.kernel().notify({control::Notice::Kind::kKilledForMemory, process.pid().value,
                           process.leader().settings.name});
  process.begin_exit(WaitStatus::killed(SIGKILL));
}

void kill_largest(Task& task, std::vector<Candidate> candidates, uint64_t excess) {
  constexpr uint64_t kFairPart = 8;
  for (Candidate& candidate : candidates) {
    platform::AddressSpace& space = candidate.memory->space();
    candidate.size = unlocked(task, [&] { return space.resident_size(); }).value_or(0);
  }
  std::stable_sort(candidates.begin(), candidates.end(),
                   [](const Candidate& a, const Candidate& b) { return a.size > b.size; });
  for (const Candidate& candidate : candidates) {
    const bool is_first = &candidate == candidates.data();
    if (!is_first && (excess == 0 || candidate.size < excess / kFairPart)) break;
    kill(*candidate.process);
    excess -= std::min(excess, candidate.size);
  }
}

}  // namespace

void kill_for_memory(Task& task, std::span<const int32_t> host_processes, uint64_t excess) {
  Kernel& kernel = task.kernel();
  if (!host_processes.empty()) {
    for (const Candidate& candidate : find_candidates(kernel)) {
      const int32_t holder = candidate.memory->space().host_process();
      if (std::ranges::count(host_processes, holder) != 0) kill(*candidate.process);
    }
    return;
  }
  Killer& killer = kernel.subsystem<Killer>();
  if (killer.is_busy || kernel.monotonic() < killer.rests_until) return;
  killer.is_busy = true;
  kill_largest(task, find_candidates(kernel), excess);
  killer = {.rests_until = kernel.monotonic() + kTimeToFree};
}

}  // namespace cordon::sentry
