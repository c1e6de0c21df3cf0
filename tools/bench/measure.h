// One measurement of one row on one runtime.
#pragma once

#include "tools/bench/options.h"

namespace cordon::bench {

struct Sample {
  double figure = 0;     // In the row's unit.
  double megabytes = 0;  // Of a fleet.
  // Of a job, as `jobs` prints them.
  double exits = 0;
  double faults = 0;
  double cores = 0;
};

// These run under a Watchdog, and leave no process behind.
Outcome<void> try_launcher(const Command& launcher);
Outcome<Sample> measure(const Row& row, const Command& launcher, const Options& options);

// There must be a value.
double median(std::vector<double> values);

}  // namespace cordon::bench
