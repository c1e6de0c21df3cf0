#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace cordon::net {

// A part of a stream, by offsets from its start. Unlike sequence numbers, these never wrap.
struct Span {
  [[nodiscard]] bool empty() const { return end <= begin; }
  [[nodiscard]] uint64_t size() const { return empty() ? 0 : end - begin; }
  bool operator==(const Span&) const = default;

  uint64_t begin = 0;
  uint64_t end = 0;
};

// A set of offsets.
class Spans {
 public:
  static constexpr size_t kCapacity = 128;

  [[nodiscard]] bool empty() const { return spans_.empty(); }
  // In order, with gaps between them.
  [[nodiscard]] std::span<const Span> all() const { return spans_; }
  // How much of `span` is not in the set.
  [[nodiscard]] uint64_t missing(Span span) const;
  // The first part of `span` that is not, which may be empty.
  [[nodiscard]] Span first_gap(Span span) const;

  // False if that would make too many.
  bool add(Span span);
  void drop_before(uint64_t offset);
  void clear() { spans_.clear(); }

 private:
  std::vector<Span> spans_;
};

}  // namespace cordon::net
