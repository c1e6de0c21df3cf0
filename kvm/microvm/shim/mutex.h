#pragma once

#include <atomic>

#include "kvm/microvm/shim/monitor_call.h"

namespace cordon::microvm::shim {

// It leaves the VM only when two threads meet.
class Mutex {
 public:
  class [[nodiscard]] Guard {
   public:
    explicit Guard(Mutex& mutex) : state_(mutex.state_) {
      State expected = kFree;
      if (state_.compare_exchange_strong(expected, kHeld)) return;
      while (state_.exchange(kWanted) != kFree) {
        call_monitor(Call::kWait, &state_, kWanted, kNoDeadline);
      }
    }
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
    ~Guard() {
      if (state_.exchange(kFree) == kWanted) call_monitor(Call::kWake, &state_, 1);
    }

   private:
    enum State : uint32_t { kFree, kHeld, kWanted };
    friend class Mutex;

    std::atomic<State>& state_;
  };

 private:
  std::atomic<Guard::State> state_ = Guard::kFree;
};

}  // namespace cordon::microvm::shim
