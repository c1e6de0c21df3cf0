#include "sentry/fs/host_data.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>

#include "platform/base/function_ref.h"
#include "platform/base/host_io.h"
#include "sentry/kernel/lock.h"

namespace cordon::sentry {
namespace {

// Every page of a frame is probed on entry and stays resident, so only small buffers go there.
constexpr size_t kStackBufferSize = 8 * kKiB;

// Moves the cursor by way of `buffer`, and says whether it got through all of it.
using Step = FunctionRef<Result<bool>(MutableBytes buffer, size_t moved)>;

Result<size_t> pump(Task& task, const Cursor& cursor, Step step) {
  if (cursor.remaining() == 0) return size_t{0};
  const Unlocked scope(task);

  // Only bytes that a step has just filled are ever read, so neither buffer is zeroed.
  __attribute__((uninitialized)) std::array<std::byte, kStackBufferSize> small;
  std::unique_ptr<std::byte[]> large;
  MutableBytes buffer = small;
  if (cursor.remaining() > buffer.size()) {
    const size_t size = std::min(cursor.remaining(), kHostChunkSize);
    large = std::make_unique_for_overwrite<std::byte[]>(size);
    buffer = {large.get(), size};
  }

  const size_t start = cursor.done();
  while (cursor.remaining() != 0) {
    const auto whole =
        step(buffer.first(std::min(buffer.size(), cursor.remaining())), cursor.done() - start);
    if (!whole.ok() && cursor.done() == start) return whole.error();
    if (!whole.value_or(false)) break;
  }
  return cursor.done() - start;
}

Result<size_t> drain(Task& task, Source& source,
                     FunctionRef<Result<size_t>(Bytes, size_t moved)> write) {
  return pump(task, source, [&](MutableBytes buffer, size_t moved) -> Result<bool> {
    const size_t size = TRY(write(buffer.first(TRY(source.peek(buffer))), moved));
    source.skip(size);
    return size == buffer.size();
  });
}

}  // namespace

Result<size_t> read_host_at(Task& task, int fd, Sink& sink, uint64_t offset) {
  return pump(task, sink, [&](MutableBytes buffer, size_t moved) -> Result<bool> {
    const size_t size = TRY(host::read_at(fd, buffer, offset + moved));
    return size != 0 && TRY(sink.put(buffer.first(size))) == buffer.size();
  });
}

Result<size_t> write_host_at(Task& task, int fd, Source& source, uint64_t offset) {
  return drain(task, source, [&](Bytes bytes, size_t moved) {
    return host::write_at(fd, bytes, offset + moved);
  });
}

Result<size_t> read_host(Task& task, int fd, Sink& sink) {
  return pump(task, sink, [&](MutableBytes buffer, size_t /*moved*/) -> Result<bool> {
    const size_t size = TRY(host::read(fd, buffer));
    if (size == 0) return false;
    auto delivered = sink.put(buffer.first(size));
    if (const size_t excess = size - delivered.value_or(0); excess != 0) {
      ignore(host::seek(fd, -static_cast<int64_t>(excess), SEEK_CUR));  // A pipe cannot.
    }
    return TRY(delivered) == buffer.size();
  });
}

Result<size_t> write_host(Task& task, int fd, Source& source) {
  return drain(task, source, [&](Bytes bytes, size_t /*moved*/) { return host::write(fd, bytes); });
}

Result<size_t> append_host(Task& task, int fd, Source& source) {
  return drain(task, source,
               [&](Bytes bytes, size_t /*moved*/) { return host::append(fd, bytes); });
}

}  // namespace cordon::sentry
