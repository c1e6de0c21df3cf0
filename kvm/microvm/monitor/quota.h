#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "platform/base/result.h"

namespace cordon::microvm {

// Limits how many objects of one kind exist at once. Any thread may use it.
class Quota {
  struct GiveBack {
    void operator()(Quota* quota) const { ++quota->left_; }
  };

 public:
  // Keep one in each object.
  using Share = std::unique_ptr<Quota, GiveBack>;

  explicit Quota(uint32_t limit) : left_(limit) {}

  Result<Share> take() {
    for (uint32_t left = left_; left != 0;) {
      if (left_.compare_exchange_weak(left, left - 1)) return Share(this);
    }
    return Errno{EAGAIN};
  }

 private:
  std::atomic<uint32_t> left_;
};

}  // namespace cordon::microvm
