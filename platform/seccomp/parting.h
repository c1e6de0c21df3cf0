#pragma once

#include <algorithm>
#include <cstdint>

namespace cordon::platform::seccomp {

// A guest thread and its sentry thread that share a CPU pay two switches for each call, and as long
// as they only yield to each other the host leaves them there, however idle the other CPUs are. It
// looks for a better place when it wakes a thread. So the sentry's sleeps now and then, and less
// and less often while that does not part them.
class Parting {
 public:
  // Once for each call.
  bool is_time_to_sleep(bool share_a_cpu) {
    if (!share_a_cpu) {
      interval_ = std::max(interval_ - 1, kShortest);
      calls_ = 0;
      return false;
    }
    if (++calls_ < interval_) return false;
    calls_ = 0;
    interval_ = std::min(2 * interval_, kLongest);
    return true;
  }

 private:
  static constexpr uint32_t kShortest = 2;
  static constexpr uint32_t kLongest = 32;

  uint32_t calls_ = 0;
  uint32_t interval_ = kShortest;
};

}  // namespace cordon::platform::seccomp
