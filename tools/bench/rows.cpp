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
  constexpr Target kBeatsGvisor{kSeccomp, 1, kGvisor};
  constexpr Target kThriceNative{kSeccomp, 3, kNative};
  constexpr Target kScales{kSeccomp, 1.5, kNative};
  static const std::vector<Row> rows{
      {"start", "run /bin/true", kStartUp, {{kSeccomp, 1, kNative}, {kMicrovm, 1.0 / 3, kGvisor}}},
      {"oci", "run a bundle (native: runc)", kBundle, {{kSeccomp, 1, kNative}}},
      {"launches", "launches, on every core", kLaunchRate},
      {"idle", "PSS of an idle sandbox", kIdleMemory, {{kSeccomp, 3}, {kMicrovm, 5}}},
      {"many", "until 200 at once answer", kFleet},
      {"density", "all memory for 1,000 at once", kDensity, {{kSeccomp, 5000}}},
      {"served", "serve: create, run a command", kServedStart, {{kSeccomp, 0.2, kGvisor}}},
      {"cold", "serve: that, with --spares 0", kServedStart},
      {"live", "serve: all memory for 500", kServedMemory},
      {"watch", "serve: 500 idle, with limits", kServedLoad},
      {"transfer", "serve: peak, 1 GiB each way", kServedMemory, {{kSeccomp, 64}}},
      {"cycles", "serve: after 10,000 cycles", kServedCycles, {{kSeccomp, 1.1}}},
      {"compute", "pure computation", kComputation, every_tier(1.05, kNative)},
      {"syscall", "umask, with a spare core", kOperation, {{kSeccomp, 1.5, kNative}, kBeatsGvisor}},
      {"busy", "umask, with every core busy", kBusyOperation, {kBeatsGvisor}},
      {"rivals", "stat, by four guests at once", kRivalOperation, {kBeatsGvisor}},
      {"stat", "stat", kOperation, {kBeatsGvisor}},
      {"open", "open, close", kOperation, {kBeatsGvisor}},
      {"read", "read 4 KiB", kOperation, {kBeatsGvisor}},
      {"create", "create, write, unlink", kOperation, {kBeatsGvisor}},
      {"map", "map and touch 256 KiB", kOperation, {kBeatsGvisor}},
      {"signal", "send and handle a signal", kOperation, {kBeatsGvisor}},
      {"thread", "start and join a thread", kOperation, {kBeatsGvisor}},
      {"fork", "fork, exit, wait", kOperation, {kThriceNative, kBeatsGvisor}},
      {"spawn", "spawn /bin/true", kOperation, {kThriceNative, kBeatsGvisor}},
      {"pipe", "pipe round trip", kOperation, {kBeatsGvisor}},
      {"files", "with 10 times the files", kGrowth, {kScales}},
      {"epoll", "with 10 times the epoll set", kGrowth, {kScales}},
      {"mappings", "with 10 times the mappings", kGrowth, {kScales}},
      {"threads", "with 10 times the threads", kGrowth, {kScales}},
      {"processes", "with 10 times the processes", kGrowth, {kScales}},
      {"pipelines", "shell pipelines", kWorkload, {kThriceNative, kBeatsGvisor}},
      {"python", "Python imports", kWorkload, {kBeatsGvisor}},
      {"node", "Node start", kWorkload, {kBeatsGvisor}},
      {"grep", "grep -r", kWorkload, {kBeatsGvisor}},
      {"tar", "tar | tar", kWorkload, {kBeatsGvisor}},
      {"git", "git add, commit", kWorkload, {kBeatsGvisor}},
      {"make", "make -j2", kWorkload, {kBeatsGvisor}},
      {"sqlite", "SQLite commits", kWorkload, {kBeatsGvisor}},
      {"pip", "pip install", kJob, {kBeatsGvisor}},
      {"npm", "npm install", kJob, {kBeatsGvisor}},
      {"go", "Go, with many threads", kJob, {kBeatsGvisor}},
      {"lock", "kernel lock held in make -j2", kLockShare, {{kSeccomp, 15}}},
      {"rw-grep", "grep -r, on an rw mount", kSharedJob, {kBeatsGvisor}},
      {"rw-tar", "tar | tar, on an rw mount", kSharedJob, {kBeatsGvisor}},
      {"rw-git", "git, on an rw mount", kSharedJob, {kBeatsGvisor}},
      {"tcp", "TCP round trip", kLoopback, {kBeatsGvisor}},
      {"stream", "TCP stream, 64 KiB", kLoopback, {kBeatsGvisor}},
      {"crowd", "round trip beside 10,000", kCrowdedLoopback},
      {"turns", "round trip on 10,000 in turn", kCrowdedLoopback},
      {"connect", "connect, close, 40,000 times", kConnections},
      {"redis", "Redis get and set", kWorkload, {kBeatsGvisor}},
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
    case Method::kServedLoad: return "% core";
    case Method::kServedCycles: return "× size";
    case Method::kServedMemory:
    case Method::kDensity:
    case Method::kIdleMemory: return "MB";
    case Method::kGrowth: return "× cost";
    case Method::kStartUp:
    case Method::kServedStart:
    case Method::kBundle:
    case Method::kFleet:
    case Method::kComputation:
    case Method::kWorkload:
    case Method::kSharedJob:
    case Method::kJob: return "ms";
    case Method::kLockShare: return "%";
    case Method::kThroughput: return "Gbit/s";
    case Method::kWakeUps: return "times";
    default: return "µs";
  }
}

bool Row::applies_to(Runtime runtime) const {
  if (method == Method::kServedMemory || method == Method::kServedCycles ||
      method == Method::kServedLoad)
    return runtime == kSeccomp;
  if (method == Method::kDensity) return runtime != kGvisor;
  return is_tier(runtime) || (method != Method::kThroughput && method != Method::kWakeUps &&
                              method != Method::kLockShare);
}

bool Row::is_job() const {
  return method == Method::kWorkload || method == Method::kJob || method == Method::kSharedJob;
}

bool Row::is_network() const { return this >= &round_trip_row(); }

bool Row::is_measured_once() const {
  return method == Method::kIdleMemory || method == Method::kFleet || method == Method::kDensity ||
         method == Method::kConnections || method == Method::kWakeUps ||
         method == Method::kServedMemory || method == Method::kServedCycles ||
         method == Method::kServedLoad;
}

}  // namespace cordon::bench
