#include "platform/base/byte_ring.h"

#include <algorithm>
#include <bit>

#include "platform/base/arithmetic.h"

namespace cordon {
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

std::byte ByteRing::operator[](size_t index) const {
  CHECK(index < size_);
  return pieces(index, 1)[0][0];
}

Result<size_t> ByteRing::fill(size_t limit, Filler filler) {
  if (limit > capacity() - size_) {
    const auto old = pieces(0, size_);
    TRY(charge_.resize(capacity_for(limit)));
    move_to_new_ring(old);
  }
  const auto copied = copy_pieces(pieces(size_, limit), filler);
  size_ += copied.value_or(0);
  settle();
  return copied;
}

Result<size_t> ByteRing::show(size_t offset, size_t limit, Drainer drainer) const {
  if (offset >= size_) return size_t{0};
  return copy_pieces(pieces(offset, std::min(limit, size_ - offset)), drainer);
}

void ByteRing::take_over(Bytes bytes) {
  if (bytes.size() > capacity() - size_) {
    const auto old = pieces(0, size_);
    charge_.overdraw(capacity_for(bytes.size()));
    move_to_new_ring(old);
  }
  const auto [first, second] = pieces(size_, bytes.size());
  copy_bytes(second, bytes.subspan(copy_bytes(first, bytes)));
  size_ += bytes.size();
}

void ByteRing::drop(size_t count) {
  CHECK(count <= size_);
  front_ = (front_ + count) & (capacity() - 1);
  drop_back(count);
}

void ByteRing::drop_back(size_t count) {
  CHECK(count <= size_);
  size_ -= count;
  settle();
}

size_t ByteRing::capacity_for(size_t extra) const {
  return std::bit_ceil(std::max(size_ + extra, kSmallestRing));
}

std::array<MutableBytes, 2> ByteRing::pieces(size_t offset, size_t size) const {
  if (size == 0) return {};
  const MutableBytes ring(ring_.get(), capacity());
  const size_t start = (front_ + offset) & (ring.size() - 1);
  const size_t before_wrap = std::min(size, ring.size() - start);
  return {ring.subspan(start, before_wrap), ring.first(size - before_wrap)};
}

void ByteRing::move_to_new_ring(const std::array<MutableBytes, 2>& old) {
  auto larger = std::make_unique_for_overwrite<std::byte[]>(capacity());
  const MutableBytes to(larger.get(), capacity());
  copy_bytes(to.subspan(copy_bytes(to, old[0])), old[1]);
  ring_ = std::move(larger);
  front_ = 0;
}

void ByteRing::settle() {
  if (size_ != 0) return;
  front_ = 0;
  if (capacity() <= kLargestIdleRing) return;
  ring_.reset();
  charge_.resize(0).take();
}

}  // namespace cordon
