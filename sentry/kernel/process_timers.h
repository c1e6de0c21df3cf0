#pragma once

#include <array>
#include <map>
#include <memory>

#include "sentry/kernel/clock.h"
#include "sentry/kernel/signals.h"

namespace cordon::sentry {

// A timer that sends a signal, as made by setitimer or timer_create.
class SignalTimer final : public SignalSource {
 public:
  // The signal goes to `thread` if there is one. Without `info` the timer only counts down.
  SignalTimer(Process& process, Clock clock, std::optional<SignalInfo> info,
              std::optional<std::weak_ptr<Task>> thread, Charge charge);
  ~SignalTimer() override { withdraw(); }

  void set(IntervalTimer::Setting setting, bool absolute);
  [[nodiscard]] IntervalTimer::Setting get() const { return timer_.get(); }
  // Of the signal last delivered.
  [[nodiscard]] int32_t overruns() const { return overruns_; }

 private:
  void expire();
  void withdraw();
  void on_dequeue(SignalInfo& info) override;
  [[nodiscard]] bool counts_cpu_time() const override { return timer_.clock().counts_cpu_time(); }

  Process& process_;
  std::optional<SignalInfo> info_;
  std::optional<std::weak_ptr<Task>> thread_;
  Charge charge_;
  IntervalTimer timer_;
  bool pending_ = false;
  int32_t overruns_ = 0;
};

class ProcessTimers {
 public:
  explicit ProcessTimers(Process& process) : process_(process) {}

  // `which` is an ITIMER_*. EINVAL for others.
  Result<SignalTimer*> interval_timer(int32_t which);

  // The id that the next POSIX timer should have. EAGAIN if there are too many.
  Result<int32_t> next_id();
  void add(int32_t id, std::unique_ptr<SignalTimer> timer) { posix_[id] = std::move(timer); }
  // EINVAL if there is none.
  [[nodiscard]] Result<SignalTimer*> find(int32_t id) const;
  void remove(int32_t id) { posix_.erase(id); }
  void delete_posix_timers() { posix_.clear(); }

  // Call when RLIMIT_CPU is set or inherited.
  void enforce_cpu_limit();

 private:
  void cpu_limit_reached();

  Process& process_;
  std::array<std::unique_ptr<SignalTimer>, 3> interval_timers_;
  std::map<int32_t, std::unique_ptr<SignalTimer>> posix_;
  int32_t next_id_ = 0;
  std::optional<IntervalTimer> cpu_limit_;
};

}  // namespace cordon::sentry
