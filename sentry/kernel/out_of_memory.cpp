#include "sentry/kernel/out_of_memory.h"

#include <algorithm>
#include <set>

#include "platform/base/host_io.h"
#include "sentry/control/notice.h"
#include "sentry/kernel/census.h"
#include "sentry/kernel/task.h"
#include "sentry/mm/memory.h"
#include "sentry/vfs/fd_table.h"
#include "sentry/vfs/inode.h"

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

// A tracer can hold a process, and its memory, on the way out.
bool is_leaving(const Process& process) {
  return process.is_killed_outright() ||
         (process.is_exiting() && std::ranges::none_of(process.tasks(), [](const Task* task) {
            return task->tracee != nullptr;
          }));
}

std::set<std::shared_ptr<Backing>> memory_files_of(Task& task) {
  std::set<std::shared_ptr<Backing>> files;
  const auto add = [&](const std::shared_ptr<Backing>& file) {
    if (file && file->is_in_memory) files.insert(file);
  };
  for (const auto& [start, mapping] : task.memory().mappings().entries())
    add(mapping.backing.get());
  if (!task.resources.fds) return files;
  for (const Fd fd : task.fds().open_descriptors()) {
    if (const auto file = task.fds().get(fd); file.ok()) add((*file)->inode().present_backing());
  }
  return files;
}

// Each is divided among those that map it or have it open.
void add_memory_files(Task& task, std::vector<Candidate>& candidates) {
  std::map<std::shared_ptr<Backing>, std::vector<Candidate*>> holders;
  for (Candidate& candidate : candidates) {
    for (const auto& file : memory_files_of(*candidate.process->tasks().front())) {
      holders[file].push_back(&candidate);
    }
  }
  for (const auto& [backing, sharers] : holders) {
    const SharedFd file = backing->file();
    const auto status = unlocked(task, [&] { return host::status(file->get()); });
    const auto size = static_cast<uint64_t>(status.value_or({}).st_blocks) * 512;
    for (Candidate* sharer : sharers) sharer->size += size / sharers.size();
  }
}

std::vector<Candidate> find_candidates(Kernel& kernel) {
  std::vector<Candidate> candidates;
  for (const auto& init : kernel.subsystem<Census>().inits) {
    for (const auto& process : init->pids().processes()) {
      if (process->is_zombie() || is_leaving(*process)) continue;
      if (const auto& memory = process->tasks().front()->resources.memory) {
        candidates.push_back({process, memory});
      }
    }
  }
  return candidates;
}

// How much of what was measured belongs to processes that have ended since. The small are left out,
// because stubs that hold no process are among them.
uint64_t freed_since(std::map<int32_t, uint64_t> measured,
                     const std::vector<Candidate>& candidates) {
  for (const Candidate& candidate : candidates)
    measured.erase(candidate.memory->space().host_process());
  uint64_t freed = 0;
  for (const auto& [host_process, size] : measured) freed += size >= kMiB ? size : 0;
  return freed;
}

void kill(Process& process) {
  if (process.is_zombie() || is_leaving(process)) return;
  process.kernel().notify({control::Notice::Kind::kKilledForMemory,
                           process.global_pid().outermost().value, process.leader().settings.name});
  process.begin_exit(WaitStatus::killed(SIGKILL));
}

void kill_largest(std::vector<Candidate> candidates, uint64_t excess) {
  constexpr uint64_t kFairPart = 8;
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

uint64_t trim_heap(Kernel& kernel) {
  constexpr uint64_t kWorthTrimming = 2 * kMiB;
  Budget& heap = kernel.heap();
  const uint64_t freed = heap.peak() - heap.used();
  if (freed < kWorthTrimming) return 0;
  heap.forget_peak();
  host::release_free_heap();
  return freed;
}

void kill_for_memory(Task& task, uint64_t excess,
                     const std::map<int32_t, uint64_t>& private_sizes) {
  Kernel& kernel = task.kernel();
  Killer& killer = kernel.subsystem<Killer>();
  if (killer.is_busy || kernel.monotonic() < killer.rests_until) return;
  std::vector<Candidate> candidates = find_candidates(kernel);
  excess -= std::min(excess, freed_since(private_sizes, candidates));
  if (excess == 0) return;
  killer.is_busy = true;
  add_memory_files(task, candidates);
  for (Candidate& candidate : candidates) {
    platform::AddressSpace& space = candidate.memory->space();
    const auto measured = private_sizes.find(space.host_process());
    candidate.size += measured != private_sizes.end()
                          ? measured->second
                          : unlocked(task, [&] { return space.private_size(); }).value_or(0);
  }
  kill_largest(std::move(candidates), excess);
  killer = {.rests_until = kernel.monotonic() + kTimeToFree};
}

}  // namespace cordon::sentry
