#include "sentry/fs/tmpfs/regular_file.h"

#include <fcntl.h>

#include <algorithm>
#include <deque>

#include "platform/base/defer.h"
#include "platform/base/host_io.h"
#include "sentry/kernel/task.h"

namespace cordon::sentry::tmpfs {
namespace {

constexpr uint64_t kExtentCost = 64;
constexpr uint32_t kWriteSeals = F_SEAL_WRITE | F_SEAL_FUTURE_WRITE;
constexpr uint32_t kKnownSeals = F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | kWriteSeals;

Extent pages_around(Extent bytes) { return {page_down(bytes.start), page_up(bytes.end)}; }

Result<Timespec> host_modification_time(Task& task, const UniqueFd& file) {
  const struct stat status = TRY(unlocked(task, [&] { return host::status(file.get()); }));
  return Timespec{status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

}  // namespace

// The small files, of every tmpfs, that took a host descriptor in order to be mapped. Oldest first.
struct RegularFile::RecentlyMapped {
  // This many keep their descriptors, so that running a program again costs no copy.
  static constexpr size_t kKept = 64;
  // Each file that joins pays for looking at this many, which drains any backlog.
  static constexpr int kExamined = 4;

  std::deque<std::weak_ptr<Inode>> files;
};

RegularFile::RegularFile(const std::shared_ptr<Volume>& volume, const NewNode& node, Charge charge)
    : Node(volume, node, std::move(charge)),
      storage_(volume->quota(), volume->scratch_files()),
      disk_charge_(volume->disk()),
      extents_charge_(volume->kernel().heap()),
      seals_(F_SEAL_SEAL) {}

Result<Attributes> RegularFile::attributes(Task& task) {
  notice_mapped_writes(task);
  attributes_.size = storage_.size();
  attributes_.blocks = pages_.total_size() / 512;
  return attributes_;
}

Result<void> RegularFile::set_attributes(Task& task, const AttributeChange& change) {
  if (change.size) {
    const SleepingMutex::Guard guard(task, mutex_, LockRank::kLayer);
    TRY(resize(task, *change.size));
    note_modification();
  }
  // Earlier stores must not be noticed later, and undo a time that is being set.
  notice_mapped_writes(task);
  return Node::set_attributes(task, change);
}

Result<size_t> RegularFile::read(Task& task, Sink& sink, uint64_t offset) {
  note_access();
  return storage_.read(task, sink, offset);
}

Result<size_t> RegularFile::write(Task& task, Source& source, uint64_t offset) {
  const SleepingMutex::Guard guard(task, mutex_, LockRank::kLayer);
  return write_locked(task, source, offset);
}

Result<size_t> RegularFile::append(Task& task, Source& source, uint64_t& offset_written) {
  const SleepingMutex::Guard guard(task, mutex_, LockRank::kLayer);
  offset_written = storage_.size();
  return write_locked(task, source, offset_written);
}

Result<size_t> RegularFile::write_locked(Task& task, Source& source, uint64_t offset) {
  if (source.remaining() == 0) return size_t{0};
  if (offset >= kMaxFileSize) return Errno{EFBIG};
  source.limit(kMaxFileSize - offset);
  const uint64_t end = offset + source.remaining();
  if (is_sealed(kWriteSeals) || (is_sealed(F_SEAL_GROW) && end > storage_.size())) {
    return Errno{EPERM};
  }

  // A gap that this write leaves in a mapping can be stored to from then on.
  const uint64_t gap_start = page_up(storage_.size());
  const Extent gap{gap_start, std::min(page_down(offset), exposed_end())};
  Budget& disk = volume().disk();
  const uint64_t free = page_down(disk.left());
  const uint64_t allowance = free - std::min(free, pages_.missing_from(gap));
  const Extent pages = pages_.affordable_part(pages_around({offset, end}), allowance);
  if (pages.empty()) return disk.refuse();
  source.limit(pages.end - offset);

  const Defer settle([&] { settle_charges(); });
  TRY(reserve(gap));
  TRY(reserve(pages));
  const size_t written = TRY(storage_.write(task, source, offset));
  pages_.add(gap);
  pages_.add(pages_around({offset, offset + written}));
  note_modification();
  return written;
}

Result<void> RegularFile::resize(Task& task, uint64_t size) {
  const uint64_t old_size = storage_.size();
  if (size > kMaxFileSize) return Errno{EFBIG};
  if (size != old_size && is_sealed(size < old_size ? F_SEAL_SHRINK : F_SEAL_GROW)) {
    return Errno{EPERM};
  }
  const Extent exposed{page_up(old_size), std::min(page_up(size), exposed_end())};
  const Defer settle([&] { settle_charges(); });
  TRY(reserve(exposed));
  TRY(storage_.resize(task, size));
  pages_.add(exposed);
  if (size <= old_size) pages_.remove({page_up(size), UINT64_MAX});
  return {};
}

Result<void> RegularFile::allocate(Task& task, int mode, uint64_t offset, uint64_t size) {
  if ((mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE)) != 0) return Errno{EOPNOTSUPP};
  if (offset > kMaxFileSize || size > kMaxFileSize - offset) return Errno{EFBIG};
  const Extent bytes{offset, offset + size};
  const SleepingMutex::Guard guard(task, mutex_, LockRank::kLayer);
  const Defer settle([&] { settle_charges(); });
  TRY((mode & FALLOC_FL_PUNCH_HOLE) != 0
          ? punch_hole(task, bytes)
          : preallocate(task, bytes, (mode & FALLOC_FL_KEEP_SIZE) != 0));
  note_modification();
  return {};
}

Result<void> RegularFile::punch_hole(Task& task, Extent hole) {
  if (is_sealed(kWriteSeals)) return Errno{EPERM};
  // A mapping could fill the hole again unseen, so its pages stay charged.
  const Extent freed{std::max(page_up(hole.start), exposed_end()), page_down(hole.end)};
  TRY(volume().quota()->grow(extents_charge_, kExtentCost));
  TRY(storage_.punch_hole(task, hole.start, hole.size()));
  pages_.remove(freed);
  return {};
}

Result<void> RegularFile::preallocate(Task& task, Extent bytes, bool keep_size) {
  const bool grows = bytes.end > storage_.size();
  if (grows && is_sealed(F_SEAL_GROW)) return Errno{EPERM};
  TRY(reserve(pages_around(bytes)));
  TRY(storage_.preallocate(task, bytes.start, bytes.size()));
  pages_.add(pages_around(bytes));
  settle_charges();
  return grows && !keep_size ? resize(task, bytes.end) : Result<void>();
}

Result<uint64_t> RegularFile::find_extent(Task& /*task*/, uint64_t offset, bool hole) {
  const uint64_t size = storage_.size();
  if (offset >= size) return Errno{ENXIO};
  const std::optional<Extent> data = pages_.next(offset);
  if (hole) return data && data->start == offset ? std::min(data->end, size) : offset;
  if (!data || data->start >= size) return Errno{ENXIO};
  return data->start;
}

// Charges for `pages` ahead of their use. `settle_charges` returns what was not used.
Result<void> RegularFile::reserve(Extent pages) {
  const uint64_t missing = pages_.missing_from(pages);
  if (missing == 0) return {};
  TRY(volume().quota()->grow(extents_charge_, kExtentCost));
  return disk_charge_.resize(disk_charge_.amount() + missing);
}

void RegularFile::settle_charges() {
  CHECK(disk_charge_.resize(pages_.total_size()).ok());
  CHECK(extents_charge_.resize(pages_.count() * kExtentCost).ok());
}

// Up to here a mapping may store to the file, unseen. Each such page is charged as if written.
uint64_t RegularFile::exposed_end() const { return storage_.is_mapped() ? mapped_end_ : 0; }

Result<std::shared_ptr<Backing>> RegularFile::backing(Task& task, const MapAccess& access) {
  if (!storage_.backing()) reclaim_descriptors(task);
  notice_mapped_writes(task);

  const SleepingMutex::Guard guard(task, mutex_, LockRank::kLayer);
  if (access.write && is_sealed(kWriteSeals)) return Errno{EPERM};
  const uint64_t writable_end = access.write ? page_up(std::min(access.end, kMaxFileSize)) : 0;
  const Extent exposed{0, std::min(writable_end, page_up(storage_.size()))};
  const Defer settle([&] { settle_charges(); });
  TRY(reserve(exposed));

  if (!storage_.backing()) {
    // It cannot move while it is mapped, and a database's file may grow to any size meanwhile.
    const uint64_t reach = access.shared ? UINT64_MAX : storage_.size();
    TRY(storage_.move_to_host(task, reach, Quota::Purpose::kMapping));
    task.kernel().subsystem<RecentlyMapped>().files.push_back(weak_from_this());
  }
  std::shared_ptr<Backing> backing = storage_.backing();
  if (access.write && mapped_end_ == 0) {
    host_modified_ = TRY(host_modification_time(task, *backing->file()));
  }
  mapped_end_ = std::max(mapped_end_, writable_end);
  pages_.add(exposed);
  note_access();
  return backing;
}

// Only the host sees stores through a mapping, so the file's times follow its file's.
void RegularFile::notice_mapped_writes(Task& task) {
  if (mapped_end_ == 0) return;
  if (storage_.backing()) {
    const bool was_mapped = storage_.is_mapped();
    const SharedFd file = storage_.backing()->file();
    const auto modified = host_modification_time(task, *file);
    if (modified.ok() && *modified > host_modified_) {
      host_modified_ = *modified;
      attributes_.modified = attributes_.changed = std::max(*modified, attributes_.changed);
    }
    if (was_mapped || storage_.is_mapped()) return;
  }
  mapped_end_ = 0;
}

// Takes each file's mutex in turn, so the caller holds none.
void RegularFile::reclaim_descriptors(Task& task) {
  auto& files = task.kernel().subsystem<RecentlyMapped>().files;
  for (int count = 0; count < RecentlyMapped::kExamined; ++count) {
    if (files.size() < RecentlyMapped::kKept) return;
    const auto file = std::static_pointer_cast<RegularFile>(files.front().lock());
    files.pop_front();
    if (!file) continue;
    file->notice_mapped_writes(task);
    const SleepingMutex::Guard guard(task, file->mutex_, LockRank::kLayer);
    if (file->storage_.is_mapped()) files.push_back(file);
    ignore(file->storage_.move_to_heap(task));  // The file is as good where it is.
  }
}

Result<uint64_t> RegularFile::control(Task& task, int command, uint64_t argument) {
  if (command == F_GET_SEALS) return seals_;
  if (command != F_ADD_SEALS) return Errno{EINVAL};
  const SleepingMutex::Guard guard(task, mutex_, LockRank::kLayer);
  TRY(add_seals(static_cast<uint32_t>(argument)));
  return uint64_t{0};
}

Result<void> RegularFile::add_seals(uint32_t seals) {
  if ((seals & ~kKnownSeals) != 0) return Errno{EINVAL};
  if (is_sealed(F_SEAL_SEAL)) return Errno{EPERM};
  if ((seals & ~seals_ & F_SEAL_WRITE) != 0 && storage_.backing() &&
      storage_.backing()->is_mapped_for_writing()) {
    return Errno{EBUSY};
  }
  seals_ |= seals;
  return {};
}

}  // namespace cordon::sentry::tmpfs
