// /sys/fs/cgroup, where runtimes look for their allowance. It is one cgroup of version 2, which
// holds every process and cannot be changed.
#include <linux/magic.h>

#include "sentry/fs/sys/files.h"
#include "sentry/fs/sys/sys.h"
#include "sentry/kernel/cpu_usage.h"
#include "sentry/kernel/task.h"
#include "sentry/mm/machine_memory.h"

namespace cordon::sentry {
namespace {

using namespace synthetic;

const Kernel::Options& options(const Query& query) { return query.task.kernel().options(); }

Result<void> show_controllers(const Query& /*query*/, Text& out) {
  out.append("cpuset cpu memory pids\n");
  return {};
}

Result<void> show_nothing(const Query& /*query*/, Text& /*out*/) { return {}; }

Result<void> show_no_limit(const Query& /*query*/, Text& out) {
  out.append("max\n");
  return {};
}

Result<void> show_processes(const Query& query, Text& out) {
  for (const auto& process : query.task.pids().processes()) {
    if (!process->is_zombie()) out.print("{}\n", process->global_pid().in(query.task.pids()).value);
  }
  return {};
}

Result<void> show_cpu_limit(const Query& query, Text& out) {
  constexpr uint64_t kPeriod = 100'000;
  const uint64_t share = options(query).millicpus;
  out.print("{} {}\n", share == 0 ? "max" : std::to_string(share * kPeriod / 1000), kPeriod);
  return {};
}

Result<void> show_cpu_time(const Query& query, Text& out) {
  constexpr Duration kUnit = Duration::microseconds(1);
  const platform::CpuTime time = cpu_time_of(query.task.pids().processes());
  out.print("usage_usec {}\nuser_usec {}\nsystem_usec {}\n", time.total() / kUnit,
            time.user / kUnit, time.system / kUnit);
  return {};
}

Result<void> show_cpus(const Query& query, Text& out) {
  out.print("{}\n", cpu_list(std::vector<bool>(options(query).cpu_count, true)));
  return {};
}

Result<void> show_memory_limit(const Query& query, Text& out) {
  if (!options(query).is_memory_limited) return show_no_limit(query, out);
  out.print("{}\n", options(query).memory_size);
  return {};
}

Result<void> show_memory_use(const Query& query, Text& out) {
  const MachineMemory memory = MachineMemory::measure(query.task);
  out.print("{}\n", memory.total - memory.free);
  return {};
}

Result<void> show_memory_kinds(const Query& query, Text& out) {
  const MachineMemory memory = MachineMemory::measure(query.task);
  out.print("anon {}\nfile 0\nkernel {}\ninactive_file 0\nactive_file 0\n", memory.resident,
            memory.heap);
  return {};
}

Result<void> show_task_limit(const Query& query, Text& out) {
  out.print("{}\n", options(query).task_limit);
  return {};
}

Result<void> show_task_count(const Query& query, Text& out) {
  out.print("{}\n", query.task.kernel().task_slots().used());
  return {};
}

constexpr std::array kEntries{
    file("cgroup.controllers", show_controllers),
    file("cgroup.procs", show_processes),
    file("cgroup.subtree_control", show_nothing),
    file("cpu.max", show_cpu_limit),
    file("cpu.stat", show_cpu_time),
    constant<100>("cpu.weight"),
    file("cpuset.cpus.effective", show_cpus),
    constant<0>("cpuset.mems.effective"),
    file("memory.current", show_memory_use),
    file("memory.high", show_no_limit),
    constant<0>("memory.low"),
    file("memory.max", show_memory_limit),
    file("memory.stat", show_memory_kinds),
    constant<0>("memory.swap.current"),
    constant<0>("memory.swap.max"),
    file("pids.current", show_task_count),
    file("pids.max", show_task_limit),
};
constexpr Directory kContents{kEntries};
constexpr Entry kRoot = directory("", kContents);

}  // namespace

InodeRef create_cgroup(Kernel& kernel) {
  return create_tree(std::make_shared<FileSystem>(kernel, "cgroup2", CGROUP2_SUPER_MAGIC), kRoot,
                     std::make_shared<Subject>());
}

}  // namespace cordon::sentry
