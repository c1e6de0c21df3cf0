#include "tools/bench/watchdog.h"

#include <chrono>
#include <fstream>
#include <limits>

#include <fmt/core.h>

#include "platform/base/arithmetic.h"
#include "tools/bench/processes.h"

namespace cordon::bench {
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds kPeriod(100);

Outcome<void> check_caps(const Load& before, Clock::time_point start, int seconds) {
  if (Clock::now() - start > std::chrono::seconds(seconds)) {
    return Failure{fmt::format("stopped after {} seconds", seconds)};
  }
  const Load load = TRY(Load::now());
  if (load.threads > before.threads + Watchdog::kMaxNewThreads) {
    return Failure{fmt::format("stopped at over {} new threads", Watchdog::kMaxNewThreads)};
  }
  if (load.available_bytes < before.available_bytes / 2) {
    return Failure{fmt::format("stopped at half of the {} MiB of memory that were available",
                               before.available_bytes / kMiB)};
  }
  return {};
}

Outcome<void> watch(Load before, int seconds, std::future<void> stop) {
  const Clock::time_point start = Clock::now();
  Outcome<void> verdict;
  while (stop.wait_for(kPeriod) == std::future_status::timeout) {
    if (verdict.ok()) verdict = check_caps(before, start, seconds);
    // Again each time, because the measurement may go on starting processes.
    if (!verdict.ok()) kill_descendants();
  }
  return verdict;
}

}  // namespace

Outcome<Load> Load::now() {
  Load load;
  std::ifstream averages("/proc/loadavg");
  averages.ignore(std::numeric_limits<std::streamsize>::max(), '/') >> load.threads;
  std::ifstream memory("/proc/meminfo");
  for (std::string word; memory >> word && word != "MemAvailable:";) continue;
  memory >> load.available_bytes;
  if (!averages || !memory) return Failure{"cannot read /proc/loadavg and /proc/meminfo"};
  load.available_bytes *= kKiB;
  return load;
}

Watchdog::Watchdog(Load before, int seconds)
    : verdict_(std::async(std::launch::async, watch, before, seconds, stop_.get_future())) {}

Outcome<void> Watchdog::stop() {
  stop_.set_value();
  return verdict_.get();
}

}  // namespace cordon::bench
