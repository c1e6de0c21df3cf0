// The driver's command line.
#pragma once

#include "tools/bench/rows.h"

namespace cordon::bench {

// Unless --runs is given, a row has this many runs, but starts no other once it has taken this
// long.
constexpr int kDefaultRuns = 5;
constexpr int kSecondsPerRow = 10;

struct Options {
  std::vector<const Row*> rows;
  std::vector<Runtime> runtimes;
  std::optional<int> runs;
  std::string chart;
  int percent = 100;
  bool help = false;

  [[nodiscard]] int scaled(int amount) const { return (amount * percent + 99) / 100; }
};

Outcome<Options> parse_options(int count, char** arguments);
void print_help();

}  // namespace cordon::bench
