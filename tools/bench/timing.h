// What the benchmark's programs share.
#pragma once

#include <sys/wait.h>

#include <cstdint>
#include <ctime>

#include "platform/base/check.h"

namespace cordon::bench {

inline double microseconds_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) * 1e6 + static_cast<double>(now.tv_nsec) / 1e3;
}

// Batches grow, so that reading the clock costs next to nothing.
template <class F>
double time_each(double duration, F operation) {
  operation();
  const double start = microseconds_now();
  for (uint64_t done = 0;;) {
    const uint64_t batch = done / 4 + 1;
    for (uint64_t count = 0; count < batch; ++count) operation();
    done += batch;
    const double elapsed = microseconds_now() - start;
    if (elapsed >= duration) return elapsed / static_cast<double>(done);
  }
}

inline void reap(pid_t child) {
  int status = -1;
  CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

}  // namespace cordon::bench
