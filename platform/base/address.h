#pragma once

#include <compare>
#include <cstdint>
#include <optional>

namespace cordon {

// An address in a guest's memory. It cannot be dereferenced.
struct Address {
  uint64_t value = 0;

  [[nodiscard]] constexpr bool is_null() const { return value == 0; }
  constexpr auto operator<=>(const Address&) const = default;
  constexpr Address operator+(uint64_t offset) const { return {value + offset}; }
  constexpr Address operator-(uint64_t offset) const { return {value - offset}; }
  constexpr uint64_t operator-(Address other) const { return value - other.value; }
};

// The guest addresses from `start` up to, but not including, `end`.
struct Range {
  Address start;
  Address end;

  // Nothing if the range would wrap around.
  static constexpr std::optional<Range> sized(Address start, uint64_t size) {
    return start + size < start ? std::nullopt : std::optional(Range{start, start + size});
  }

  [[nodiscard]] constexpr uint64_t size() const { return end - start; }
  [[nodiscard]] constexpr bool empty() const { return start >= end; }
  [[nodiscard]] constexpr bool contains(Address at) const { return start <= at && at < end; }
  [[nodiscard]] constexpr bool contains(Range other) const {
    return start <= other.start && other.end <= end;
  }
  [[nodiscard]] constexpr Range clipped_to(Range other) const {
    return {start < other.start ? other.start : start, end < other.end ? end : other.end};
  }
  [[nodiscard]] constexpr bool overlaps(Range other) const { return !clipped_to(other).empty(); }
  constexpr bool operator==(const Range&) const = default;
};

}  // namespace cordon
