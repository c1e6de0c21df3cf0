// Measures each row on each runtime in turn, and prints the medians and Cordon's targets.
// tools/bench/run starts it, in a directory that holds the programs that it runs.
#include <sys/prctl.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include <fmt/core.h>

#include "platform/base/log.h"
#include "tools/bench/chart.h"
#include "tools/bench/floor.h"
#include "tools/bench/measure.h"
#include "tools/bench/table.h"
#include "tools/bench/timing.h"

namespace cordon::bench {
namespace {

constexpr Target kCrowdedRatio{kSeccomp, 2};
constexpr Target kMeanRatio{kSeccomp, 1.6};

using Launchers = std::map<Runtime, Command>;

struct Medians {
  Figures figures;
  PerRuntime<Sample> last;
  int runs = 0;
  Figures spreads;  // Half the distance between the extremes, as a fraction of the median.

  // Leaves out the zeros.
  [[nodiscard]] Figures each(double Sample::*field) const {
    Figures values;
    for (size_t runtime = 0; runtime < last.size(); ++runtime) {
      if (last[runtime].*field != 0) values[runtime] = last[runtime].*field;
    }
    return values;
  }
};

Outcome<Command> working_launcher_for(Runtime runtime) {
  Command launcher = TRY(launcher_for(runtime));
  TRY(try_launcher(launcher));
  return launcher;
}

Launchers find_launchers(const std::vector<Runtime>& runtimes) {
  Launchers launchers;
  for (const Runtime runtime : runtimes) {
    auto launcher = working_launcher_for(runtime);
    if (launcher.ok()) {
      launchers[runtime] = launcher.take();
    } else {
      log_line(fmt::format("{} is left out: {}", kRuntimeNames[runtime], launcher.error().message));
    }
  }
  return launchers;
}

// For the same runtimes, if any of the rows needs them.
Outcome<Launchers> find_bundle_runners(const Options& options, const Launchers& launchers) {
  Launchers runners;
  if (std::ranges::count(options.rows, Method::kBundle, &Row::method) == 0) return runners;
  TRY(make_bundle());
  for (const auto& [runtime, launcher] : launchers)
    runners[runtime] = TRY(bundle_runner_for(runtime));
  return runners;
}

bool wants_another_run(const Row& row, const Options& options, int runs, double seconds) {
  if (row.is_measured_once()) return false;
  if (options.runs) return runs < *options.runs;
  // Computation's target is too narrow for fewer runs, and its time is much the same everywhere.
  return runs < kDefaultRuns && (seconds < kSecondsPerRow || row.method == Method::kComputation);
}

// For each runtime that has every row.
Figures geometric_mean(const std::vector<Bars>& rows) {
  Figures mean;
  for (size_t runtime = 0; runtime < mean.size(); ++runtime) {
    double logarithms = 0;
    for (const Bars& row : rows) logarithms += std::log(row.ratios[runtime].value_or(NAN));
    if (std::isnan(logarithms)) continue;
    mean[runtime] = std::exp(logarithms / static_cast<double>(rows.size()));
  }
  return mean;
}

class Benchmark {
 public:
  Benchmark(Options options, Launchers launchers, std::map<Method, Launchers> special_launchers)
      : options_(std::move(options)),
        launchers_(std::move(launchers)),
        special_launchers_(std::move(special_launchers)),
        table_(runtimes_of(launchers_)) {}

  Outcome<void> run() {
    std::vector<Bars> work;
    for (const Row* row : options_.rows) {
      const Figures figures = report(*row);
      if (row->method == Method::kWorkload)
        work.push_back({row->description, against_native(figures)});
    }
    if (work.size() > 1 && launchers_.contains(kNative)) {
      const Figures mean = geometric_mean(work);
      table_.add_ratios(fmt::format("geometric mean of {} workloads", work.size()), mean);
      table_.judge("mean", "× native", kMeanRatio, mean);
      work.push_back({"geometric mean", mean});
    }
    table_.print_verdicts();
    if (!options_.chart.empty() && !(std::ofstream(options_.chart) << draw_chart(work)).flush()) {
      return Failure{"cannot write " + options_.chart};
    }
    if (failures_ != 0) return Failure{fmt::format("{} of the measurements failed", failures_)};
    return {};
  }

 private:
  static std::vector<Runtime> runtimes_of(const Launchers& launchers) {
    std::vector<Runtime> runtimes;
    for (const auto& [runtime, launcher] : launchers) runtimes.push_back(runtime);
    return runtimes;
  }

  Figures report(const Row& row) {
    const Medians medians = measure_row(row);
    const auto& [figures, last, runs, spreads] = medians;
    table_.add(row.description, row.unit(), figures, runs, spreads);
    for (const Target& target : row.targets) table_.judge(row.name, row.unit(), target, figures);
    if (row.method == Method::kFleet)
      table_.add("  their PSS in all", "MB", medians.each(&Sample::megabytes), runs);
    if (row.is_job()) report_exits(row, medians);
    if (&row == &round_trip_row()) round_trip_ = figures;
    if (row.method == Method::kCrowdedLoopback) {
      if (!round_trip_) round_trip_ = measure_row(round_trip_row()).figures;
      const Figures slowdown = divide(figures, *round_trip_);
      table_.add_plain("  ÷ the plain round trip", slowdown);
      table_.judge(row.name, "× tcp", kCrowdedRatio, slowdown);
    }
    return figures;
  }

