#include "sentry/vfs/inode_files.h"

#include <fcntl.h>
#include <unistd.h>

#include "sentry/kernel/task.h"
#include "sentry/vfs/metadata.h"
#include "sentry/vfs/mount.h"
#include "sentry/vfs/notify.h"

namespace cordon::sentry {
namespace {

using Guard = SleepingMutex::Guard;

// Linux refuses a transfer whose end would not be an offset, even past the end of the file.
Result<void> check_range(uint64_t offset, const Cursor& cursor) {
  if (offset > kMaxFileSize - cursor.remaining()) return Errno{EINVAL};
  return {};
}

class RegularFile final : public File {
 public:
  RegularFile(Path path, uint32_t flags, Charge charge)
      : File(std::move(path), flags), charge_(std::move(charge)) {}
  ~RegularFile() override {
    if (has_data_) inode().close_data(writable());
  }

  Result<void> open_data(Task& task) {
    TRY(inode().open_data(task, writable()));
    has_data_ = true;
    return {};
  }

  Result<size_t> read(Task& task, Sink& sink) override {
    const Guard guard(task, position_mutex_, LockRank::kFileOffset);
    const size_t size = TRY(read_at(task, sink, position_));
    position_ += size;
    return size;
  }

  Result<size_t> write(Task& task, Source& source) override {
    if (appends()) return append(task, source, true);
    const Guard guard(task, position_mutex_, LockRank::kFileOffset);
    const size_t size = TRY(overwrite(task, source, position_));
    position_ += size;
    return size;
  }

  Result<size_t> read_at(Task& task, Sink& sink, uint64_t offset) override {
    TRY(check_range(offset, sink));
    if (sink.remaining() == 0) return size_t{0};
    const size_t size = TRY(inode().read(task, sink, offset));
    if (size != 0) notify(*path().dentry, IN_ACCESS);
    return size;
  }

  // On Linux, O_APPEND wins over the offset.
  Result<size_t> write_at(Task& task, Source& source, uint64_t offset) override {
    return appends() ? append(task, source, false) : overwrite(task, source, offset);
  }

  Result<size_t> append(Task& task, Source& source, bool move_position) override {
    if (source.remaining() == 0) return size_t{0};
    const Guard position(task, position_mutex_, LockRank::kFileOffset);
    const Guard data(task, inode().vfs.mutex, LockRank::kFileData);
    if (task.process().limit(RLIMIT_FSIZE).soft != kUnlimited) {
      TRY(limit_write(task, source, TRY(inode().attributes(task)).size));
    }
    uint64_t offset = 0;
    const size_t size = TRY(modify(task, [&] { return inode().append(task, source, offset); }));
    if (move_position) position_ = offset + size;
    return size;
  }

  Result<uint64_t> seek(Task& task, int64_t offset, int whence) override {
    const Guard guard(task, position_mutex_, LockRank::kFileOffset);
    position_ = TRY(destination(task, offset, whence));
    return position_;
  }

  Result<uint64_t> control(Task& task, int command, uint64_t argument) override {
    if (command != F_ADD_SEALS && command != F_GET_SEALS) {
      return File::control(task, command, argument);
    }
    if (command == F_ADD_SEALS && !writable()) return Errno{EPERM};
    return inode().control(task, command, argument);
  }

  Result<std::shared_ptr<Backing>> backing(Task& task, const MapAccess& access) override {
    return inode().backing(task, access);
  }

  Result<void> sync(Task& task) override { return inode().sync(task); }

 private:
  [[nodiscard]] bool appends() const { return (flags() & O_APPEND) != 0; }

  Result<size_t> overwrite(Task& task, Source& source, uint64_t offset) {
    TRY(check_range(offset, source));
    if (source.remaining() == 0) return size_t{0};
    TRY(limit_write(task, source, offset));
    return modify(task, [&] { return inode().write(task, source, offset); });
  }

  // Every write comes through here.
  Result<size_t> modify(Task& task, FunctionRef<Result<size_t>()> put) {
    TRY(clear_set_ids(task, inode()));
    const size_t size = TRY(put());
    notify(*path().dentry, IN_MODIFY);
    if ((flags() & O_DSYNC) != 0) TRY(sync(task));  // O_SYNC includes this bit.
    return size;
  }

  Result<uint64_t> destination(Task& task, int64_t offset, int whence) {
    if (whence == SEEK_SET) return offset_from(0, offset);
    if (whence == SEEK_CUR) return offset_from(position_, offset);
    if (whence == SEEK_END) return offset_from(TRY(inode().attributes(task)).size, offset);
    if (offset < 0) return Errno{ENXIO};
    return inode().find_extent(task, static_cast<uint64_t>(offset), whence == SEEK_HOLE);
  }

