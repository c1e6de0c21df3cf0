#pragma once

#include <algorithm>
#include <atomic>

#include "platform/stub/handoff.h"

namespace cordon::platform::seccomp {

// Decides, for a whole sandbox, whether waiters should yield. A yield is cheaper than a sleep,
// unless it hands a whole time slice to a busy process. That happens now and then in any parallel
// build, and costs little there. So yielding stops only when it has been losing more than it saves.
//
// Threads race on this, and guests can lie to it. Either affects only the speed.
class YieldPolicy {
 public:
  [[nodiscard]] bool allows() const { return __builtin_ia32_rdtsc() >= resumes_at_; }

  // After each syscall during which yielding was allowed.
  void record(uint64_t lateness) {
    const uint64_t old = debt_.load(std::memory_order_relaxed);
    const uint64_t debt = std::max(old + std::min(lateness, kMaxLoss), kAllowance) - kAllowance;
    if (debt != old) debt_.store(std::min(debt, kMaxDebt), std::memory_order_relaxed);
    if (debt > kMaxDebt) resumes_at_ = __builtin_ia32_rdtsc() + kRest;
  }

 private:
  static constexpr uint64_t kAllowance = 60 * stub::kMicrosecond;  // For each call.
  static constexpr uint64_t kMaxLoss = 4'000 * stub::kMicrosecond;
  static constexpr uint64_t kMaxDebt = 20'000 * stub::kMicrosecond;
  static constexpr uint64_t kRest = 250'000 * stub::kMicrosecond;

  std::atomic<uint64_t> debt_ = 0;
  std::atomic<uint64_t> resumes_at_ = 0;
};

}  // namespace cordon::platform::seccomp
