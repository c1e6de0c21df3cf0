#pragma once

#include <algorithm>
#include <optional>

#include "platform/base/duration.h"

namespace cordon::net {

// How long the peer takes to answer: RFC 6298, with Linux's bounds.
class RoundTrip {
 public:
  void add(Duration sample) {
    const int64_t time = sample.in_nanoseconds();
    if (!mean_) deviation_ = time / 2;
    const int64_t error = time - mean_.value_or(time);
    if (mean_) deviation_ += (std::abs(error) - deviation_) / 4;
    mean_ = mean_.value_or(time) + error / 8;
  }

  [[nodiscard]] Duration mean() const { return mean_ ? Duration::nanoseconds(*mean_) : kUnknown; }

  // It doubles with each one that has gone by.
  [[nodiscard]] Duration timeout(uint32_t earlier) const {
    const Duration margin = std::max(Duration::nanoseconds(4 * deviation_), kLeastMargin);
    const Duration first = mean_ ? mean() + margin : kUnknown;
    return std::min(first * (int64_t{1} << std::min(earlier, 16U)), kLongest);
  }

 private:
  static constexpr Duration kUnknown = Duration::seconds(1);
  static constexpr Duration kLeastMargin = Duration::milliseconds(200);
  static constexpr Duration kLongest = Duration::seconds(120);

  std::optional<int64_t> mean_;  // In nanoseconds.
  int64_t deviation_ = 0;
};

}  // namespace cordon::net
