// A configuration's linux.resources, which is also what `update` reads.
#pragma once

#include "sentry/control/protocol.h"
#include "tools/cordon/oci/cgroup/resources.h"
#include "tools/cordon/oci/json/json.h"

namespace cordon::oci {

// Its `pids` counts the guest's tasks.
Resources read_resources(const Field& resources);
// The same limits as a cgroup must have them, where each of the guest's tasks takes several.
Resources for_host(Resources resources);

// The part of the limits that the sentry has to know. As in Resources, what is absent is left
// alone, and -1 is no limit.
struct Allowance {
  static Allowance of(const Resources& resources);
  void change(const Allowance& changes);
  // For a sentry that is started by this process, with the processors that it may use now.
  [[nodiscard]] control::Configuration configuration() const;

  std::optional<int64_t> memory;
  std::optional<int64_t> quota;
  std::optional<uint64_t> period;
  std::optional<int64_t> tasks;
  WIRE_FIELDS(memory, quota, period, tasks);
};

}  // namespace cordon::oci
