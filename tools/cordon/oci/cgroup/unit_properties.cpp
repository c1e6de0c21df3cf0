#include "tools/cordon/oci/cgroup/unit_properties.h"

#include <algorithm>
#include <array>
#include <limits>

#include <fmt/core.h>

#include "platform/base/ascii.h"
#include "platform/base/kernel_text.h"

namespace cordon::oci {
namespace {

constexpr uint64_t kInfinity = std::numeric_limits<uint64_t>::max();

struct Counterpart {
  std::string_view key;
  const char* property;
};

constexpr std::array<Counterpart, 10> kNumbers{{
    {"blkio.weight", "BlockIOWeight"},
    {"cpu.shares", "CPUShares"},
    {"cpu.weight", "CPUWeight"},
    {"memory.high", "MemoryHigh"},
    {"memory.limit_in_bytes", "MemoryLimit"},
    {"memory.low", "MemoryLow"},
    {"memory.max", "MemoryMax"},
    {"memory.min", "MemoryMin"},
    {"memory.swap.max", "MemorySwapMax"},
    {"pids.max", "TasksMax"},
}};

constexpr std::array<Counterpart, 4> kRates{{
    {"rbps=", "IOReadBandwidthMax"},
    {"wbps=", "IOWriteBandwidthMax"},
    {"riops=", "IOReadIOPSMax"},
    {"wiops=", "IOWriteIOPSMax"},
}};

uint64_t limit_in(std::string_view text) {
  return text.starts_with("max") || text.starts_with('-') ? kInfinity : host::number_of(text, "");
}

UnitProperty number(const char* name, uint64_t value) { return {name, "t", std::to_string(value)}; }

std::vector<UnitProperty> bandwidth(std::string_view quota_text, std::string_view period_text) {
  // systemd stores a whole percentage of a processor.
  constexpr uint64_t kPercent = 10'000;
  const uint64_t quota = limit_in(quota_text);
  const uint64_t period = std::max<uint64_t>(limit_in(period_text), 1);
  const uint64_t each_second =
      quota == kInfinity ? kInfinity : (quota * 100 + period - 1) / period * kPercent;
  return {number("CPUQuotaPerSecUSec", each_second), number("CPUQuotaPeriodUSec", period)};
}

// From a list such as "0-2,9", with the lowest bit first.
UnitProperty mask(const char* name, std::string_view list) {
  std::vector<unsigned> bytes;
  for (const std::string_view range : split(list, ',')) {
    if (range.empty()) continue;
    const auto ends = split(range, '-');
    const uint64_t last = host::number_of(ends.back(), "");
    bytes.resize(std::max(bytes.size(), last / 8 + 1));
    for (uint64_t bit = host::number_of(ends.front(), ""); bit <= last; ++bit) {
      bytes[bit / 8] |= 1U << (bit % 8);
    }
  }
  UnitProperty property{name, "ay", std::to_string(bytes.size())};
  for (const unsigned byte : bytes) property.push_back(std::to_string(byte));
  return property;
}

// From the lines that are "MAJOR:MINOR", and somewhere `key` and a number. systemd adds a list to
// the one that it has, so an empty one goes first, which clears that.
std::vector<UnitProperty> by_device(const char* name, std::string_view text, std::string_view key) {
  UnitProperty property{name, "a(st)", ""};
  size_t count = 0;
  for (const std::string_view line : split(text, '\n')) {
    const auto words = split(line, ' ');
    if (words[0].find(':') == std::string_view::npos) continue;
    for (size_t i = 1; i < words.size(); ++i) {
      const uint64_t value = host::number_of(words[i], key);
      if (value == 0) continue;
      property.push_back(fmt::format("/dev/block/{}", words[0]));
      property.push_back(std::to_string(value));
      ++count;
    }
  }
  property[2] = std::to_string(count);
  if (count == 0) return {property};
  return {{name, "a(st)", "0"}, property};
}

// The weight from which systemd derives BFQ's, whose range is a tenth as long above the default.
uint64_t unit_weight_of(uint64_t bfq) { return bfq <= 100 ? bfq : 100 + (bfq - 100) * 11; }

std::vector<UnitProperty> properties_of(const std::string& file, const CgroupView& cgroup) {
  const std::string text = cgroup.read(file);
  if (text.empty() && !file.starts_with("cpuset.") && file != "io.max") return {};
  for (const auto& [key, property] : kNumbers) {
    if (file == key) return {number(property, limit_in(text))};
  }
  if (file == "cpu.max") return bandwidth(text, split(text, ' ').back());
  if (file == "cpu.cfs_quota_us" || file == "cpu.cfs_period_us") {
    return bandwidth(cgroup.read("cpu.cfs_quota_us"), cgroup.read("cpu.cfs_period_us"));
  }
  if (file.starts_with("cpuset.") && cgroup.is_version_1("cpuset")) return {};
  if (file == "cpuset.cpus") return {mask("AllowedCPUs", text)};
  if (file == "cpuset.mems") return {mask("AllowedMemoryNodes", text)};
  if (file == "io.weight") return {number("IOWeight", host::number_of(text, "default"))};
  if (file == "io.bfq.weight") {
    return {number("IOWeight", unit_weight_of(host::number_of(text, "default")))};
  }
  std::vector<UnitProperty> properties;
  if (file == "io.max") {
    for (const auto& [key, name] : kRates) {
      for (UnitProperty& list : by_device(name, text, key)) properties.push_back(std::move(list));
    }
  }
  return properties;
}

}  // namespace

std::vector<UnitProperty> unit_properties(const std::vector<std::string>& files,
                                          const CgroupView& cgroup) {
  std::vector<UnitProperty> properties;
  for (const std::string& file : files) {
    for (UnitProperty& one : properties_of(file, cgroup)) properties.push_back(std::move(one));
  }
  return properties;
}

}  // namespace cordon::oci
