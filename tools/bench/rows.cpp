#include "tools/bench/rows.h"

#include <algorithm>

namespace cordon::bench {
namespace {

std::vector<Target> every_tier(double limit, std::optional<Runtime> peer = {}) {
  return {{kSeccomp, limit, peer}, {kKvm, limit, peer}, {kMicrovm, limit, peer}};
}

}  // namespace

std::span<const Row> all_rows() {
  using enum Method;
  constexpr Target kGatewaySpeed{.tier = kSeccomp, .limit = 3, .is_floor = true};
  static const std::vector<Row> rows{
      {"start", "run /bin/true", kStartUp, {{kSeccomp, 2, kNative}, {kMicrovm, 1.0 / 3, kGvisor}}},
      {"oci", "run a bundle (native: runc)", kBundle, {{kSeccomp, 1, kNative}}},
      {"launches", "launches, on every core", kLaunchRate},
      {"idle", "PSS of an idle sandbox", kIdleMemory, {{kSeccomp, 5}, {kMicrovm, 5}}},
      {"many", "until 200 at once answer", kFleet},
      {"compute", "pure computation", kComputation, every_tier(1.05, kNative)},
      {"syscall", "umask, with a spare core", kOperation, {{kSeccomp, 12, kNative}}},
      {"busy", "umask, with every core busy", kBusyOperation, {{kSeccomp, 100}}},
      {"stat", "stat", kOperation},
      {"open", "open, close", kOperation},
      {"read", "read 4 KiB", kOperation},
      {"create", "create, write, unlink", kOperation},
      {"map", "map and touch 256 KiB", kOperation},
      {"signal", "send and handle a signal", kOperation},
      {"thread", "start and join a thread", kOperation},
      {"fork", "fork, exit, wait", kOperation, {{kSeccomp, 4, kNative}}},
      {"spawn", "spawn /bin/true", kOperation, {{kSeccomp, 5, kNative}}},
      {"pipe", "pipe round trip", kOperation},
      {"pipelines", "shell pipelines", kJob, {{kSeccomp, 0.5, kGvisor}}},
      {"python", "Python imports", kJob},
      {"node", "Node start", kJob},
      {"grep", "grep -r", kJob},
      {"tar", "tar | tar", kJob},
      {"git", "git add, commit", kJob},
      {"make", "make -j2", kJob, {{kSeccomp, 0.5, kGvisor}}},
      {"sqlite", "SQLite commits", kJob},
      {"tcp", "TCP round trip", kLoopback, {{kSeccomp, 1, kGvisor}}},
      {"stream", "TCP stream, 64 KiB", kLoopback, {{kSeccomp, 1, kGvisor}}},
      {"crowd", "round trip beside 10,000", kCrowdedLoopback},
      {"turns", "round trip on 10,000 in turn", kCrowdedLoopback},
      {"connect", "connect, close, 40,000 times", kConnections},
      {"redis", "Redis get and set", kJob},
      {"upload", "out through the gateway", kThroughput, {kGatewaySpeed}},
      {"download", "in through the gateway", kThroughput, {kGatewaySpeed}},
      {"wakeups", "wake-ups in 10 idle seconds", kWakeUps, every_tier(0)},
  };
  return rows;
}

const Row& round_trip_row() {
  const std::span rows = all_rows();
  return *std::find_if(rows.begin(), rows.end(), [](const Row& row) { return row.name == "tcp"; });
}

std::string_view Row::unit() const {
  switch (method) {
    case Method::kLaunchRate: return "per s";
    case Method::kIdleMemory: return "MB";
    case Method::kStartUp:
    case Method::kBundle:
    case Method::kFleet:
    case Method::kComputation:
    case Method::kJob: return "ms";
    case Method::kThroughput: return "Gbit/s";
    case Method::kWakeUps: return "times";
    default: return "µs";
  }
}

bool Row::applies_to(Runtime runtime) const {
  return is_tier(runtime) || (method != Method::kThroughput && method != Method::kWakeUps);
}

bool Row::is_network() const { return this >= &round_trip_row(); }

bool Row::is_work() const {
  return (method == Method::kOperation || method == Method::kJob) && !is_network();
}

bool Row::is_measured_once() const {
  return method == Method::kIdleMemory || method == Method::kFleet ||
         method == Method::kConnections || method == Method::kWakeUps;
}

}  // namespace cordon::bench
