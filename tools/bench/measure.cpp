#include "tools/bench/measure.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include <fmt/core.h>

#include "tools/bench/nest.h"
#include "tools/bench/sandboxes.h"
#include "tools/bench/watchdog.h"

namespace cordon::bench {
namespace {

// An operation is repeated for a time, so that a slow runtime takes no longer than a fast one.
constexpr int kOperationMilliseconds = 200;

Outcome<double> read_figure(const Command& command) {
  const std::string line = TRY(run(command));
  const double figure = std::strtod(line.c_str(), nullptr);
  if (figure <= 0) return Failure{fmt::format("'{}' is not a figure", line)};
  return figure;
}

// Runs `tcp NAME AMOUNT` in a sandbox that may reach one server, in a network made for the two.
Command through_gateway(Command launcher, std::string_view name, int amount) {
  const std::string address = "192.0.2.1";
  launcher.insert(launcher.end() - 1, {"--allow-net", address});
  return Command{"./outside", address} + launcher +
         Command{"./tcp", std::string(name), std::to_string(amount), address};
}

Outcome<double> measure_wake_ups(const Command& launcher, int seconds) {
  // The time for the last acknowledgements beforehand, and for counting afterwards.
  constexpr int kMargin = 2;
  Child sandbox = TRY(Child::start(through_gateway(launcher, "idle", seconds + 2 * kMargin)));
  if (sandbox.read_line() != "idle") return Failure{"the sandbox did not connect"};
  sleep(kMargin);
  const Switches before = TRY(switches_of_descendants());
  sleep(static_cast<unsigned>(seconds));
  const Switches after = TRY(switches_of_descendants());
  TRY(sandbox.wait());
  return static_cast<double>(switches_between(before, after));
}

Outcome<Sample> run_job(const Row& row, const Command& launcher, const Options& options) {
  const std::string line = TRY(
      run(launcher + Command{"./jobs", std::string(row.name), std::to_string(options.percent)}));
  Sample sample;
  if (!(std::istringstream(line) >> sample.figure >> sample.exits >> sample.faults >>
        sample.cores)) {
    return Failure{fmt::format("'{}' is not a job's report", line)};
  }
  sample.figure /= 1e3;
  return sample;
}

// For the rows that have only one.
Outcome<double> measure_figure(const Row& row, const Command& launcher, const Options& options) {
  const auto inside = [&](const Command& command) { return read_figure(launcher + command); };
  const auto amount = [&](int full) { return std::to_string(options.scaled(full)); };
  const std::string name(row.name);
  const std::string duration = amount(kOperationMilliseconds);
  const auto serve = [&] {
    return read_figure(Command{"./served", name, std::to_string(options.percent)} + launcher);
  };
  switch (row.method) {
    case Method::kServedMemory:
    case Method::kServedLoad:
    case Method::kServedCycles: return serve();
    case Method::kServedStart:
      if (std::ranges::count(launcher, "--isolation") != 0) return serve();
      [[fallthrough]];
    case Method::kStartUp:
      return median(TRY(time_runs(launcher + Command{"/bin/true"}, options.scaled(10))));
    case Method::kBundle: {
      const Nest nest;
      return median(TRY(time_runs(launcher, options.scaled(10))));
    }
    case Method::kLaunchRate: return launches_per_second(launcher, options.scaled(1000));
    case Method::kIdleMemory: return idle_megabytes(launcher, options.scaled(20));
    case Method::kComputation: return TRY(inside({"./compute", amount(100)})) / 1e3;
    case Method::kOperation: return inside({"./micro", name, duration});
    case Method::kBusyOperation: {
      const auto rivals = TRY(start_scripts({}, count_cores(), "while :; do :; done"));
      return inside({"./micro", "syscall", duration});
    }
    case Method::kRivalOperation: return inside({"./jobs", "rivals", duration});
    case Method::kGrowth: {
      const double few = TRY(inside({"./growth", name, duration, amount(10)}));
      return TRY(inside({"./growth", name, duration, amount(10) + "0"})) / few;
    }
    case Method::kDensity: return TRY(run_fleet(launcher, options.scaled(1000))).host_megabytes;
    case Method::kLoopback: return inside({"./tcp", name, duration});
    case Method::kCrowdedLoopback: return inside({"./tcp", name, duration, amount(10'000)});
    // That is more than there are ephemeral ports, on Linux and in Cordon.
    case Method::kConnections: return inside({"./tcp", name, amount(40'000)});
    case Method::kThroughput:
      return read_figure(through_gateway(launcher, name, options.scaled(256)));
    case Method::kWakeUps: return measure_wake_ups(launcher, options.scaled(10));
    default: return inside({"./jobs", name, std::to_string(options.percent)});
  }
}

Outcome<Sample> take_sample(const Row& row, const Command& launcher, const Options& options) {
  if (row.is_job()) return run_job(row, launcher, options);
  if (row.method != Method::kFleet) return Sample{TRY(measure_figure(row, launcher, options))};
  const Fleet fleet = TRY(run_fleet(launcher, options.scaled(200)));
  return Sample{fleet.milliseconds, fleet.megabytes};
}

template <class F>
std::invoke_result_t<F> watched(F action, int seconds = Watchdog::kUsualSeconds) {
  Watchdog watchdog(TRY(Load::now()), seconds);
  auto outcome = action();
  // A sandbox's last processes may outlast its launcher, and must not count against the next.
  reap_descendants();
  TRY(watchdog.stop());
  return outcome;
}

}  // namespace

Outcome<void> try_launcher(const Command& launcher) {
  TRY(watched([&] { return run(launcher + Command{"/bin/true"}); }));
  return {};
}

Outcome<Sample> measure(const Row& row, const Command& launcher, const Options& options) {
  const int seconds = Watchdog::kUsualSeconds * (row.method == Method::kServedCycles ? 5 : 1);
  return watched([&] { return take_sample(row, launcher, options); }, seconds);
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace cordon::bench
