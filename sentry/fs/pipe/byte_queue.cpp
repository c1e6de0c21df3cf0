#include "sentry/fs/pipe/byte_queue.h"

#include <algorithm>
#include <bit>

#include "platform/base/arithmetic.h"

namespace cordon::sentry {
namespace {

constexpr size_t kSmallestRing = 256;
// An empty queue keeps a ring this small, so that a trickle does not allocate for each write.
constexpr size_t kLargestIdleRing = kPageSize;

// Runs `copy` over the pieces until it falls short.
template <class Copy>
Result<size_t> copy_pieces(const std::array<MutableBytes, 2>& pieces, Copy copy) {
  const auto& [first, second] = pieces;
  if (first.empty()) return size_t{0};
  const size_t copied = TRY(copy(first));
  if (copied < first.size() || second.empty()) return copied;
  return copied + copy(second).value_or(0);
}

}  // namespace

std::byte ByteQueue::operator[](size_t index) const {
  CHECK(index < size_);
  return pieces(index, 1)[0][0];
}

Result<size_t> ByteQueue::push(Source& source, size_t limit) {
  const size_t wanted = std::min(limit, source.remaining());
  TRY(make_room(wanted));
  const auto copied =
      copy_pieces(pieces(size_, wanted), [&](MutableBytes piece) { return source.take(piece); });
  size_ += copied.value_or(0);
  settle();
  return copied;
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
  if (offset >= size_) return size_t{0};
  const size_t wanted = std::min({limit, size_ - offset, sink.remaining()});
  return copy_pieces(pieces(offset, wanted), [&](Bytes piece) { return sink.put(piece); });
}

Result<size_t> ByteQueue::pop(Sink& sink, size_t limit) {
  const size_t copied = TRY(peek(sink, limit));
  drop(copied);
  return copied;
}

void ByteQueue::drop(size_t count) {
  CHECK(count <= size_);
  front_ = (front_ + count) & (capacity() - 1);
  drop_back(count);
}

void ByteQueue::drop_back(size_t count) {
  CHECK(count <= size_);
  size_ -= count;
  settle();
}

std::array<MutableBytes, 2> ByteQueue::pieces(size_t offset, size_t size) const {
  if (size == 0) return {};
  const MutableBytes ring(ring_.get(), capacity());
  const size_t start = (front_ + offset) & (ring.size() - 1);
  const size_t before_wrap = std::min(size, ring.size() - start);
  return {ring.subspan(start, before_wrap), ring.first(size - before_wrap)};
}

Result<void> ByteQueue::make_room(size_t extra) {
  if (extra <= capacity() - size_) return {};
  const auto [first, second] = pieces(0, size_);
  TRY(charge_.resize(std::bit_ceil(std::max(size_ + extra, kSmallestRing))));
  auto larger = std::make_unique_for_overwrite<std::byte[]>(capacity());
  const MutableBytes to(larger.get(), capacity());
  copy_bytes(to.subspan(copy_bytes(to, first)), second);
  ring_ = std::move(larger);
  front_ = 0;
  return {};
}

void ByteQueue::settle() {
  if (size_ != 0) return;
  front_ = 0;
  if (capacity() <= kLargestIdleRing) return;
  ring_.reset();
  charge_.resize(0).take();
}

}  // namespace cordon::sentry
