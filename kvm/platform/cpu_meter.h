// The CPU time of a guest thread, which is a share of the time of whichever host threads ran it.
#pragma once

#include <ctime>
#include <mutex>
#include <optional>

#include "platform/base/duration.h"

namespace cordon::kvm {

class CpuMeter {
 public:
  // The calling thread's time counts from here until it calls `stop`.
  void start();
  void stop();
  // Any thread may call this.
  Duration read();

 private:
  [[nodiscard]] Duration total() const;

  std::mutex mutex_;
  std::optional<clockid_t> clock_;
  Duration started_at_;
  Duration before_;
};

}  // namespace cordon::kvm
