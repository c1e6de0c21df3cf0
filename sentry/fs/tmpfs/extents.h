#pragma once

#include <cstdint>
#include <map>
#include <optional>

namespace cordon::sentry::tmpfs {

// The bytes of a file from `start` up to, but not including, `end`.
struct Extent {
  uint64_t start = 0;
  uint64_t end = 0;

  [[nodiscard]] uint64_t size() const { return end - start; }
  [[nodiscard]] bool empty() const { return start >= end; }
  bool operator==(const Extent&) const = default;
};

// The parts of a sparse file that take up space. Extents that touch become one.
class ExtentSet {
 public:
  [[nodiscard]] uint64_t total_size() const { return total_size_; }
  [[nodiscard]] size_t count() const { return ends_.size(); }

  // What is left, from `offset` on, of the first extent that ends after it.
  [[nodiscard]] std::optional<Extent> next(uint64_t offset) const;
  // How much `add` would add.
  [[nodiscard]] uint64_t missing_from(Extent wanted) const;
  // The longest start of `wanted` that would add no more than `allowance`.
  [[nodiscard]] Extent affordable_part(Extent wanted, uint64_t allowance) const;

  void add(Extent extent);
  void remove(Extent extent);

 private:
  std::map<uint64_t, uint64_t> ends_;  // By start.
  uint64_t total_size_ = 0;
};

}  // namespace cordon::sentry::tmpfs
