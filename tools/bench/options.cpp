#include "tools/bench/options.h"

#include <getopt.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <set>

#include <fmt/core.h>

namespace cordon::bench {
namespace {

constexpr std::string_view kUsage = R"(usage: tools/bench/run [OPTION...]
  --rows NAME,...       which rows to measure (default: all)
  --network             measure only the network's rows, from tcp on
  --runtimes NAME,...   of native, seccomp, kvm, microvm and gvisor (default: all)
  --runs COUNT          how many measurements each median is taken from (default: {}, or as many as
                        start in a row's first {} seconds; compute always has all)
  --chart FILE          draw the workloads' ratios in FILE, as SVG
  --quick               do a hundredth of the work once, only to see that everything runs

Native is bubblewrap on the same root. gVisor is $RUNSC, or runsc on the PATH. The others are
Cordon's tiers. In the row oci, native is $RUNC, or the runc of Debian's package. A runtime that
cannot start is left out. The status is 1 if a measurement fails.

Under a job are its exits and faults, and its time in a VM over the floor that those set. In
brackets is what a bare VM takes for an exit, a fault and the first touch of a page.

Rows:
)";

// The indexes in `names` of a list's items, or of everything for an empty list. They are in order.
Outcome<std::set<size_t>> choose(std::string_view list, std::span<const std::string_view> names) {
  std::set<size_t> chosen;
  for (size_t index = 0; list.empty() && index < names.size(); ++index) chosen.insert(index);
  while (!list.empty()) {
    const std::string_view item = list.substr(0, list.find(','));
    list.remove_prefix(std::min(list.size(), item.size() + 1));
    const auto found = std::find(names.begin(), names.end(), item);
    if (found == names.end()) return Failure{fmt::format("'{}' is unknown; see --help", item)};
    chosen.insert(static_cast<size_t>(found - names.begin()));
  }
  return chosen;
}

Outcome<std::vector<const Row*>> choose_rows(std::string_view list, bool only_network) {
  if (only_network && !list.empty()) return Failure{"give --rows or --network, not both"};
  std::vector<std::string_view> names;
  for (const Row& row : all_rows()) names.push_back(row.name);
  std::vector<const Row*> rows;
  for (const size_t index : TRY(choose(list, names))) {
    const Row& row = all_rows()[index];
    if (row.is_network() || !only_network) rows.push_back(&row);
  }
  return rows;
}

// Zero for anything but a number.
int count_in(std::string_view text) {
  int count = 0;
  return std::from_chars(text.begin(), text.end(), count).ptr == text.end() ? count : 0;
}

}  // namespace

Outcome<Options> parse_options(int count, char** arguments) {
  constexpr std::array<option, 8> kKnown{{{"chart", required_argument, nullptr, 'c'},
                                          {"rows", required_argument, nullptr, 'r'},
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
      case 'c': options.chart = optarg; break;
      case 'w': only_network = true; break;
      case 't': runtimes = optarg; break;
      case 'n': options.runs = count_in(optarg); break;
      case 'q': options.runs = options.percent = 1; break;
      case 'h': options.help = true; break;
      default: return Failure{"see --help"};
    }
  }
  if (optind != count) return Failure{"there are only options; see --help"};
  if (options.runs.value_or(1) < 1) return Failure{"--runs takes a number from 1 up"};
  options.rows = TRY(choose_rows(rows, only_network));
  for (const size_t index : TRY(choose(runtimes, kRuntimeNames))) {
    options.runtimes.push_back(static_cast<Runtime>(index));
  }
  return options;
}

void print_help() {
  fmt::print(kUsage, kDefaultRuns, kSecondsPerRow);
  for (const Row& row : all_rows()) fmt::print("  {:<12}{}\n", row.name, row.description);
}

}  // namespace cordon::bench
