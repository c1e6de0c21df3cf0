// What is measured, and what Cordon aims for.
#pragma once

#include <span>
#include <vector>

#include "tools/bench/runtimes.h"

namespace cordon::bench {

enum class Method {
  kStartUp,
  kBundle,  // Its native is runc.
  kLaunchRate,
  kIdleMemory,
  kFleet,         // Also gives their memory.
  kDensity,       // More than gVisor can start in the time allowed.
  kServedStart,   // By `cordon serve`. The other runtimes run /bin/true.
  kServedMemory,  // This and the next two are long, and only on seccomp.
  kServedCycles,
  kServedLoad,
  kComputation,
  kOperation,
  kBusyOperation,
  kRivalOperation,
  kGrowth,
  kWorkload,  // A job that counts in the geometric mean.
  kJob,
  kLockShare,
  kSharedJob,  // In a directory that is shared with the host.
  kLoopback,
  kCrowdedLoopback,  // Also compared with the plain round trip.
  kConnections,
  kThroughput,  // This and the next go through the gateway, so only the tiers have them.
  kWakeUps,
};

// What a tier aims to stay within: a multiple of another runtime's figure, or a figure.
struct Target {
  Runtime tier;
  double limit;
  std::optional<Runtime> peer;
  bool is_floor = false;
};

struct Row {
  std::string_view name;
  std::string_view description;
  Method method;
  std::vector<Target> targets;

  [[nodiscard]] std::string_view unit() const;
  [[nodiscard]] bool applies_to(Runtime runtime) const;
  [[nodiscard]] bool is_job() const;
  [[nodiscard]] bool is_network() const;
  // Whether one measurement is already of a great many things.
  [[nodiscard]] bool is_measured_once() const;
};

std::span<const Row> all_rows();
// The plain TCP round trip, which is the first of the network's rows.
const Row& round_trip_row();

}  // namespace cordon::bench
