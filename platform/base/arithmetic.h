#pragma once

#include <concepts>
#include <cstdint>
#include <optional>

namespace cordon {

inline constexpr uint64_t kPageSize = 4096;
inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = 1024 * kKiB;
inline constexpr uint64_t kGiB = 1024 * kMiB;

template <std::integral T>
constexpr std::optional<T> checked_add(T a, std::type_identity_t<T> b) {
  T sum{};
  return __builtin_add_overflow(a, b, &sum) ? std::nullopt : std::optional(sum);
}

template <std::integral T>
constexpr std::optional<T> checked_multiply(T a, std::type_identity_t<T> b) {
  T product{};
  return __builtin_mul_overflow(a, b, &product) ? std::nullopt : std::optional(product);
}

// `alignment` is a power of two. Rounding up wraps to 0 at the top of the range, as Linux's does.
constexpr uint64_t align_down(uint64_t value, uint64_t alignment) {
  return value & ~(alignment - 1);
}
constexpr uint64_t align_up(uint64_t value, uint64_t alignment) {
  return align_down(value + alignment - 1, alignment);
}
constexpr uint64_t page_down(uint64_t value) { return align_down(value, kPageSize); }
constexpr uint64_t page_up(uint64_t value) { return align_up(value, kPageSize); }
constexpr bool page_aligned(uint64_t value) { return value % kPageSize == 0; }

}  // namespace cordon
