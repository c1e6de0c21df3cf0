#pragma once

#include <compare>
#include <cstdint>

namespace cordon {

// A length of time, or a reading of a clock. Arithmetic saturates, so a guest may ask for any
// timeout and get "forever".
class Duration {
 public:
  constexpr Duration() = default;
  static constexpr Duration nanoseconds(int64_t count) { return Duration(count); }
  static constexpr Duration microseconds(int64_t count) { return Duration(count) * 1'000; }
  static constexpr Duration milliseconds(int64_t count) { return Duration(count) * 1'000'000; }
  static constexpr Duration seconds(int64_t count) { return Duration(count) * 1'000'000'000; }
  static constexpr Duration forever() { return Duration(INT64_MAX); }

  [[nodiscard]] constexpr int64_t in_nanoseconds() const { return count_; }
  [[nodiscard]] constexpr int64_t in_seconds() const { return count_ / 1'000'000'000; }
  [[nodiscard]] constexpr int64_t subsecond_nanoseconds() const { return count_ % 1'000'000'000; }
  [[nodiscard]] constexpr bool is_zero() const { return count_ == 0; }

  constexpr auto operator<=>(const Duration&) const = default;
  constexpr Duration operator+(Duration other) const {
    int64_t sum = 0;
    return __builtin_add_overflow(count_, other.count_, &sum) ? limit(count_ > 0) : Duration(sum);
  }
  constexpr Duration operator-(Duration other) const {
    int64_t rest = 0;
    return __builtin_sub_overflow(count_, other.count_, &rest) ? limit(count_ >= 0)
                                                               : Duration(rest);
  }
  constexpr Duration operator*(int64_t factor) const {
    int64_t product = 0;
    const bool overflow = __builtin_mul_overflow(count_, factor, &product);
    return overflow ? limit((count_ > 0) == (factor > 0)) : Duration(product);
  }
  // `other` is positive.
  constexpr int64_t operator/(Duration other) const { return count_ / other.count_; }
  constexpr Duration& operator+=(Duration other) { return *this = *this + other; }

 private:
  constexpr explicit Duration(int64_t count) : count_(count) {}
  static constexpr Duration limit(bool upper) { return Duration(upper ? INT64_MAX : INT64_MIN); }

  int64_t count_ = 0;
};

}  // namespace cordon
