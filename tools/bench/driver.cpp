// Measures each row on each runtime in turn, and prints the medians beside Cordon's targets.
// tools/bench/run starts it, in a directory that holds `micro`, `tcp`, `jobs` and `outside`.
#include <getopt.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <span>

#include <fmt/core.h>

#include "platform/base/log.h"
#include "tools/bench/processes.h"

namespace cordon::bench {
namespace {

enum Runtime : size_t { kNative, kCordon, kGvisor };
constexpr std::array<std::string_view, 3> kRuntimeNames{"native", "cordon", "gvisor"};

enum class Method {
  kStartUp,
  kIdleMemory,
  kOperation,
  kBusyOperation,
  kJob,
  kLoopback,
  kCrowdedLoopback,  // Also compared with the plain round trip.
  kConnections,
  kThroughput,  // This and the next go through the gateway, so only Cordon has them.
  kWakeUps,
};

// What Cordon aims to stay within: a multiple of another runtime's figure, or a figure.
struct Target {
  std::optional<double> limit;
  std::optional<Runtime> peer;
  bool is_floor = false;
};

struct Row {
  std::string_view name;
  std::string_view description;
  Method method;
  Target target;
};

constexpr std::array<Row, 31> kRows{{
    {"start", "run /bin/true", Method::kStartUp, {2, kNative}},
    {"idle", "PSS of a sandbox running sleep", Method::kIdleMemory, {5}},
    {"syscall", "umask, with a spare core", Method::kOperation, {12, kNative}},
    {"busy", "umask, with every core busy", Method::kBusyOperation, {100}},
    {"stat", "stat", Method::kOperation},
    {"open", "open, close", Method::kOperation},
    {"read", "read 4 KiB", Method::kOperation},
    {"create", "create, write, unlink", Method::kOperation},
    {"map", "map and touch 256 KiB", Method::kOperation},
    {"signal", "send and handle a signal", Method::kOperation},
    {"thread", "start and join a thread", Method::kOperation},
    {"fork", "fork, exit, wait", Method::kOperation, {4, kNative}},
    {"spawn", "spawn /bin/true", Method::kOperation, {5, kNative}},
    {"pipe", "pipe round trip", Method::kOperation},
    {"pipelines", "shell pipelines", Method::kJob, {0.5, kGvisor}},
    {"python", "Python imports", Method::kJob},
    {"node", "Node start", Method::kJob},
    {"grep", "grep -r", Method::kJob},
    {"tar", "tar | tar", Method::kJob},
    {"git", "git add, commit", Method::kJob},
    {"make", "make -j2", Method::kJob, {0.5, kGvisor}},
    {"sqlite", "SQLite commits", Method::kJob},
    {"tcp", "TCP round trip", Method::kLoopback, {1, kGvisor}},
    {"stream", "TCP stream, 64 KiB", Method::kLoopback, {1, kGvisor}},
    {"crowd", "round trip beside 10,000 more", Method::kCrowdedLoopback},
    {"turns", "round trip on 10,000 in turn", Method::kCrowdedLoopback},
    {"connect", "connect, close, 100,000 times", Method::kConnections},
    {"redis", "Redis get and set", Method::kJob},
    {"upload", "out through the gateway", Method::kThroughput, {.limit = 3, .is_floor = true}},
    {"download", "in through the gateway", Method::kThroughput, {.limit = 3, .is_floor = true}},
    {"wakeups", "wake-ups in 10 idle seconds", Method::kWakeUps, {0}},
}};

// The network's rows are the plain round trip and all that follow it.
constexpr size_t kRoundTrip = 22;
static_assert(kRows[kRoundTrip].name == "tcp");
constexpr Target kCrowdedRatio{2};

constexpr std::string_view kUsage = R"(usage: tools/bench/run [OPTION...]
  --rows NAME,...       which rows to measure (default: all)
  --network             measure only the network's rows, from tcp on
  --runtimes NAME,...   of native, cordon and gvisor (default: all)
  --runs COUNT          how many measurements each median is taken from (default: 5)
  --quick               do a hundredth of the work once, only to see that everything runs

Native is bubblewrap on the same root. gVisor is $RUNSC, or runsc on the PATH.

Rows:
)";

constexpr std::string_view kRunscAdvice =
    "Download Debian 13's runsc package (20240729; the program is static and runs on Debian 12), "
    "unpack it with `dpkg -x runsc_*.deb DIR` and set RUNSC=DIR/usr/bin/runsc, or leave gVisor out "
    "with `--runtimes native,cordon`";

struct Options {
  std::vector<size_t> rows;
  std::vector<size_t> runtimes;
  int runs = 5;
  int percent = 100;
  bool help = false;

