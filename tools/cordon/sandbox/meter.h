// Measures a sentry and its stubs from outside, by what the host's /proc says of them.
#pragma once

#include <sys/types.h>

#include <map>
#include <string_view>
#include <vector>

#include "platform/base/duration.h"

namespace cordon::sandbox {

Duration monotonic_now();
inline Duration next_multiple(Duration time, Duration period) {
  return period * (time / period + 1);
}

class Meter {
 public:
  // A stub's address space.
  struct Holder {
    pid_t pid;
    int32_t inner_pid;  // As the sentry knows it.
    uint64_t size;
  };

  // Anonymous and shared memory, swapped out or not, and page tables. The page cache is left out,
  // since the host can take that back.
  struct Memory {
    uint64_t total = 0;
    std::vector<Holder> holders;
  };

  // While this stays the same, none of them has run. Nor can there be others, with nobody to fork.
  struct Activity {
    [[nodiscard]] bool is_current() const;
    bool operator==(const Activity&) const = default;

    std::vector<pid_t> pids;
    Duration cpu_time;
  };

  // `sentry` leads the process group of its stubs, and has not been reaped.
  explicit Meter(pid_t sentry);

  // Finds the stubs. The measurements below are of those that this last found.
  void take_census();
  [[nodiscard]] const Activity& activity() const { return activity_; }
  // For how long that had been the same when the census began.
  [[nodiscard]] Duration stillness() const { return stillness_; }

  // Counts a page once for each address space that shares it. That is cheap, and never too little.
  Memory rough_memory();
  // Counts it once in all, which takes as long as walking every page table.
  [[nodiscard]] Memory exact_memory(const Memory& rough) const;
  // Including that of processes that have ended. It never goes back.
  Duration cpu_time();

 private:
  enum class Kind : uint8_t { kUnknown, kControlThread, kGuestThread };

  [[nodiscard]] Kind classify(pid_t pid, std::string_view status) const;
  void measure_memory_files();

  pid_t sentry_;
  uint64_t own_filters_;
  dev_t memory_device_ = 0;
  std::map<pid_t, Kind> stubs_;
  uint64_t memory_files_ = 0;
  Duration files_due_;
  Duration cpu_time_;
  Activity activity_;
  Duration active_at_;
  Duration stillness_;
};

}  // namespace cordon::sandbox
