// Holds a sandbox to its limits on time, memory and CPU time. It has a thread of its own, because
// the guest can keep the launcher's waiting, on a terminal or a full pipe.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "tools/cordon/sandbox/doze.h"
#include "tools/cordon/sandbox/limits.h"
#include "tools/cordon/sandbox/meter.h"

namespace cordon::sandbox {

class Warden {
 public:
  struct Duties {
    std::optional<Duration> time;
    std::optional<uint64_t> memory;
    bool has_memory_ceiling = false;
    std::optional<uint64_t> millicpus;  // Only if no cgroup sees to it.
    uint32_t cpu_count = 1;
    // Sends the request to the sentry if that needs no waiting. Called on the warden's thread.
    std::function<void(const control::MemoryUse&)> tell;
  };

  // `sentry` leads a process group. Destroy this before reaping it.
  Warden(pid_t sentry, Duties duties);
  ~Warden();

  // Stops the sentry and every guest, or lets them go on.
  void hold(bool held);
  [[nodiscard]] Overrun overrun() const { return overrun_; }

 private:
  // The reasons for which the sandbox may be stopped.
  enum Reason : uint8_t { kHeld = 1, kInDebt = 2, kMeasuring = 4 };

  void keep_watch();
  [[nodiscard]] bool may_doze(const Meter& meter) const;
  // These return how long until they are next due.
  Duration check_memory(Meter& meter);
  Duration ration_cpu(Meter& meter);
  Meter::Memory measure_exactly(Meter& meter, const Meter::Memory& rough);
  void reclaim(Meter::Memory memory);
  void stop_for(Reason reason, bool stopped);
  void kill_for(Overrun overrun);

  pid_t sentry_;
  Duties duties_;
  std::mutex mutex_;
  std::condition_variable dismissed_;
  bool is_dismissed_ = false;
  Doze doze_;
  unsigned reasons_ = 0;
  std::atomic<Overrun> overrun_ = Overrun::kNone;

  // The thread's own.
  struct {
    Duration exact_cost;
    std::optional<Duration> over_since;
    Duration asked_at;
    uint64_t asked_with = 0;
    uint64_t told = 0;
  } memory_;
  struct {
    Duration checked_at;
    Duration used;
    Duration credit;
  } cpu_;
  std::thread thread_;
};

}  // namespace cordon::sandbox
