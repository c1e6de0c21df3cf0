#include "sentry/mm/cursor.h"

#include "sentry/kernel/task.h"

namespace cordon::sentry {
namespace {

bool lies_in_user_space(const Iovec& buffer) {
  const auto range = Range::sized(buffer.base, buffer.size);
  return range && range->end <= kUserSpaceEnd;
}

}  // namespace

Result<void> Cursor::aim(const Task& task, Iovec buffer) {
  if (!lies_in_user_space(buffer)) return Errno{EFAULT};
  space_ = &task.bytes();
  current_ = buffer;
  size_ = std::min(buffer.size, kMaxTransfer);
  return {};
}

Result<void> Cursor::aim(const Task& task, Address iovecs, uint64_t count) {
  if (count > kMaxIovecs) return Errno{EINVAL};
  space_ = &task.bytes();
  std::vector<Iovec> buffers(count);
  TRY(task.copy_in(iovecs, std::as_writable_bytes(std::span(buffers))));
  for (const Iovec& buffer : buffers) {
    if (buffer.size > INT64_MAX) return Errno{EINVAL};
  }
  for (Iovec& buffer : buffers) {
    // Linux cuts a lone buffer short before it looks at where it ends.
    if (count == 1) buffer.size = std::min(buffer.size, kMaxTransfer);
    if (!lies_in_user_space(buffer)) return Errno{EFAULT};
    size_ = std::min(size_ + buffer.size, kMaxTransfer);
  }
  rest_.assign(buffers.rbegin(), buffers.rend());
  return {};
}

void Cursor::skip(size_t size) {
  CHECK(size <= remaining());
  done_ += size;
  if (space_ == nullptr) return;
  while (size > current_.size) {
    size -= current_.size;
    current_ = rest_.back();
    rest_.pop_back();
  }
  current_ = {current_.base + size, current_.size - size};
}

void Cursor::limit(size_t size) { size_ = done_ + std::min(size, remaining()); }

template <class Copy>
Result<size_t> Cursor::walk(size_t size, Copy copy) const {
  size_t copied = 0;
  auto next = rest_.rbegin();
  for (Iovec buffer = current_;; buffer = *next++) {
    const size_t wanted = std::min(buffer.size, size - copied);
    const size_t got = wanted == 0 ? 0 : copy(buffer.base, copied, wanted);
    copied += got;
    if (got < wanted && copied == 0) return Errno{EFAULT};
    if (got < wanted || copied == size) return copied;
  }
}

Result<Sink> Sink::guest(const Task& task, Iovec buffer) {
  Sink sink(MutableBytes{});
  TRY(sink.aim(task, buffer));
  return sink;
}

Result<Sink> Sink::guest(const Task& task, Address iovecs, uint64_t count) {
  Sink sink(MutableBytes{});
  TRY(sink.aim(task, iovecs, count));
  return sink;
}

Result<size_t> Sink::put(Bytes bytes) {
  bytes = bytes.first(std::min(bytes.size(), remaining()));
  const auto write = [&](Address address, size_t offset, size_t size) {
    return space_->write(address, bytes.subspan(offset, size));
  };
  const size_t copied =
      space_ == nullptr ? copy_bytes(own_.subspan(done()), bytes) : TRY(walk(bytes.size(), write));
  skip(copied);
  return copied;
}

Result<Source> Source::guest(const Task& task, Iovec buffer) {
  Source source(Bytes{});
  TRY(source.aim(task, buffer));
  return source;
}

Result<Source> Source::guest(const Task& task, Address iovecs, uint64_t count) {
  Source source(Bytes{});
  TRY(source.aim(task, iovecs, count));
  return source;
}

Result<size_t> Source::peek(MutableBytes into) const {
  into = into.first(std::min(into.size(), remaining()));
  if (space_ == nullptr) return copy_bytes(into, own_.subspan(done()));
  return walk(into.size(), [&](Address address, size_t offset, size_t size) {
    return space_->read(address, into.subspan(offset, size));
  });
}

Result<size_t> Source::take(MutableBytes into) {
  const size_t copied = TRY(peek(into));
  skip(copied);
  return copied;
}

}  // namespace cordon::sentry
