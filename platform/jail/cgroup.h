// A cgroup of the sandbox's own, of either version, where the host lets the caller make one.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "platform/base/result.h"
#include "platform/base/unique_fd.h"

namespace cordon::jail {

class Cgroup {
 public:
  // 0: no limit.
  struct Ceilings {
    uint64_t memory = 0;
    uint64_t millicpus = 0;
    uint64_t host_tasks = 0;
  };

  // Sets as many of the ceilings as it can, which may be none. It never takes a process out of a
  // limit on memory or CPU time that the caller is under. Call it on the process's only thread.
  static std::unique_ptr<Cgroup> create(const Ceilings& ceilings);
  // Removes it, once its processes have gone. If this process is killed, a child does that.
  ~Cgroup();

  // A process joins by writing "0" to each.
  [[nodiscard]] std::vector<int> entrances() const;
  // The version, 1 or 2, of the cgroup that holds each ceiling, or else why none does.
  [[nodiscard]] const Outcome<int>& memory() const { return memory_; }
  [[nodiscard]] const Outcome<int>& cpu() const { return cpu_; }
  // Whether the host has killed a process for the ceiling on memory.
  [[nodiscard]] bool has_killed() const;

 private:
  struct Place;

  Cgroup() = default;
  Result<void> start_janitor(const std::vector<std::string>& directories);
  Outcome<int> set(const Outcome<Place>& place, Result<void> (*write)(const Place&, uint64_t),
                   uint64_t ceiling);

  std::vector<std::pair<std::string, UniqueFd>> joined_;  // Each directory, and its entrance.
  Outcome<int> memory_ = Failure{"no limit was asked for"};
  Outcome<int> cpu_ = memory_;
  std::string memory_events_;
  pid_t janitor_ = 0;
  UniqueFd lifeline_;  // The janitor sets to work when this closes.
};

}  // namespace cordon::jail