  // A job's floor is its native time, and what a bare VM would take for its exits and for touching
  // the pages that it faults on natively, shared among the cores that it can use.
  void report_exits(const Row& row, const Medians& medians) {
    if (!medians.figures[kKvm] && !medians.figures[kMicrovm]) return;
    table_.add_plain("  exits", medians.each(&Sample::exits));
    table_.add_plain("  faults", medians.each(&Sample::faults));
    if (!medians.figures[kNative]) return;
    const Outcome<KvmCosts> costs = measure_kvm_costs();
    if (!costs.ok()) return note_failure(row, kKvm, costs.error());
    Figures floors;
    for (const Runtime tier : {kKvm, kMicrovm}) {
      if (!medians.figures[tier]) continue;
      const Sample& job = medians.last[tier];
      const double added = (job.exits - job.faults) * costs->exit + job.faults * costs->fault +
                           medians.last[kNative].faults * costs->touch;
      floors[tier] =
          *medians.figures[kNative] + added / 1e3 / std::min<double>(job.cores, count_cores());
    }
    const Figures ratios = divide(medians.figures, floors);
    table_.add_plain(fmt::format("  ÷ floor ({:.0f}, {:.0f}, {:.0f} µs)", costs->exit, costs->fault,
                                 costs->touch),
                     ratios);
    for (const Runtime tier : {kKvm, kMicrovm})
      table_.judge(row.name, "× floor", {tier, 2}, ratios);
  }

  // The runtimes take turns, so that a slow spell of the machine falls on all of them. One that
  // fails gets no figure, and the others go on.
  Medians measure_row(const Row& row) {
    const auto special = special_launchers_.find(row.method);
    const Launchers& launchers = special != special_launchers_.end() ? special->second : launchers_;
    std::map<Runtime, std::vector<double>> samples;
    for (const auto& [runtime, launcher] : launchers) {
      if (row.applies_to(runtime)) samples[runtime] = {};
    }
    Medians medians;
    const double start = microseconds_now();
    do {
      for (const auto& [runtime, launcher] : launchers) {
        if (!samples.contains(runtime)) continue;
        const Outcome<Sample> sample = measure(row, launcher, options_);
        if (sample.ok()) {
          samples[runtime].push_back(sample->figure);
          medians.last[runtime] = *sample;
        } else {
          note_failure(row, runtime, sample.error());
          samples.erase(runtime);
        }
      }
    } while (wants_another_run(row, options_, ++medians.runs, (microseconds_now() - start) / 1e6));
    for (const auto& [runtime, figures] : samples) {
      const auto [least, most] = std::ranges::minmax(figures);
      medians.figures[runtime] = median(figures);
      if (most != least) medians.spreads[runtime] = (most - least) / 2 / median(figures);
    }
    return medians;
  }

  void note_failure(const Row& row, Runtime runtime, const Failure& failure) {
    log_line(fmt::format("{} on {}: {}", row.name, kRuntimeNames[runtime], failure.message));
    ++failures_;
  }

  Options options_;
  Launchers launchers_;
  std::map<Method, Launchers> special_launchers_;
  Table table_;
  std::optional<Figures> round_trip_;
  int failures_ = 0;
};

Outcome<void> obey(int count, char** arguments) {
  Options options = TRY(parse_options(count, arguments));
  if (options.help) {
    print_help();
    return {};
  }
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  Launchers launchers = find_launchers(options.runtimes);
  if (launchers.empty()) return Failure{"there is no runtime to measure"};
  std::map<Method, Launchers> special;
  special[Method::kBundle] = TRY(find_bundle_runners(options, launchers));
  for (const auto& [runtime, launcher] : launchers) {
    special[Method::kSharedJob][runtime] = TRY(sharing_launcher_for(runtime));
  }
  if (const char* caller = std::getenv("CALLER"); caller != nullptr && !options.chart.empty()) {
    options.chart = std::filesystem::path(caller) / options.chart;
  }
  // The distribution's programs, with none of the caller's settings.
  clearenv();
  setenv("PATH", "/usr/bin:/bin", 1);
  TRY(run({"./jobs", "prepare", std::to_string(options.percent)}));
  return Benchmark(std::move(options), std::move(launchers), std::move(special)).run();
}

}  // namespace
}  // namespace cordon::bench

int main(int count, char** arguments) {
  const auto outcome = cordon::bench::obey(count, arguments);
  if (!outcome.ok()) cordon::log_line(outcome.error().message);
  return outcome.ok() ? 0 : 1;
}
