#include "tools/cordon/oci/config/allowance.h"

#include <algorithm>

#include "tools/cordon/sandbox/limits.h"

namespace cordon::oci {
namespace {

constexpr int64_t kMostTasks = 32768;
constexpr uint64_t kDefaultPeriod = 100'000;

// Docker sends 0 for what it means to leave alone.
template <class T>
std::optional<T> unless_zero(std::optional<T> number) {
  return number == T{0} ? std::nullopt : number;
}

std::optional<int64_t> read_limit(const Field& field) { return unless_zero(field.integer(-1)); }

Resources::Memory read_memory(const Field& memory) {
  // Older engines spell "unset" as -1, in 64 bits.
  const std::optional<uint64_t> swappiness = memory["swappiness"].natural();
  return {.limit = read_limit(memory["limit"]),
          .reservation = read_limit(memory["reservation"]),
          .swap = read_limit(memory["swap"]),
          .swappiness = swappiness == UINT64_MAX ? std::nullopt : swappiness,
          .disables_oom_killer = memory["disableOOMKiller"].flag()};
}

Resources::Cpu read_cpu(const Field& cpu) {
  for (const char* name : {"realtimeRuntime", "realtimePeriod"}) {
    cpu[name].forbid("nothing in a sandbox is scheduled in real time");
  }
  return {.shares = unless_zero(cpu["shares"].natural()),
          .quota = read_limit(cpu["quota"]),
          .period = unless_zero(cpu["period"].natural()),
          .burst = cpu["burst"].natural(),
          .idle = cpu["idle"].integer(0, 1),
          .cpus = cpu["cpus"].text(),
          .memory_nodes = cpu["mems"].text()};
}

std::vector<Resources::DeviceValue> read_devices(const Field& list, const char* key) {
  std::vector<Resources::DeviceValue> values;
  for (const Field& item : list.items()) {
    item["leafWeight"].forbid("Linux has had no such weight since 5.0");
    values.push_back({item["major"].id(), item["minor"].id(), item[key].natural().value_or(0)});
  }
  return values;
}

Resources::BlockIo read_block_io(const Field& io) {
  io["leafWeight"].forbid("Linux has had no such weight since 5.0");
  return {.weight = unless_zero(io["weight"].natural(UINT16_MAX)),
          .device_weights = read_devices(io["weightDevice"], "weight"),
          .read_bytes = read_devices(io["throttleReadBpsDevice"], "rate"),
          .write_bytes = read_devices(io["throttleWriteBpsDevice"], "rate"),
          .reads = read_devices(io["throttleReadIOPSDevice"], "rate"),
          .writes = read_devices(io["throttleWriteIOPSDevice"], "rate")};
}

}  // namespace

Resources read_resources(const Field& resources) {
  resources["network"].forbid("the host cannot tell whose a sandbox's packets are");
  Resources result{.memory = read_memory(resources["memory"]),
                   .cpu = read_cpu(resources["cpu"]),
                   .block_io = read_block_io(resources["blockIO"]),
                   .pids = read_limit(resources["pids"]["limit"])};
  for (const auto& [name, value] : resources["unified"].members()) {
    if (name.find('/') != std::string::npos || name.starts_with('.') ||
        name.find('.') == std::string::npos) {
      value.refuse("that is not the name of a cgroup's file");
    }
    result.unified.emplace_back(name, value.text());
  }
  return result;
}

Resources for_host(Resources resources) {
  if (resources.pids > 0) {
    const auto tasks = static_cast<uint32_t>(std::min(*resources.pids, kMostTasks));
    resources.pids = static_cast<int64_t>(sandbox::host_tasks_for(tasks));
  }
  return resources;
}

Allowance Allowance::of(const Resources& resources) {
  return {resources.memory.limit, resources.cpu.quota, resources.cpu.period, resources.pids};
}

void Allowance::change(const Allowance& changes) {
  if (changes.memory) memory = changes.memory;
  if (changes.quota) quota = changes.quota;
  if (changes.period) period = changes.period;
  if (changes.tasks) tasks = changes.tasks;
}

control::Configuration Allowance::configuration() const {
  // The engine answers for the root's disk, and each tmpfs has a size.
  sandbox::Limits limits{.tasks = tasks > 0 ? std::min(*tasks, kMostTasks) : kMostTasks,
                         .disk = kGiB << 20};
  if (memory > 0) limits.memory = *memory;
  control::Configuration configuration = sandbox::configuration_for(limits, "");
  // The guest keeps all its processors, since the quota may yet be raised.
  if (quota > 0) {
    const uint64_t share = std::min<uint64_t>(static_cast<uint64_t>(*quota), UINT32_MAX) * 1000 /
                           period.value_or(kDefaultPeriod);
    configuration.millicpus =
        std::clamp<uint64_t>(share, 1, uint64_t{configuration.cpu_count} * 1000);
  }
  return configuration;
}

}  // namespace cordon::oci
