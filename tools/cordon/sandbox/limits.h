#pragma once

#include <optional>

#include "platform/base/duration.h"
#include "platform/jail/cgroup.h"
#include "sentry/control/protocol.h"

namespace cordon::sandbox {

// What the user allows a sandbox.
struct Limits {
  std::optional<uint64_t> memory;
  std::optional<uint64_t> millicpus;
  std::optional<uint32_t> tasks;
  std::optional<uint64_t> disk;
  std::optional<Duration> time;

  // Whether the launcher has to keep watch.
  [[nodiscard]] bool need_warden() const { return memory || millicpus || time; }
  [[nodiscard]] bool need_cgroup() const { return memory || millicpus || tasks; }
};

// The limit for which a whole sandbox was killed.
enum class Overrun : uint8_t { kNone, kTime, kMemory };

// The launcher kills a process when the sandbox passes its limit on memory. A cgroup's ceiling is
// higher, since the host might pick the process that holds the sentry.
uint64_t memory_ceiling(uint64_t limit);

// How many of the host's tasks a sandbox needs, to have this many of its own.
uint64_t host_tasks_for(uint32_t tasks);

// For a sandbox that has this configuration.
jail::Cgroup::Ceilings ceilings_for(const Limits& limits,
                                    const control::Configuration& configuration);

// This host's processors and memory, less what `limits` deny. The defaults depend on the host, and
// on the directory that is to hold large files, if there is one.
control::Configuration configuration_for(const Limits& limits,
                                         const std::string& scratch_directory);

}  // namespace cordon::sandbox
