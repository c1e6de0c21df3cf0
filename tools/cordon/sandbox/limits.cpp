#include "tools/cordon/sandbox/limits.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/sysinfo.h>

#include <algorithm>

#include "platform/base/host_io.h"
#include "platform/jail/role.h"

namespace cordon::sandbox {
namespace {

// The lines of /proc/cpuinfo for the first processor, or none.
std::string describe_processor() {
  const UniqueFd file(open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<std::byte, kKiB> chunk{};
  while (const size_t size = host::read(file.get(), chunk).value_or(0)) {
    text += as_text(Bytes(chunk).first(size));
    if (const size_t end = text.find("\n\n"); end != std::string::npos) {
      return text.substr(0, end + 1);
    }
  }
  return text;
}

control::Configuration configuration_for_this_host() {
  control::Configuration configuration{.cpu_description = describe_processor()};
  cpu_set_t cpus;
  configuration.cpu_count = static_cast<uint32_t>(
      sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : get_nprocs());
  if (struct sysinfo machine{}; sysinfo(&machine) == 0) {
    configuration.memory_size = uint64_t{machine.totalram} * machine.mem_unit;
  }
  // A role starts with its soft limit raised to the hard one.
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    configuration.descriptor_limit = std::min(limit.rlim_max, jail::kMaxDescriptors);
  }
  return configuration;
}

}  // namespace

uint64_t memory_ceiling(uint64_t limit) { return limit + limit / 8 + 64 * kMiB; }

uint64_t host_tasks_for(uint32_t tasks) {
  // A task takes a thread of the sentry's and up to two stubs. Those of an exec overlap the old,
  // and so do the spare ones of threads that have just ended.
  constexpr uint64_t kPerTask = 5;
  constexpr uint64_t kSpare = 512;
  constexpr uint64_t kMostPids = 4 << 20;
  return std::min(tasks * kPerTask + kSpare, kMostPids);
}

jail::Cgroup::Ceilings ceilings_for(const Limits& limits,
                                    const control::Configuration& configuration) {
  return {.memory = limits.memory ? memory_ceiling(*limits.memory) : 0,
          .millicpus = configuration.millicpus,
          .host_tasks = host_tasks_for(configuration.task_limit)};
}

control::Configuration configuration_for(const Limits& limits,
                                         const std::string& scratch_directory) {
  control::Configuration configuration = configuration_for_this_host();
  const uint64_t host_memory = configuration.memory_size;
  configuration.heap_limit = std::min(configuration.heap_limit, host_memory / 4);
  if (limits.memory) {
    configuration.is_memory_limited = true;
    configuration.memory_size = std::min(*limits.memory, host_memory);
    configuration.heap_limit = std::min(configuration.heap_limit, *limits.memory / 2);
  }
  if (limits.millicpus) {
    configuration.millicpus = std::min(*limits.millicpus, uint64_t{configuration.cpu_count} * 1000);
    configuration.cpu_count = static_cast<uint32_t>((configuration.millicpus + 999) / 1000);
  }
  configuration.task_limit = limits.tasks.value_or(configuration.task_limit);

  // With no disk, large files stay in memory.
  uint64_t room = host_memory;
  if (struct statvfs usage{}; statvfs(scratch_directory.c_str(), &usage) == 0) {
    room = usage.f_bavail * usage.f_frsize;
  }
  // Even on a full disk, there must be room for the small files that are kept in memory.
  constexpr uint64_t kLeastDisk = 64 * kMiB;
  configuration.disk_limit =
      limits.disk.value_or(std::clamp(page_down(room / 2), kLeastDisk, configuration.disk_limit));
  return configuration;
}

}  // namespace cordon::sandbox