  [[nodiscard]] int scaled(int amount) const { return (amount * percent + 99) / 100; }
};

// Of each runtime, in the row's unit. Empty if it was not measured.
using Figures = std::array<std::optional<double>, kRuntimeNames.size()>;

std::string environment(const char* name, const char* fallback) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

// The indexes in `names` of a list's items, or of everything for an empty list.
Outcome<std::vector<size_t>> choose(std::string_view list,
                                    std::span<const std::string_view> names) {
  std::vector<size_t> chosen;
  for (size_t index = 0; list.empty() && index < names.size(); ++index) chosen.push_back(index);
  while (!list.empty()) {
    const std::string_view item = list.substr(0, list.find(','));
    list.remove_prefix(std::min(list.size(), item.size() + 1));
    const auto found = std::find(names.begin(), names.end(), item);
    if (found == names.end()) return Failure{fmt::format("'{}' is unknown; see --help", item)};
    chosen.push_back(static_cast<size_t>(found - names.begin()));
  }
  return chosen;
}

Outcome<Options> parse_options(int count, char** arguments) {
  constexpr std::array<option, 7> kKnown{{{"rows", required_argument, nullptr, 'r'},
                                          {"network", no_argument, nullptr, 'w'},
                                          {"runtimes", required_argument, nullptr, 't'},
                                          {"runs", required_argument, nullptr, 'n'},
                                          {"quick", no_argument, nullptr, 'q'},
                                          {"help", no_argument, nullptr, 'h'}}};
  Options options;
  std::string_view rows;
  std::string_view runtimes;
  bool only_network = false;
  for (int key = 0; (key = getopt_long(count, arguments, "h", kKnown.data(), nullptr)) != -1;) {
    switch (key) {
      case 'r': rows = optarg; break;
      case 'w': only_network = true; break;
      case 't': runtimes = optarg; break;
      case 'n': options.runs = std::atoi(optarg); break;
      case 'q': options.runs = options.percent = 1; break;
      case 'h': options.help = true; break;
      default: return Failure{"see --help"};
    }
  }
  if (optind != count) return Failure{"there are only options; see --help"};
  if (options.runs < 1) return Failure{"--runs takes a number from 1 up"};
  if (only_network && !rows.empty()) return Failure{"give --rows or --network, not both"};
  std::vector<std::string_view> row_names;
  row_names.reserve(kRows.size());
  for (const Row& row : kRows) row_names.push_back(row.name);
  options.rows = TRY(choose(rows, row_names));
  if (only_network) std::erase_if(options.rows, [](size_t index) { return index < kRoundTrip; });
  options.runtimes = TRY(choose(runtimes, kRuntimeNames));
  return options;
}

// The absolute path of a runsc that is a fair peer. Older builds lack the systrap platform.
Outcome<std::string> find_runsc() {
  constexpr uint64_t kOldestRelease = 20240729;
  const auto path = run({"sh", "-c", "command -v \"$0\"", environment("RUNSC", "runsc")});
  const auto version = path.ok() ? run({*path, "--version"}) : path;
  if (!version.ok()) return Failure{fmt::format("there is no runsc to run. {}", kRunscAdvice)};
  const size_t date = std::min(version->find("20"), version->size());
  if (std::strtoull(version->substr(date).c_str(), nullptr, 10) < kOldestRelease) {
    return Failure{fmt::format("{} ({}) is too old to be a fair peer, as Debian 12's is. {}", *path,
                               *version, kRunscAdvice)};
  }
  return *path;
}

// What goes before a command to run it in the current directory, on the host's root, with a private
// /tmp and no network.
Outcome<Command> launcher_for(size_t runtime) {
  if (runtime == kCordon) return Command{environment("CORDON", "cordon"), "do", "--"};
  if (runtime == kNative) {
    return Command{
        "bwrap",  "--unshare-all", "--die-with-parent", "--ro-bind", "/", "/", "--dev", "/dev",
        "--proc", "/proc",         "--tmpfs",           "/tmp"};
  }
  Command command{TRY(find_runsc()), "--platform=systrap", "--network=none", "--ignore-cgroups"};
  if (geteuid() != 0) command.emplace_back("--rootless");
  command.push_back(fmt::format("--root={}/runsc", environment("PWD", ".")));
  command.insert(command.end(), {"do", "--quiet"});
  return command;
}

Command operator+(Command first, const Command& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

double milliseconds_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) * 1e3 + static_cast<double>(now.tv_nsec) / 1e6;
}

