#include "tools/cordon/oci/cgroup/settings.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "platform/base/ascii.h"
#include "platform/base/kernel_text.h"
#include "platform/jail/hierarchies.h"

namespace cordon::oci {
namespace {

constexpr int64_t kNoLimit = -1;

Failure refuse(std::string_view field, std::string_view why) {
  return {fmt::format("linux.resources.{}: {}", field, why)};
}

std::string or_max(int64_t limit) { return limit == kNoLimit ? "max" : std::to_string(limit); }

class Translation {
 public:
  explicit Translation(const CgroupView& cgroup) : cgroup_(cgroup) {}

  Outcome<void> add_memory(Resources::Memory memory) {
    for (const auto& [field, value] :
         {std::pair{"memory.limit", memory.limit}, std::pair{"memory.swap", memory.swap},
          std::pair{"memory.reservation", memory.reservation}}) {
      if (value && *value < kNoLimit) return refuse(field, "it must be a number of bytes, or -1");
    }
    if (memory.limit == kNoLimit && !memory.swap) memory.swap = kNoLimit;
    if (memory.limit && memory.swap && memory.swap != kNoLimit &&
        (memory.limit == kNoLimit || *memory.swap < *memory.limit)) {
      return refuse("memory.swap", "it includes memory, so it cannot be below memory.limit");
    }
    if (!cgroup_.is_version_1("memory")) return add_memory_v2(memory);
    add_limit("memory.limit", "memory.limit_in_bytes", memory.limit);
    add_limit("memory.swap", "memory.memsw.limit_in_bytes", memory.swap);
    add_limit("memory.reservation", "memory.soft_limit_in_bytes", memory.reservation);
    add_number("memory.swappiness", "memory.swappiness", memory.swappiness);
    if (memory.disables_oom_killer) add("memory.disableOOMKiller", "memory.oom_control", "1");
    return {};
  }

  void add_cpu(Resources::Cpu cpu) {
    // An idle cgroup has no weight, and one that stops being idle gets the default.
    if (cpu.idle) add("cpu.idle", "cpu.idle", std::to_string(*cpu.idle), cpu.idle == 0);
    if (cpu.idle.value_or(0) != 0) cpu.shares.reset();
    if (cpu.quota) cpu.quota = std::max(*cpu.quota, kNoLimit);
    const bool is_version_1 = cgroup_.is_version_1("cpu");
    if (is_version_1) {
      add_number("cpu.shares", "cpu.shares", cpu.shares);
      add_number("cpu.period", "cpu.cfs_period_us", cpu.period);
      add_limit("cpu.quota", "cpu.cfs_quota_us", cpu.quota);
    } else {
      if (cpu.shares) add("cpu.shares", "cpu.weight", std::to_string(cpu_weight_of(*cpu.shares)));
      if (cpu.quota || cpu.period) add_bandwidth_v2(cpu);
    }
    if (cpu.burst) {
      add("cpu.burst", is_version_1 ? "cpu.cfs_burst_us" : "cpu.max.burst",
          std::to_string(*cpu.burst), cpu.burst == 0U);
    }
    if (!cpu.cpus.empty()) add("cpu.cpus", "cpuset.cpus", cpu.cpus);
    if (!cpu.memory_nodes.empty()) add("cpu.mems", "cpuset.mems", cpu.memory_nodes);
  }

  void add_block_io(const Resources::BlockIo& io) {
    if (io.weight) add_weight("blockIO.weight", "", *io.weight);
    for (const auto& device : io.device_weights) {
      add_weight("blockIO.weightDevice", prefix_for(device), device.value);
    }
    add_rates("blockIO.throttleReadBpsDevice", "read_bps", "rbps", io.read_bytes);
    add_rates("blockIO.throttleWriteBpsDevice", "write_bps", "wbps", io.write_bytes);
    add_rates("blockIO.throttleReadIOPSDevice", "read_iops", "riops", io.reads);
    add_rates("blockIO.throttleWriteIOPSDevice", "write_iops", "wiops", io.writes);
  }

  void add_pids(int64_t limit) {
    constexpr int64_t kMostPids = 1 << 22;  // Linux has no more, and refuses a higher limit.
    if (limit < 0 || limit > kMostPids) limit = kNoLimit;
    add("pids.limit", "pids.max", or_max(limit), limit == kNoLimit);
  }

  Outcome<void> add_unified(const std::string& file, std::string_view text) {
    const std::string field = fmt::format("unified[\"{}\"]", file);
    const size_t dot = file.find('.');
    if (dot == 0 || dot == std::string::npos || file.find('/') != std::string::npos ||
        file.find('\0') != std::string::npos) {
      return refuse(field, "that is not the name of a controller's file");
    }
    // These would take in other processes, or stop the container's own from entering or running.
    if (file.starts_with("cgroup.") &&
        jail::lists("freeze kill procs subtree_control threads type", ' ', file.substr(dot + 1))) {
      return refuse(field, "that file is not a limit");
    }
    if (cgroup_.is_version_1(file.substr(0, dot))) {
      return refuse(field, "the host has that controller in cgroup v1");
    }
    // The kernel takes one line from each write, and nothing from an empty one.
    for (const std::string_view line : split(trim(text), '\n')) {
      add(field, file, line.empty() ? "\n" : std::string(line));
    }
    return {};
  }

