#include "sentry/fs/tmpfs/storage.h"

#include <fcntl.h>

#include <algorithm>
#include <array>

#include "platform/base/host_io.h"
#include "sentry/fs/host_data.h"
#include "sentry/kernel/lock.h"

namespace cordon::sentry::tmpfs {
namespace {

// A sparse file takes no space, and this limits their number however many descriptors there are.
constexpr uint64_t kHostFileCost = 4 * kKiB;

// Counts against the quota for as long as it lasts, which a mapping may make longer than its file.
class CountedBacking final : public Backing {
 public:
  CountedBacking(UniqueFd file, Charge charge, std::shared_ptr<Quota> quota, Charge descriptor)
      : Backing(std::make_shared<const UniqueFd>(std::move(file)), std::move(charge)),
        quota_(std::move(quota)),
        descriptor_(std::move(descriptor)) {}

 private:
  std::shared_ptr<Quota> quota_;
  Charge descriptor_;
};

}  // namespace

Result<size_t> Storage::read(Task& task, Sink& sink, uint64_t offset) const {
  if (offset >= size_ || sink.remaining() == 0) return size_t{0};
  if (!backing_) return read_heap(sink, offset);
  // If the bytes move meanwhile, this file keeps what they were when the read began.
  const SharedFd file = backing_->file();
  return read_host_at(task, file->get(), sink, offset);
}

Result<size_t> Storage::read_heap(Sink& sink, uint64_t offset) const {
  static constexpr std::array<std::byte, kPageSize> kZeros{};
  uint64_t position = offset;
  while (position < size_ && sink.remaining() != 0) {
    const Bytes piece = position < bytes_.size()
                            ? Bytes(bytes_).subspan(position)
                            : Bytes(kZeros).first(std::min(kPageSize, size_ - position));
    const auto copied = sink.put(piece);
    if (!copied.ok() && position == offset) return copied.error();
    position += copied.value_or(0);
    if (copied.value_or(0) < piece.size()) break;
  }
  return position - offset;
}

Result<size_t> Storage::write(Task& task, Source& source, uint64_t offset) {
  TRY(make_room(task, offset + source.remaining()));
  const size_t written = TRY(backing_ ? write_host_at(task, backing_->file()->get(), source, offset)
                                      : write_heap(source, offset));
  size_ = std::max(size_, offset + written);
  return written;
}

Result<size_t> Storage::write_heap(Source& source, uint64_t offset) {
  const size_t before = bytes_.size();
  const size_t wanted = source.remaining();
  bytes_.resize(std::max(before, offset + wanted));
  const auto copied = source.take(MutableBytes(bytes_).subspan(offset, wanted));
  bytes_.resize(copied.ok() ? std::max(before, offset + *copied) : before);
  return copied;
}

Result<void> Storage::resize(Task& task, uint64_t size) {
  if (size == 0 && !is_mapped()) {
    backing_.reset();
    release_heap();
  } else if (size > kSmallSize || backing_) {
    TRY(make_room(task, size));
    TRY(unlocked(task, [&] { return host::truncate(backing_->file()->get(), size); }));
  } else if (size < bytes_.size()) {
    bytes_.resize(size);
  }
  size_ = size;
  return {};
}

Result<void> Storage::punch_hole(Task& task, uint64_t offset, uint64_t size) {
  if (backing_) {
    constexpr int kMode = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
    return unlocked(task,
                    [&] { return host::allocate(backing_->file()->get(), kMode, offset, size); });
  }
  if (offset < bytes_.size()) {
    std::fill_n(&bytes_[offset], std::min(size, bytes_.size() - offset), std::byte{});
  }
  return {};
}

Result<void> Storage::preallocate(Task& task, uint64_t offset, uint64_t size) {
  TRY(make_room(task, offset + size));
  if (!backing_) return {};
  return unlocked(task, [&] {
    return host::allocate(backing_->file()->get(), FALLOC_FL_KEEP_SIZE, offset, size);
  });
}

// Makes sure that the bytes are somewhere that can take them up to `end`.
Result<void> Storage::make_room(Task& task, uint64_t end) {
  if (end <= kSmallSize && (backing_ || reserve_heap(end))) return {};
  // A file that outgrows its memory file goes to disk by way of the heap. While it is mapped it has
  // to stay, because stores through a mapping cannot be held off.
  if (backing_ && !on_disk_ && scratch_files_) TRY(move_to_heap(task));
  return move_to_host(task, UINT64_MAX, Quota::Purpose::kStorage);
}

// Files have somewhere else to go, so they leave half of the heap to what does not.
bool Storage::reserve_heap(uint64_t size) {
  if (size <= bytes_.capacity()) return true;
  const uint64_t capacity = std::clamp(2 * bytes_.capacity(), size, kSmallSize);
  const Budget& heap = quota_->heap();
  if (heap.used() - charge_.amount() + capacity > heap.limit() / 2) return false;
  if (!charge_.resize(capacity).ok()) return false;
  bytes_.reserve(capacity);
  return true;
}

void Storage::release_heap() {
  bytes_ = std::vector<std::byte>();
  charge_ = Charge(quota_->heap());
}

Result<void> Storage::move_to_host(Task& task, uint64_t reach, Quota::Purpose purpose) {
  if (backing_) return {};
  Charge descriptor = TRY(quota_->take_descriptor(purpose));
  Charge charge(quota_->heap());
  // A program must start even when the file systems are full, so a mapping may use all of the heap.
  const auto charged = purpose == Quota::Purpose::kMapping ? charge.resize(kHostFileCost)
                                                           : quota_->grow(charge, kHostFileCost);
  if (!charged.ok()) return Errno{ENOSPC};

  if (reach > kSmallSize && scratch_files_) {
    auto file = scratch_files_(task);
    on_disk_ = file.ok();
    if (on_disk_) return adopt(task, file.take(), std::move(charge), std::move(descriptor));
  }
  on_disk_ = false;
  auto file = unlocked(task, [] { return host::create_memory_file(0); });
  // The guest's own descriptors have not run out, so EMFILE would mislead it.
  if (!file.ok()) return Errno{ENOSPC};
  return adopt(task, file.take(), std::move(charge), std::move(descriptor));
}

// Until the copy is complete, readers go on using the heap.
Result<void> Storage::adopt(Task& task, UniqueFd file, Charge charge, Charge descriptor) {
  if (size_ != 0) {
    const Unlocked scope(task);
    if (TRY(host::write_at(file.get(), bytes_, 0)) != bytes_.size()) return Errno{ENOSPC};
    if (size_ > bytes_.size()) TRY(host::truncate(file.get(), size_));
  }
  backing_ = std::make_shared<CountedBacking>(std::move(file), std::move(charge), quota_,
                                              std::move(descriptor));
  backing_->is_in_memory = !on_disk_;
  release_heap();
  return {};
}

// Until the copy is complete, readers go on using the host file.
Result<void> Storage::move_to_heap(Task& task) {
  if (!backing_ || is_mapped() || size_ > kSmallSize || !reserve_heap(size_)) return {};
  bytes_.resize(size_);
  const auto copied =
      unlocked(task, [&] { return host::read_at(backing_->file()->get(), bytes_, 0); });
  if (!copied.ok() || *copied != size_) {
    release_heap();
    return Errno{EIO};
  }
  backing_.reset();
  return {};
}

}  // namespace cordon::sentry::tmpfs
