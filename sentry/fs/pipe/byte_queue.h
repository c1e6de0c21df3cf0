#pragma once

#include "platform/base/byte_ring.h"
#include "sentry/mm/cursor.h"

namespace cordon::sentry {

// Bytes on their way through a pipe, a socket or a terminal.
class ByteQueue : public ByteRing {
 public:
  using ByteRing::ByteRing;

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
};

}  // namespace cordon::sentry