  std::vector<Setting> take() { return std::move(settings_); }

 private:
  static std::string prefix_for(const Resources::DeviceValue& device) {
    return fmt::format("{}:{} ", device.major, device.minor);
  }

  void add(std::string_view field, std::string_view file, std::string text, bool lifts = false) {
    settings_.push_back({std::string(field), {{std::string(file), std::move(text)}}, lifts});
  }
  void add_number(std::string_view field, std::string_view file, std::optional<uint64_t> value) {
    if (value) add(field, file, std::to_string(*value));
  }
  void add_limit(std::string_view field, std::string_view file, std::optional<int64_t> limit) {
    if (limit) add(field, file, std::to_string(*limit), limit == kNoLimit);
  }

  Outcome<void> add_memory_v2(const Resources::Memory& memory) {
    if (memory.swappiness) return refuse("memory.swappiness", "only cgroup v1 has it");
    if (memory.disables_oom_killer) {
      return refuse("memory.disableOOMKiller", "only cgroup v1 has it");
    }
    if (memory.limit) {
      add("memory.limit", "memory.max", or_max(*memory.limit), memory.limit == kNoLimit);
    }
    if (memory.reservation) {
      const int64_t bytes = std::max<int64_t>(*memory.reservation, 0);
      add("memory.reservation", "memory.low", std::to_string(bytes), bytes == 0);
    }
    if (memory.swap == kNoLimit) {
      add("memory.swap", "memory.swap.max", "max", true);
    } else if (memory.swap) {
      const int64_t limit =
          memory.limit ? *memory.limit
                       : static_cast<int64_t>(host::number_of(cgroup_.read("memory.max"), ""));
      if (limit == 0 || *memory.swap < limit) {
        return refuse("memory.swap", "it includes memory, so it needs a memory.limit no higher");
      }
      add("memory.swap", "memory.swap.max", std::to_string(*memory.swap - limit));
    }
    return {};
  }

  // The file takes a quota alone, but not a period alone.
  void add_bandwidth_v2(const Resources::Cpu& cpu) {
    std::string text = cpu.quota ? or_max(*cpu.quota) : cgroup_.read("cpu.max");
    text = text.empty() ? "max" : text.substr(0, text.find(' '));
    const bool lifts = text == "max";
    if (cpu.period) text += fmt::format(" {}", *cpu.period);
    add(cpu.quota ? "cpu.quota" : "cpu.period", "cpu.max", text, lifts);
  }

  // Which file there is depends on the host's I/O schedulers. BFQ keeps version 1's range.
  void add_weight(const char* field, const std::string& device, uint64_t weight) {
    const std::string text = device + std::to_string(weight);
    if (cgroup_.is_version_1("blkio")) {
      const std::string name = device.empty() ? "weight" : "weight_device";
      settings_.push_back({field, {{"blkio." + name, text}, {"blkio.bfq." + name, text}}});
    } else {
      const std::string scaled = device + std::to_string(io_weight_of(weight));
      settings_.push_back({field, {{"io.bfq.weight", text}, {"io.weight", scaled}}});
    }
  }

  void add_rates(const char* field, std::string_view name_v1, std::string_view name_v2,
                 const std::vector<Resources::DeviceValue>& rates) {
    for (const auto& rate : rates) {
      const bool lifts = rate.value == 0;
      const std::string value = std::to_string(rate.value);
      if (cgroup_.is_version_1("blkio")) {
        add(field, fmt::format("blkio.throttle.{}_device", name_v1), prefix_for(rate) + value,
            lifts);
      } else {
        add(field, "io.max",
            fmt::format("{}{}={}", prefix_for(rate), name_v2, lifts ? "max" : value), lifts);
      }
    }
  }

  const CgroupView& cgroup_;
  std::vector<Setting> settings_;
};

}  // namespace

Outcome<std::vector<Setting>> settings_for(const Resources& resources, const CgroupView& cgroup) {
  Translation translation(cgroup);
  TRY(translation.add_memory(resources.memory));
  translation.add_cpu(resources.cpu);
  translation.add_block_io(resources.block_io);
  if (resources.pids) translation.add_pids(*resources.pids);
  for (const auto& [file, text] : resources.unified) TRY(translation.add_unified(file, text));
  return translation.take();
}

// The parabola, between logarithms, through (2, 1), (1024, 100) and (262144, 10000). Current
// releases of runc use the same, so that their containers and Cordon's compete evenly.
uint64_t cpu_weight_of(uint64_t shares) {
  const double bits = std::log2(static_cast<double>(std::clamp<uint64_t>(shares, 2, 262'144)));
  return static_cast<uint64_t>(std::ceil(std::pow(10, (bits - 1) * (bits + 126) / 612)));
}

uint64_t io_weight_of(uint64_t block_io_weight) {
  return 1 + (std::clamp<uint64_t>(block_io_weight, 10, 1000) - 10) * 9999 / 990;
}

}  // namespace cordon::oci
