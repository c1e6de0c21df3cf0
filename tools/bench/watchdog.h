// The outer cap on a measurement's time, threads and memory.
#pragma once

#include <cstdint>
#include <future>

#include "platform/base/result.h"

namespace cordon::bench {

// Of the whole host. That is cheap to read, and includes what the kernel holds for a sandbox.
struct Load {
  static Outcome<Load> now();

  uint64_t threads = 0;
  uint64_t available_bytes = 0;
};

// Looks ten times a second, and once a cap is passed kills every process below this one. Resource
// limits would not do: they do not bind root, and have no total for memory.
class Watchdog {
 public:
  static constexpr int kUsualSeconds = 180;
  static constexpr uint64_t kMaxNewThreads = 20'000;

  // The cap on memory is half of what was available `before`.
  Watchdog(Load before, int seconds);

  // Must be called. Fails if a cap was passed, and says which.
  Outcome<void> stop();

 private:
  std::promise<void> stop_;
  std::future<Outcome<void>> verdict_;
};

}  // namespace cordon::bench
