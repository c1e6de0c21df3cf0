#include "sentry/fs/pipe/byte_queue.h"

#include <algorithm>

namespace cordon::sentry {

Result<size_t> ByteQueue::push(Source& source, size_t limit) {
  return fill(std::min(limit, source.remaining()),
              [&](MutableBytes piece) { return source.take(piece); });
}

Result<void> ByteQueue::push_exactly(Source& source, size_t size) {
  // Only a copy of the cursor may move before it is known that all the bytes can be read.
  Source ahead = source;
  const size_t copied = TRY(push(ahead, size));
  if (copied < size) {
    drop_back(copied);
    return Errno{EFAULT};
  }
  source.skip(size);
  return {};
}

Result<void> ByteQueue::push(Bytes bytes) {
  Source source(bytes);
  return push_exactly(source, bytes.size());
}

Result<size_t> ByteQueue::peek(Sink& sink, size_t limit, size_t offset) const {
  return show(offset, std::min(limit, sink.remaining()),
              [&](Bytes piece) { return sink.put(piece); });
}

Result<size_t> ByteQueue::pop(Sink& sink, size_t limit) {
  const size_t copied = TRY(peek(sink, limit));
  drop(copied);
  return copied;
}

}  // namespace cordon::sentry
