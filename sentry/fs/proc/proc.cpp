// The top of /proc: the files about the whole sandbox.
#include "sentry/fs/proc/proc.h"

#include <linux/magic.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "sentry/fs/proc/files.h"
#include "sentry/fs/types.h"
#include "sentry/kernel/cpu_usage.h"
#include "sentry/mm/machine_memory.h"
#include "sentry/vfs/mount.h"

namespace cordon::sentry::proc {
namespace {

using namespace synthetic;

// Processors.

// The CPU time that the sandbox has used. It never goes back, although a child that nobody waits
// for takes its share with it. The load follows from it: how many CPUs were busy since the last
// look.
platform::CpuTime sample_cpu_time(const Query& query) {
  System& system = query.about<System>();
  platform::CpuTime total = cpu_time_of(system.processes());
  total = {std::max(total.user, system.cpu_time.user),
           std::max(total.system, system.cpu_time.system)};

  const auto seconds = [](Duration time) {
    return static_cast<double>(time.in_nanoseconds()) / 1e9;
  };
  const Duration now = query.task.kernel().monotonic();
  const double elapsed = seconds(now - system.sampled_at);
  if (elapsed <= 0) return system.cpu_time;
  const double busy = seconds(total.total() - system.cpu_time.total()) / elapsed;
  constexpr std::array<double, 3> kPeriods{60, 5 * 60, 15 * 60};
  for (size_t i = 0; i < kPeriods.size(); ++i) {
    double& average = system.load_averages[i];
    average = busy + (average - busy) * std::exp(-elapsed / kPeriods[i]);
  }
  system.sampled_at = now;
  return system.cpu_time = total;
}

Duration idle_time(const Kernel& kernel, const platform::CpuTime& busy) {
  return std::max(kernel.uptime() * kernel.options().cpu_count - busy.total(), Duration());
}

size_t running_tasks(const Query& query) {
  size_t count = 0;
  for (const auto& process : query.about<System>().processes()) {
    for (const Task* task : process->tasks()) count += state_letter(*task) == 'R' ? 1 : 0;
  }
  return count;
}

std::string with_two_decimals(int64_t hundredths) {
  return fmt::format("{}.{:02}", hundredths / 100, hundredths % 100);
}

// Tasks are not tied to CPUs, so each CPU gets an equal share.
Result<void> show_system_stat(const Query& query, Text& out) {
  Kernel& kernel = query.task.kernel();
  const platform::CpuTime busy = sample_cpu_time(query);
  const Duration idle = idle_time(kernel, busy);
  const auto line = [&](std::string_view name, Duration unit) {
    out.print("cpu{} {} 0 {} {} 0 0 0 0 0 0\n", name, busy.user / unit, busy.system / unit,
              idle / unit);
  };
  const uint32_t count = kernel.options().cpu_count;
  line(" ", kClockTick);
  for (uint32_t cpu = 0; cpu < count; ++cpu) line(std::to_string(cpu), kClockTick * count);
  out.print("intr 0\nctxt {}\nbtime {}\nprocesses {}\nprocs_running {}\nprocs_blocked 0\n",
            kernel.statistics().waits, (kernel.realtime() - kernel.uptime()).in_seconds(),
            kernel.statistics().tasks_created, running_tasks(query));
  return {};
}

Result<void> show_uptime(const Query& query, Text& out) {
  const Kernel& kernel = query.task.kernel();
  const Duration idle = idle_time(kernel, sample_cpu_time(query));
  out.print("{} {}\n", with_two_decimals(kernel.uptime() / kClockTick),
            with_two_decimals(idle / kClockTick));
  return {};
}

Result<void> show_loadavg(const Query& query, Text& out) {
  sample_cpu_time(query);
  for (const double average : query.about<System>().load_averages) {
    out.print("{} ", with_two_decimals(std::lround(average * 100)));
  }
  const PidNamespace& pids = query.task.pids();
  out.print("{}/{} {}\n", running_tasks(query), pids.task_count(), pids.last_pid.value);
  return {};
}

// The host's description of a processor, but for its place in the host. /sys has the same topology.
Result<void> show_cpuinfo(const Query& query, Text& out) {
  constexpr std::array<std::string_view, 7> kTopology{
      "processor", "physical id", "siblings", "core id", "cpu cores", "apicid", "initial apicid"};
  const Kernel::Options& options = query.task.kernel().options();
  std::string model;
  for (std::string_view rest = options.cpu_description; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    const auto names_line = [&](std::string_view key) { return line.starts_with(key); };
    if (line.empty() || std::any_of(kTopology.begin(), kTopology.end(), names_line)) continue;
    model.append(line).push_back('\n');
  }
  for (uint32_t cpu = 0; cpu < options.cpu_count; ++cpu) {
    out.print(
        "processor\t: {0}\n{1}physical id\t: 0\nsiblings\t: {2}\ncore id\t\t: {0}\n"
        "cpu cores\t: {2}\napicid\t\t: {0}\ninitial apicid\t: {0}\n\n",
        cpu, model, options.cpu_count);
  }
  return {};
}

// Memory.

Result<void> show_meminfo(const Query& query, Text& out) {
  const auto [free, resident, heap, total] = MachineMemory::measure(query.task);
  const auto line = [&](std::string_view label, uint64_t bytes) {
    out.print("{:<15} {:8} kB\n", label, bytes / kKiB);
  };
  line("MemTotal:", total);
  line("MemFree:", free);
  line("MemAvailable:", free);
  line("Buffers:", 0);
  line("Cached:", 0);
  line("SwapCached:", 0);
  line("Active:", resident);
  line("Inactive:", 0);
  line("SwapTotal:", 0);
  line("SwapFree:", 0);
  line("Dirty:", 0);
  line("AnonPages:", resident);
  line("Shmem:", 0);
  line("Slab:", heap);
  line("SReclaimable:", 0);
  line("SUnreclaim:", heap);
  line("CommitLimit:", total);
  line("Committed_AS:", resident);
  return {};
}

Result<void> show_vmstat(const Query& query, Text& out) {
  const MachineMemory memory = MachineMemory::measure(query.task);
  out.print("nr_free_pages {}\nnr_anon_pages {}\nnr_slab_unreclaimable {}\npswpin 0\npswpout 0\n",
            memory.free / kPageSize, memory.resident / kPageSize, memory.heap / kPageSize);
  return {};
}

Result<void> show_swaps(const Query& /*query*/, Text& out) {
  out.append("Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority\n");
  return {};
}

// The kernel.

Result<void> show_version(const Query& /*query*/, Text& out) {
  out.print("Linux version {} (cordon) {}\n", Kernel::kRelease, Kernel::kVersion);
  return {};
}

Result<void> show_boot_options(const Query& /*query*/, Text& out) {
  out.append("\n");
  return {};
}

// None needs a block device.
Result<void> show_filesystems(const Query& /*query*/, Text& out) {
  for (const std::string_view type : kFileSystemTypes) out.print("nodev\t{}\n", type);
  return {};
}

// Processes.

Result<void> require_member(const Query& query) {
  const auto pids = query.about<System>().pids.lock();
  if (pids == nullptr || !pids->encloses(query.task.pids())) return Errno{ENOENT};
  return {};
}

// For a query that has passed that, or that has found the pid in this namespace.
int32_t number_of(const Query& query, const GlobalPid& pid) {
  return pid.in(*query.about<System>().pids.lock()).value;
}

Result<void> link_to_self(const Query& query, Text& out) {
  out.print("{}", number_of(query, query.task.process().global_pid()));
  return {};
}

Result<void> link_to_thread(const Query& query, Text& out) {
  out.print("{}/task/{}", number_of(query, query.task.process().global_pid()),
            number_of(query, query.task.global_tid()));
  return {};
}

Result<void> link_to_mounts(const Query& /*query*/, Text& out) {
  out.append("self/mounts");
  return {};
}

Result<void> link_to_net(const Query& /*query*/, Text& out) {
  out.append("self/net");
  return {};
}

std::vector<int32_t> process_numbers(const Query& query) {
  std::vector<int32_t> numbers;
  for (const auto& process : query.about<System>().processes()) {
    numbers.push_back(number_of(query, process->global_pid()));
  }
  return numbers;
}

// Any thread can be found by its tid, though only leaders are listed.
SubjectRef find_process(const Query& query, int32_t number) {
  const auto pids = query.about<System>().pids.lock();
  const auto task = pids != nullptr ? pids->find_task(Pid{number}) : nullptr;
  return task != nullptr ? std::make_shared<Thread>(pids, *task, Thread::Scope::kProcess) : nullptr;
}

constexpr std::array kEntries{
    file("cmdline", show_boot_options),
    directory("cordon", kCordonDirectory),
    file("cpuinfo", show_cpuinfo),
    file("filesystems", show_filesystems),
    file("loadavg", show_loadavg),
    file("meminfo", show_meminfo),
    symbolic_link("mounts", link_to_mounts),
    symbolic_link("net", link_to_net),
    symbolic_link("self", link_to_self).guarded_by(require_member),
    file("stat", show_system_stat),
    file("swaps", show_swaps),
    directory("sys", kSysctlDirectory),
    directory("sysvipc", kIpcDirectory),
    symbolic_link("thread-self", link_to_thread).guarded_by(require_member),
    file("uptime", show_uptime),
    file("version", show_version),
    file("vmstat", show_vmstat),
};
constexpr Series kEachProcess{directory("", kProcessDirectory), process_numbers, find_process};
constexpr Directory kContents{kEntries, &kEachProcess};
constexpr Entry kRoot = directory("", kContents);

}  // namespace
}  // namespace cordon::sentry::proc

namespace cordon::sentry {

InodeRef create_proc(Kernel& kernel, const std::shared_ptr<PidNamespace>& pids) {
  auto system = std::make_shared<proc::System>();
  system->pids = pids;
  system->sampled_at = kernel.monotonic();
  return synthetic::create_tree(std::make_shared<FileSystem>(kernel, "proc", PROC_SUPER_MAGIC),
                                proc::kRoot, std::move(system));
}

Result<std::shared_ptr<Process>> process_of_directory(const Inode& inode) {
  const auto thread = std::dynamic_pointer_cast<proc::Thread>(synthetic::subject_of(inode));
  if (!thread || thread->scope() != proc::Thread::Scope::kProcess ||
      inode.type() != FileType::kDirectory)
    return Errno{EBADF};
  const auto task = thread->task();
  if (!task) return Errno{ESRCH};
  return task->process().shared_from_this();
}

}  // namespace cordon::sentry
