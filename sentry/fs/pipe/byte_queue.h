#pragma once

#include <array>
#include <memory>

#include "sentry/kernel/budget.h"
#include "sentry/mm/cursor.h"

namespace cordon::sentry {

// Bytes on their way through a pipe, a socket or a terminal. The owner decides how many may wait.
//
// They lie in one ring, so a transfer takes at most two copies to or from the guest. The ring is
// charged to a budget, grows as data arrives, and is given back when the data has gone.
class ByteQueue {
 public:
  explicit ByteQueue(Budget& budget) : charge_(budget) {}

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  // `index` is less than `size()`.
  [[nodiscard]] std::byte operator[](size_t index) const;

  // Appends up to `limit` bytes. A fault cuts it short, and is EFAULT if nothing was copied.
  Result<size_t> push(Source& source, size_t limit);
  // Append everything or nothing. `size` is at most `source.remaining()`.
  Result<void> push_exactly(Source& source, size_t size);
  Result<void> push(Bytes bytes);

  // Copies up to `limit` bytes, from `offset` on. A fault cuts it short, and is EFAULT if nothing
  // was copied.
  Result<size_t> peek(Sink& sink, size_t limit = SIZE_MAX, size_t offset = 0) const;
  // The same from the front, and drops what was copied.
  Result<size_t> pop(Sink& sink, size_t limit = SIZE_MAX);

  // `count` is at most `size()`.
  void drop(size_t count);
  void drop_back(size_t count);
  void clear() { drop(size_); }

 private:
  [[nodiscard]] size_t capacity() const { return charge_.amount(); }
  // The one or two pieces of the ring that hold `size` bytes from `offset` on.
  [[nodiscard]] std::array<MutableBytes, 2> pieces(size_t offset, size_t size) const;
  Result<void> make_room(size_t extra);
  void settle();

  Charge charge_;
  std::unique_ptr<std::byte[]> ring_;
  size_t front_ = 0;
  size_t size_ = 0;
};

}  // namespace cordon::sentry
