// Measurements of whole sandboxes, from outside: how fast they start, and what they hold.
#pragma once

#include "tools/bench/processes.h"

namespace cordon::bench {

// The milliseconds from the start of `command` to its exit, for each of `count` in a row.
Outcome<std::vector<double>> time_runs(const Command& command, int count);

// Runs /bin/true over and over for that long, with one launcher for each core.
Outcome<double> launches_per_second(const Command& launcher, int milliseconds);

// The mean PSS of `count` sandboxes that sleep at the same time.
Outcome<double> idle_megabytes(const Command& launcher, int count);

// Starts `count` sandboxes without waiting for any, and has each echo a line of its own.
struct Fleet {
  double milliseconds;        // From the first command to the last answer.
  double megabytes;           // The PSS of them all.
  double host_megabytes = 0;  // By how much the host's available memory fell.
};
Outcome<Fleet> run_fleet(const Command& launcher, int count);

// Starts `count` copies of a shell script, and waits until each has got that far.
Outcome<std::vector<Child>> start_scripts(const Command& launcher, int count,
                                          const std::string& script);

}  // namespace cordon::bench
