// Learns how the host's clocks go with the counter, from readings taken only when a clock is
// wanted.
#pragma once

#include <functional>

#include "kvm/clock/page.h"

namespace cordon::kvm {

using Counter = std::function<uint64_t()>;

// Each forecast starts no lower than the one before could have reached. So a monotonic clock never
// steps back, whoever is still reading the old one. A clock that is behind the host's steps forward
// to it, and one that is ahead runs slower until they meet.
//
// A counter that steps back without leaving the current forecast goes unseen. A reset takes it far
// outside.
class Forecaster {
 public:
  Forecaster(platform::Host& native, Counter counter);

  // Its bases are the time now, even if it has no span. One thread at a time may call.
  const Forecast& renew();

 private:
  struct Sample {
    uint64_t counter;   // Just after `monotonic` was read.
    uint64_t width;     // The ticks that it all took.
    Duration earliest;  // The monotonic clock before the others were read.
    Duration raw;
    Duration realtime;
    Duration boottime;
    Duration monotonic;
  };

  Sample take_sample();
  uint64_t learn(const Sample& sample);
  [[nodiscard]] ClockLine steer(Clock clock, Duration host_time, uint64_t host_slope,
                                uint64_t span) const;

  platform::Host& native_;
  Counter counter_;
  std::optional<Sample> anchor_;  // Where the next measurement of the slopes starts.
  uint64_t monotonic_slope_ = 0;
  uint64_t raw_slope_ = 0;
  Duration validity_;
  // On the host, these two clocks are the monotonic one plus an offset that changes only in steps.
  Duration realtime_offset_;
  Duration boottime_offset_;
  Forecast forecast_;
};

}  // namespace cordon::kvm
