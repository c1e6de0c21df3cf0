#pragma once

#include <cstdint>
#include <functional>

#include "platform/base/result.h"

namespace cordon {

// A limit on something that the sentry holds for the guest.
class Budget {
 public:
  Budget(uint64_t limit, Errno exhausted, std::function<void()> on_first_refusal = {})
      : limit_(limit), exhausted_(exhausted), on_first_refusal_(std::move(on_first_refusal)) {}
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

  [[nodiscard]] uint64_t limit() const { return limit_; }
  // What is held already stays, even past it.
  void set_limit(uint64_t limit) { limit_ = limit; }
  [[nodiscard]] uint64_t used() const { return used_; }
  [[nodiscard]] uint64_t left() const { return used_ < limit_ ? limit_ - used_ : 0; }
  [[nodiscard]] uint64_t peak() const { return peak_; }
  void forget_peak() { peak_ = used_; }
  // The error for a guest that asks for more than is left.
  Errno refuse() {
    if (on_first_refusal_) std::exchange(on_first_refusal_, nullptr)();
    return exhausted_;
  }

 private:
  friend class Charge;

  uint64_t limit_;
  uint64_t used_ = 0;
  uint64_t peak_ = 0;
  Errno exhausted_;
  std::function<void()> on_first_refusal_;
};

// A share of a budget, given back on destruction. Keep one beside whatever the guest can multiply
// or grow, and raise it before allocating.
class Charge {
 public:
  explicit Charge(Budget& budget) : budget_(&budget) {}
  static Result<Charge> of(Budget& budget, uint64_t amount) {
    Charge charge(budget);
    TRY(charge.resize(amount));
    return charge;
  }
  Charge(Charge&& other) noexcept
      : budget_(other.budget_), amount_(std::exchange(other.amount_, 0)) {}
  Charge& operator=(Charge&& other) noexcept {
    std::swap(budget_, other.budget_);
    std::swap(amount_, other.amount_);
    return *this;
  }
  ~Charge() { budget_->used_ -= amount_; }

  [[nodiscard]] uint64_t amount() const { return amount_; }
  // Shrinking always succeeds.
  Result<void> resize(uint64_t amount) {
    if (amount > amount_ && amount - amount_ > budget_->left()) return budget_->refuse();
    overdraw(amount);
    return {};
  }
  // Resizes even past the limit. Only for what was charged when it came in, and is now on the move.
  void overdraw(uint64_t amount) {
    budget_->used_ = budget_->used_ - amount_ + amount;
    if (budget_->used_ > budget_->peak_) budget_->peak_ = budget_->used_;
    amount_ = amount;
  }

 private:
  Budget* budget_;
  uint64_t amount_ = 0;
};

}  // namespace cordon
