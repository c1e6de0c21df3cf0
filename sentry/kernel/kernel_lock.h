#pragma once

#include <mutex>

#include "platform/platform.h"

namespace cordon::sentry {

// The lock that lock.h describes.
class KernelLock {
 public:
  explicit KernelLock(platform::Host& host) : host_(host) {}

  void lock() {
    mutex_.lock();
    if (is_timed_) taken_at_ = now();
  }
  bool try_lock() {
    if (!mutex_.try_lock()) return false;
    if (is_timed_) taken_at_ = now();
    return true;
  }
  void unlock() {
    if (is_timed_) {
      time_held_ += now() - taken_at_;
      is_timed_ = taken_at_ < timed_until_;
    }
    mutex_.unlock();
  }

  // For its holder. Counting slows every call, so it goes on only for 10 seconds after each asking.
  Duration time_held() {
    if (!std::exchange(is_timed_, true)) taken_at_ = now();
    timed_until_ = taken_at_ + Duration::seconds(10);
    return time_held_;
  }

 private:
  [[nodiscard]] Duration now() const { return host_.now(platform::Host::Clock::kMonotonic); }

  std::mutex mutex_;
  platform::Host& host_;
  bool is_timed_ = false;
  Duration taken_at_;
  Duration timed_until_;
  Duration time_held_;
};

}  // namespace cordon::sentry
