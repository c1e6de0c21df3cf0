#pragma once

#include <array>
#include <memory>

#include "platform/base/budget.h"
#include "platform/base/bytes.h"
#include "platform/base/function_ref.h"

namespace cordon {

// These copy as much of a piece as they can, and say how much that was.
using Filler = FunctionRef<Result<size_t>(MutableBytes)>;
using Drainer = FunctionRef<Result<size_t>(Bytes)>;

// A queue of bytes. The owner decides how many may wait.
//
// They lie in one ring, so a transfer takes at most two copies. The ring is charged to a budget,
// grows as data arrives, and is given back when the data has gone.
class ByteRing {
 public:
  explicit ByteRing(Budget& budget) : charge_(budget) {}

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  // `index` is less than `size()`.
  [[nodiscard]] std::byte operator[](size_t index) const;

  // Both stop at the first copy that falls short, and give its error only if nothing was copied.
  // Appends up to `limit` bytes.
  Result<size_t> fill(size_t limit, Filler filler);
  // Shows up to `limit` bytes, from `offset` on.
  Result<size_t> show(size_t offset, size_t limit, Drainer drainer) const;

  // Appends bytes that come from another ring, even if that overdraws the budget.
  void take_over(Bytes bytes);

  // `count` is at most `size()`.
  void drop(size_t count);
  void drop_back(size_t count);
  void clear() { drop(size_); }

 private:
  [[nodiscard]] size_t capacity() const { return charge_.amount(); }
  [[nodiscard]] size_t capacity_for(size_t extra) const;
  // The one or two pieces of the ring that hold `size` bytes from `offset` on.
  [[nodiscard]] std::array<MutableBytes, 2> pieces(size_t offset, size_t size) const;
  void move_to_new_ring(const std::array<MutableBytes, 2>& old);
  void settle();

  Charge charge_;
  std::unique_ptr<std::byte[]> ring_;
  size_t front_ = 0;
  size_t size_ = 0;
};

}  // namespace cordon
