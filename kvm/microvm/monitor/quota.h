#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "platform/base/result.h"

namespace cordon::microvm {

// Limits how much of one thing, such as threads or bytes, exists at once. Any thread may use it.
class Quota {
  struct GiveBack {
    uint64_t amount;
    void operator()(Quota* quota) const { quota->left_ += amount; }
  };

 public:
  // Keep one in each object.
  using Share = std::unique_ptr<Quota, GiveBack>;

  Quota(uint64_t limit, Errno exhausted) : left_(limit), exhausted_(exhausted) {}

  Result<Share> take(uint64_t amount = 1) {
    for (uint64_t left = left_; left >= amount;) {
      if (left_.compare_exchange_weak(left, left - amount)) return Share(this, {amount});
    }
    return exhausted_;
  }

 private:
  std::atomic<uint64_t> left_;
  Errno exhausted_;
};

}  // namespace cordon::microvm
