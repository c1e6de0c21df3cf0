// A cgroup's figures, under the names and in the units of `runc events`.
#include <unistd.h>

#include <limits>

#include "platform/base/ascii.h"
#include "platform/base/kernel_text.h"
#include "platform/jail/hierarchies.h"
#include "tools/cordon/oci/cgroup/cgroup.h"
#include "tools/cordon/oci/cgroup/tree.h"

namespace cordon::oci {
namespace {

constexpr uint64_t kNoLimit = std::numeric_limits<uint64_t>::max();

// One controller's files. Each figure is missing if its file or its line is.
class Files {
 public:
  Files(const Cgroup& cgroup, std::string_view controller)
      : directory_(jail::place_of(cgroup.directories, controller)) {}

  [[nodiscard]] bool is_version_1() const {
    return directory_ != nullptr && !directory_->controllers.empty();
  }
  [[nodiscard]] std::string text(std::string_view file) const {
    return directory_ == nullptr ? "" : read_cgroup_file(directory_->path, file);
  }
  [[nodiscard]] std::optional<uint64_t> number(std::string_view file) const {
    const std::string found = text(file);
    if (found.empty()) return std::nullopt;
    return found == "max" ? kNoLimit : host::number_of(found, "");
  }

 private:
  const Cgroup::Directory* directory_;
};

std::optional<uint64_t> line(std::string_view text, const std::string& key, uint64_t scale = 1) {
  if (!host::field_of(text, key + " ")) return std::nullopt;
  return host::number_of(text, key + " ") * scale;
}

class Report {
 public:
  explicit Report(const Cgroup& cgroup) : cgroup_(cgroup) {}

  void add_cpu() {
    constexpr uint64_t kMicrosecond = 1000;
    const Files usage(cgroup_, "cpuacct");
    if (usage.is_version_1()) {
      const uint64_t tick = 1'000'000'000 / static_cast<uint64_t>(sysconf(_SC_CLK_TCK));
      const std::string times = usage.text("cpuacct.stat");
      add({"cpu", "usage", "total"}, usage.number("cpuacct.usage"));
      add({"cpu", "usage", "kernel"}, line(times, "system", tick));
      add({"cpu", "usage", "user"}, line(times, "user", tick));
    } else {
      const std::string times = usage.text("cpu.stat");
      add({"cpu", "usage", "total"}, line(times, "usage_usec", kMicrosecond));
      add({"cpu", "usage", "kernel"}, line(times, "system_usec", kMicrosecond));
      add({"cpu", "usage", "user"}, line(times, "user_usec", kMicrosecond));
    }
    const Files cpu(cgroup_, "cpu");
    const std::string counts = cpu.text("cpu.stat");
    add({"cpu", "throttling", "periods"}, line(counts, "nr_periods"));
    add({"cpu", "throttling", "throttledPeriods"}, line(counts, "nr_throttled"));
    add({"cpu", "throttling", "throttledTime"}, cpu.is_version_1()
                                                    ? line(counts, "throttled_time")
                                                    : line(counts, "throttled_usec", kMicrosecond));
  }

  void add_memory() {
    const Files memory(cgroup_, "memory");
    const std::string details = memory.text("memory.stat");
    add({"memory", "cache"}, line(details, memory.is_version_1() ? "cache" : "file"));
    if (memory.is_version_1()) {
      add_counter_v1(memory, "usage", "memory.");
      add_counter_v1(memory, "swap", "memory.memsw.");
      add_counter_v1(memory, "kernel", "memory.kmem.");
      add_counter_v1(memory, "kernelTCP", "memory.kmem.tcp.");
    } else {
      add_counters_v2(memory);
    }
    for (const std::string_view entry : split(details, '\n')) {
      const auto words = split(entry, ' ');
      if (words.size() != 2) continue;
      add({"memory", "raw", std::string(words[0])}, host::number_of(words[1], ""));
    }
  }

  void add_pids() {
    const Files pids(cgroup_, "pids");
    add({"pids", "current"}, pids.number("pids.current"));
    if (const auto limit = pids.number("pids.max"); limit != kNoLimit) {
      add({"pids", "limit"}, limit);
    }
  }

  std::vector<Statistic> take() { return std::move(statistics_); }

 private:
  void add(std::vector<std::string> keys, std::optional<uint64_t> value) {
    if (value) statistics_.push_back({std::move(keys), *value});
  }

  void add_counter_v1(const Files& memory, const char* name, const std::string& prefix) {
    add({"memory", name, "limit"}, memory.number(prefix + "limit_in_bytes"));
    add({"memory", name, "usage"}, memory.number(prefix + "usage_in_bytes"));
    add({"memory", name, "max"}, memory.number(prefix + "max_usage_in_bytes"));
    add({"memory", name, "failcnt"}, memory.number(prefix + "failcnt"));
  }

  void add_counters_v2(const Files& memory) {
    const auto limit = memory.number("memory.max");
    const auto usage = memory.number("memory.current");
    if (!limit || !usage) return;
    add({"memory", "usage", "limit"}, limit);
    add({"memory", "usage", "usage"}, usage);
    add({"memory", "usage", "max"}, memory.number("memory.peak"));
    add({"memory", "usage", "failcnt"}, line(memory.text("memory.events"), "max"));
    // As in version 1, these are of memory and swap together.
    const auto swap_limit = memory.number("memory.swap.max");
    if (!swap_limit) return;
    add({"memory", "swap", "limit"},
        limit == kNoLimit || swap_limit == kNoLimit ? kNoLimit : *limit + *swap_limit);
    add({"memory", "swap", "usage"}, *usage + memory.number("memory.swap.current").value_or(0));
    add({"memory", "swap", "failcnt"}, line(memory.text("memory.swap.events"), "max"));
  }

  const Cgroup& cgroup_;
  std::vector<Statistic> statistics_;
};

}  // namespace

std::vector<Statistic> cgroup_statistics(const Cgroup& cgroup) {
  Report report(cgroup);
  report.add_cpu();
  report.add_memory();
  report.add_pids();
  return report.take();
}

uint64_t count_memory_kills(const Cgroup& cgroup) {
  const Files memory(cgroup, "memory");
  const char* file = memory.is_version_1() ? "memory.oom_control" : "memory.events";
  return line(memory.text(file), "oom_kill").value_or(0);
}

}  // namespace cordon::oci
