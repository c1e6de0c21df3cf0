#pragma once

#include <sys/resource.h>

#include <array>
#include <cstdint>

namespace cordon::sentry {

inline constexpr uint64_t kUnlimited = ~uint64_t{0};
// No RLIMIT_NOFILE exceeds this.
inline constexpr uint64_t kMaxOpenFiles = 1 << 20;

struct Limit {
  uint64_t soft = kUnlimited;
  uint64_t hard = kUnlimited;
};

// Indexed by RLIMIT_*.
using Limits = std::array<Limit, RLIM_NLIMITS>;

// What Linux gives its first process, but for core dumps, which Cordon never writes.
Limits default_limits();

}  // namespace cordon::sentry