  Charge charge_;
  SleepingMutex position_mutex_;
  uint64_t position_ = 0;
  bool has_data_ = false;
};

// A position is an index into a snapshot of the entries, so removing some skips none of the others.
// Going back to the start takes a new snapshot.
class DirectoryFile final : public File {
 public:
  DirectoryFile(Path path, uint32_t flags, Charge charge)
      : File(std::move(path), flags), charge_(std::move(charge)) {}

  Result<size_t> read(Task& /*task*/, Sink& /*sink*/) override { return Errno{EISDIR}; }
  Result<size_t> read_at(Task& task, Sink& sink, uint64_t /*offset*/) override {
    return read(task, sink);
  }

  Result<uint64_t> seek(Task& task, int64_t offset, int whence) override {
    if (whence != SEEK_SET && whence != SEEK_CUR && whence != SEEK_END) return Errno{EINVAL};
    const Guard guard(task, position_mutex_, LockRank::kFileOffset);
    uint64_t origin = whence == SEEK_CUR ? position_ : 0;
    if (whence == SEEK_END) {
      if (entries_.empty()) TRY(take_snapshot(task));
      origin = entries_.size();
    }
    position_ = TRY(offset_from(origin, offset));
    return position_;
  }

  Result<void> list(Task& task, EntryTaker take) override {
    const Guard guard(task, position_mutex_, LockRank::kFileOffset);
    if (path().dentry->is_deleted()) return Errno{ENOENT};
    if (position_ == 0 || entries_.empty()) TRY(take_snapshot(task));
    notify(*path().dentry, IN_ACCESS);
    if (position_ >= entries_.size()) return {};
    position_ += TRY(take(std::span(entries_).subspan(position_), position_));
    return {};
  }

  Result<void> sync(Task& task) override { return inode().sync(task); }

 private:
  Result<void> take_snapshot(Task& task) {
    const DentryRef& self = path().dentry;
    const DentryRef parent =
        self == path().mount->root() || !self->parent() ? self : self->parent();
    const uint64_t own_number = TRY(inode().attributes(task)).number;
    // The parent may have gone on the host, which is no reason not to list this directory.
    const Result<Attributes> above = parent->inode()->attributes(task);

    const Guard guard(task, inode().vfs.mutex, LockRank::kDirectory);
    std::vector<DirectoryEntry> entries = TRY(inode().list(task));
    entries.insert(entries.begin(),
                   {{".", own_number, FileType::kDirectory},
                    {"..", above.ok() ? above->number : own_number, FileType::kDirectory}});

    uint64_t cost = sizeof(DirectoryFile) + entries.capacity() * sizeof(DirectoryEntry);
    for (const DirectoryEntry& entry : entries) cost += entry.name.size();
    TRY(charge_.resize(cost));
    entries_ = std::move(entries);
    return {};
  }

  Charge charge_;
  SleepingMutex position_mutex_;
  uint64_t position_ = 0;
  std::vector<DirectoryEntry> entries_;
};

class PathFile final : public File {
 public:
  PathFile(Path path, uint32_t flags, Charge charge)
      : File(std::move(path), flags), charge_(std::move(charge)) {}

 private:
  Charge charge_;
};

template <class T>
Result<std::shared_ptr<T>> make_file(Task& task, const Path& path, uint32_t flags) {
  return std::make_shared<T>(path, flags, TRY(Charge::of(task.kernel().heap(), sizeof(T))));
}

}  // namespace

Result<FileRef> open_regular_file(Task& task, const Path& path, uint32_t flags) {
  auto file = TRY(make_file<RegularFile>(task, path, flags));
  // The host may have changed the mode since the file was last open.
  path.inode().vfs.lacks_set_ids = false;
  TRY(file->open_data(task));
  return file;
}

Result<FileRef> open_directory_file(Task& task, const Path& path, uint32_t flags) {
  return TRY(make_file<DirectoryFile>(task, path, flags));
}

Result<FileRef> open_path_file(Task& task, const Path& path, uint32_t flags) {
  return TRY(make_file<PathFile>(task, path, flags));
}

Result<uint64_t> offset_from(uint64_t origin, int64_t distance) {
  const std::optional<int64_t> offset = checked_add(static_cast<int64_t>(origin), distance);
  if (!offset || *offset < 0) return Errno{EINVAL};
  return static_cast<uint64_t>(*offset);
}

}  // namespace cordon::sentry
