// Cursors over the bytes that a call reads or writes: a guest's buffers, or the sentry's own.
//
// A copy never gives up the kernel lock, and also works without it. So keep a copy under the lock
// to some tens of kilobytes, and make larger ones in an Unlocked scope.
#pragma once

#include <vector>

#include "platform/base/bytes.h"
#include "platform/base/result.h"
#include "sentry/abi/types.h"

namespace cordon::platform {
class GuestBytes;
}

namespace cordon::sentry {

class Task;

// Linux cuts every transfer short at this size.
inline constexpr size_t kMaxTransfer = 0x7ffff000;
inline constexpr size_t kMaxIovecs = 1024;

class Cursor {
 public:
  [[nodiscard]] size_t remaining() const { return size_ - done_; }
  [[nodiscard]] size_t done() const { return done_; }
  // Moves on without copying. `size` is at most `remaining()`.
  void skip(size_t size);
  // Makes `remaining()` at most `size`.
  void limit(size_t size);
  // For a guest's buffers: they are in `space` instead, which must outlive the cursor.
  void redirect(platform::GuestBytes& space) { space_ = &space; }

 protected:
  explicit Cursor(size_t size) : size_(size) {}
  // EFAULT if a buffer lies outside user space; for a list, also EINVAL as readv gives it.
  Result<void> aim(const Task& task, Iovec buffer);
  Result<void> aim(const Task& task, Address iovecs, uint64_t count);
  // Calls `copy(address, offset, size)` for the guest's next `size` bytes, until one falls short.
  template <class Copy>
  Result<size_t> walk(size_t size, Copy copy) const;

  platform::GuestBytes* space_ = nullptr;  // Null for the sentry's own bytes.

 private:
  Iovec current_{};          // What is left of it.
  std::vector<Iovec> rest_;  // Last first.
  size_t size_;
  size_t done_ = 0;
};

// Where a read puts its bytes.
class Sink : public Cursor {
 public:
  // `bytes` must outlive the cursor.
  explicit Sink(MutableBytes bytes) : Cursor(bytes.size()), own_(bytes) {}
  static Result<Sink> guest(const Task& task, Iovec buffer);
  static Result<Sink> guest(const Task& task, Address iovecs, uint64_t count);

  // Copies as much as fits and moves on. A fault cuts it short, and is EFAULT if nothing was
  // copied.
  Result<size_t> put(Bytes bytes);

 private:
  MutableBytes own_;
};

// Where a write gets its bytes.
class Source : public Cursor {
 public:
  explicit Source(Bytes bytes) : Cursor(bytes.size()), own_(bytes) {}
  static Result<Source> guest(const Task& task, Iovec buffer);
  static Result<Source> guest(const Task& task, Address iovecs, uint64_t count);

  // Fills as much of `into` as it can. A fault cuts it short, and is EFAULT if nothing was copied.
  Result<size_t> peek(MutableBytes into) const;
  // The same, and moves on.
  Result<size_t> take(MutableBytes into);

 private:
  Bytes own_;
};

}  // namespace cordon::sentry
