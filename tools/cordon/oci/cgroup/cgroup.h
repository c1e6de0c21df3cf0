// A container's cgroup, of either version, made directly or by systemd.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "platform/base/result.h"
#include "tools/cordon/oci/cgroup/resources.h"

namespace cordon::oci {

// Where it is or will be. The container's state holds this from before anything is made.
struct Cgroup {
  struct Directory {
    std::string controllers;  // With commas between. Empty for version 2.
    std::string path;
  };

  std::vector<Directory> directories;  // None if the caller can have no cgroup.
  std::string unit;                    // systemd's, if that is the driver.
  bool is_user_unit = false;
};

// Changes nothing. `path` is linux.cgroupsPath, and may be empty.
Outcome<Cgroup> plan_cgroup(const std::string& path, const std::string& id, bool with_systemd);

// Makes it, sets its limits, and moves this process there. Call it on the process's only thread.
Outcome<void> enter_cgroup(const Cgroup& cgroup, const Resources& resources);
// Moves this process to one that exists.
Outcome<void> join_cgroup(const Cgroup& cgroup);
Outcome<void> update_cgroup(const Cgroup& cgroup, const Resources& resources);
// Kills what is in it, and removes it. It may be half made, or gone.
Outcome<void> remove_cgroup(const Cgroup& cgroup);

// One number of what `events` reports.
struct Statistic {
  std::vector<std::string> keys;  // Such as {"memory", "usage", "limit"}.
  uint64_t value = 0;
};
std::vector<Statistic> cgroup_statistics(const Cgroup& cgroup);
// How many of its processes the host has killed for lack of memory.
uint64_t count_memory_kills(const Cgroup& cgroup);

}  // namespace cordon::oci
