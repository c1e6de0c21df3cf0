#pragma once

#include <algorithm>

#include "platform/base/budget.h"

namespace cordon::sentry {

// How much more of the host's disk an export takes than it did, by the guest's doing. That is
// charged. Space that the guest frees there can be used there again, but nowhere else.
class Growth {
 public:
  // For an inode and its name, which a file's blocks leave out.
  static constexpr uint64_t kNodeCost = 512;

  explicit Growth(Budget& disk) : disk_(disk), charge_(disk) {}

  [[nodiscard]] uint64_t room() const { return disk_.left() + freed_; }
  Result<void> require(uint64_t size) const {
    if (size > room()) return disk_.refuse();
    return {};
  }

  // These two state what has happened, even past the limit.
  void add(uint64_t size) {
    const uint64_t reused = std::min(size, freed_);
    freed_ -= reused;
    charge_.overdraw(charge_.amount() + size - reused);
  }
  void subtract(uint64_t size) {
    const uint64_t returned = std::min(size, charge_.amount());
    charge_.overdraw(charge_.amount() - returned);
    freed_ += size - returned;
  }

 private:
  Budget& disk_;
  Charge charge_;
  uint64_t freed_ = 0;
};

}  // namespace cordon::sentry
