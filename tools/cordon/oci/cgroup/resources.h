#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace cordon::oci {

// A configuration's linux.resources, in cgroup v1's terms. What is absent is left alone, and a
// limit of -1 is lifted.
struct Resources {
  struct Memory {
    std::optional<int64_t> limit;
    std::optional<int64_t> reservation;
    std::optional<int64_t> swap;  // Memory and swap together.
    std::optional<uint64_t> swappiness;
    bool disables_oom_killer = false;
  };
  struct Cpu {
    std::optional<uint64_t> shares;
    std::optional<int64_t> quota;  // These three are in microseconds.
    std::optional<uint64_t> period;
    std::optional<uint64_t> burst;
    std::optional<int64_t> idle;
    std::string cpus;
    std::string memory_nodes;
  };
  struct DeviceValue {
    uint32_t major = 0;
    uint32_t minor = 0;
    uint64_t value = 0;
  };
  struct BlockIo {
    std::optional<uint64_t> weight;
    std::vector<DeviceValue> device_weights;
    std::vector<DeviceValue> read_bytes;  // These four are for each second.
    std::vector<DeviceValue> write_bytes;
    std::vector<DeviceValue> reads;
    std::vector<DeviceValue> writes;
  };

  Memory memory;
  Cpu cpu;
  BlockIo block_io;
  std::optional<int64_t> pids;
  // Files of cgroup v2, and their text. No name has a slash.
  std::vector<std::pair<std::string, std::string>> unified;
};

}  // namespace cordon::oci