// Starts `count` copies of a shell script, and waits until each has got that far.
Outcome<std::vector<Child>> start_many(const Command& launcher, int64_t count,
                                       const std::string& script) {
  std::vector<Child> children;
  for (; count > 0; --count) {
    children.push_back(
        TRY(Child::start(launcher + Command{"/bin/sh", "-c", "echo up; " + script})));
    if (children.back().read_line() != "up") return Failure{"a process did not start"};
  }
  return children;
}

Outcome<double> read_figure(const Command& command) {
  const std::string line = TRY(run(command));
  const double figure = std::strtod(line.c_str(), nullptr);
  if (figure <= 0) return Failure{fmt::format("'{}' is not a figure", line)};
  return figure;
}

Outcome<double> measure_start_up(const Command& launcher, int count) {
  std::vector<double> times;
  for (; count > 0; --count) {
    const double start = milliseconds_now();
    TRY(run(launcher + Command{"/bin/true"}));
    times.push_back(milliseconds_now() - start);
  }
  return median(times);
}

Outcome<double> measure_idle_memory(const Command& launcher, int count) {
  const auto sandboxes = TRY(start_many(launcher, count, "exec sleep 120"));
  sleep(1);  // For the last exec, and whatever a runtime tidies up after it.
  return static_cast<double>(TRY(memory_of_descendants())) / 1e6 / count;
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

Outcome<double> measure(const Row& row, const Command& launcher, const Options& options) {
  const std::string duration = std::to_string(options.scaled(500));
  switch (row.method) {
    case Method::kStartUp: return measure_start_up(launcher, options.scaled(20));
    case Method::kIdleMemory: return measure_idle_memory(launcher, options.scaled(20));
    case Method::kOperation:
      return read_figure(launcher + Command{"./micro", std::string(row.name), duration});
    case Method::kBusyOperation: {
      const auto rivals = TRY(start_many({}, sysconf(_SC_NPROCESSORS_ONLN), "while :; do :; done"));
      return read_figure(launcher + Command{"./micro", "syscall", duration});
    }
    case Method::kLoopback:
      return read_figure(launcher + Command{"./tcp", std::string(row.name), duration});
    case Method::kCrowdedLoopback: {
      const std::string count = std::to_string(options.scaled(10'000));
      return read_figure(launcher + Command{"./tcp", std::string(row.name), duration, count});
    }
    case Method::kConnections:
      return read_figure(launcher +
                         Command{"./tcp", "connect", std::to_string(options.scaled(100'000))});
    case Method::kThroughput:
      return read_figure(through_gateway(launcher, row.name, options.scaled(1024)));
    case Method::kWakeUps: return measure_wake_ups(launcher, options.scaled(10));
    case Method::kJob: break;
  }
  const Command job{"./jobs", std::string(row.name), std::to_string(options.percent)};
  return TRY(read_figure(launcher + job)) / 1e3;
}

// The runtimes take turns, so that a slow spell of the machine falls on all of them.
Outcome<Figures> measure_row(const Row& row, std::span<const Command> launchers,
                             const Options& options) {
  std::vector<size_t> runtimes = options.runtimes;
  if (row.method == Method::kThroughput || row.method == Method::kWakeUps) {
    std::erase_if(runtimes, [](size_t runtime) { return runtime != kCordon; });
  }
  const bool once = row.method == Method::kIdleMemory || row.method == Method::kConnections ||
                    row.method == Method::kWakeUps;
  std::array<std::vector<double>, kRuntimeNames.size()> samples;
  for (int run = once ? 1 : options.runs; run > 0; --run) {
    for (const size_t runtime : runtimes) {
      const auto sample = measure(row, launchers[runtime], options);
      if (!sample.ok()) {
        return Failure{
            fmt::format("{} on {}: {}", row.name, kRuntimeNames[runtime], sample.error().message)};
      }
      samples[runtime].push_back(*sample);
      // A sandbox's last processes may outlast its launcher, and must not count against the next.
      while (wait(nullptr) > 0) continue;
    }
  }
  Figures figures;
  for (const size_t runtime : runtimes) figures[runtime] = median(samples[runtime]);
  return figures;
}

std::string_view unit_of(const Row& row) {
  switch (row.method) {
    case Method::kIdleMemory: return "MB";
    case Method::kStartUp:
    case Method::kJob: return "ms";
    case Method::kThroughput: return "Gbit/s";
    case Method::kWakeUps: return "times";
    default: return "µs";
  }
}

std::optional<double> ratio(std::optional<double> figure, std::optional<double> base) {
  return figure && base ? std::optional(*figure / *base) : std::nullopt;
}

std::string cell(std::optional<double> figure) {
  return figure ? fmt::format("{:.{}f}", *figure, *figure < 10 ? 2 : *figure < 100 ? 1 : 0) : "-";
}

std::string verdict(const Target& target, std::string_view unit, const Figures& figures) {
  const auto& [limit, peer, is_floor] = target;
  if (!limit) return "";
  std::string goal = fmt::format("  {} {} {}", is_floor ? "≥" : "≤", *limit,
                                 peer ? fmt::format("× {}", kRuntimeNames[*peer]) : unit);
  const std::optional<double> figure = ratio(figures[kCordon], peer ? figures[*peer] : 1);
  if (!figure) return goal;
  return goal + ((is_floor ? *figure >= *limit : *figure <= *limit) ? ": met" : ": MISSED");
}

constexpr std::string_view kLine = "{:<31}{:>6}{:>9}{:>9}{:>9}{:>15}{:>15}{:>15}{}\n";

void print_line(std::string_view label, std::string_view unit, const Figures& shown,
                const Figures& compared, std::string_view verdict) {
  fmt::print(kLine, label, unit, cell(shown[kNative]), cell(shown[kCordon]), cell(shown[kGvisor]),
             cell(ratio(compared[kCordon], compared[kNative])),
             cell(ratio(compared[kGvisor], compared[kNative])),
             cell(ratio(compared[kCordon], compared[kGvisor])), verdict);
  std::fflush(stdout);
}

void print_slowdown(Figures crowded, const Figures& plain) {
  for (size_t runtime = 0; runtime < crowded.size(); ++runtime) {
    crowded[runtime] = ratio(crowded[runtime], plain[runtime]);
  }
  print_line("  ÷ the plain round trip", "×", crowded, {}, verdict(kCrowdedRatio, "×", crowded));
}

Figures geometric_mean(const std::vector<Figures>& rows, const Options& options) {
  Figures mean;
  for (const size_t runtime : options.runtimes) {
    double logarithms = 0;
    for (const Figures& row : rows) logarithms += std::log(*row[runtime]);
    mean[runtime] = std::exp(logarithms / static_cast<double>(rows.size()));
  }
  return mean;
}

Outcome<void> benchmark(const Options& options) {
  std::array<Command, kRuntimeNames.size()> launchers;
  for (const size_t runtime : options.runtimes) launchers[runtime] = TRY(launcher_for(runtime));
  // The distribution's programs, with none of the caller's settings.
  clearenv();
  setenv("PATH", "/usr/bin:/bin", 1);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  TRY(run({"./jobs", "prepare", std::to_string(options.percent)}));

  fmt::print(kLine, "", "", "native", "Cordon", "gVisor", "Cordon/native", "gVisor/native",
             "Cordon/gVisor", "  target");
  std::vector<Figures> work;
  std::optional<Figures> round_trip;
  for (const size_t index : options.rows) {
    const Row& row = kRows[index];
    const Figures figures = TRY(measure_row(row, launchers, options));
    print_line(row.description, unit_of(row), figures, figures,
               verdict(row.target, unit_of(row), figures));
    if (index == kRoundTrip) round_trip = figures;
    if (row.method == Method::kCrowdedLoopback) {
      if (!round_trip) round_trip = TRY(measure_row(kRows[kRoundTrip], launchers, options));
      print_slowdown(figures, *round_trip);
    }
    const bool is_work = row.method == Method::kOperation || row.method == Method::kJob;
    if (is_work && index < kRoundTrip) work.push_back(figures);
  }
  if (work.size() > 1) {
    const std::string label = fmt::format("geometric mean of {}", work.size());
    print_line(label, "", {}, geometric_mean(work, options), "");
  }
  return {};
}

Outcome<void> obey(int count, char** arguments) {
  const Options options = TRY(parse_options(count, arguments));
  if (!options.help) return benchmark(options);
  fmt::print("{}", kUsage);
  for (const Row& row : kRows) fmt::print("  {:<12}{}\n", row.name, row.description);
  return {};
}

}  // namespace
}  // namespace cordon::bench

int main(int count, char** arguments) {
  const auto outcome = cordon::bench::obey(count, arguments);
  if (!outcome.ok()) cordon::log_line(outcome.error().message);
  return outcome.ok() ? 0 : 1;
}
