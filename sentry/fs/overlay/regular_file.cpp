#include "sentry/fs/overlay/regular_file.h"

#include <algorithm>

#include "platform/base/defer.h"
#include "sentry/fs/host_data.h"
#include "sentry/kernel/task.h"
#include "sentry/mm/backing.h"

namespace cordon::sentry::overlay {
namespace {

constexpr uint64_t kWholeFile = UINT64_MAX;

// Shows a lower file to one overlay file's shared mappings. The lower file may have other names,
// whose mappings must stay when these move.
struct BorrowedBacking : Backing {
  explicit BorrowedBacking(std::shared_ptr<Backing> from)
      : Backing(from->file()), lender(std::move(from)) {}

  std::shared_ptr<Backing> lender;
};

Result<void> copy_range(Task& task, Inode& from, Inode& to, uint64_t start, uint64_t end) {
  std::vector<std::byte> buffer(std::min<uint64_t>(end - start, kHostChunkSize));
  for (uint64_t offset = start; offset < end;) {
    if (task.is_killed()) return Errno{EINTR};
    Sink sink(buffer);
    sink.limit(end - offset);
    const size_t size = TRY(from.read(task, sink, offset));
    if (size == 0) break;  // The host has cut the file short.
    Source source(Bytes(buffer).first(size));
    while (source.remaining() != 0) TRY(to.write(task, source, offset + source.done()));
    offset += size;
  }
  return {};
}

// Copies at most `limit` bytes to an empty file, and leaves holes as holes.
Result<void> copy_data(Task& task, Inode& from, Inode& to, uint64_t limit) {
  const Attributes attributes = TRY(from.attributes(task));
  const uint64_t size = std::min(attributes.size, limit);
  TRY(to.set_attributes(task, {.size = size}));
  if (attributes.blocks >= attributes.size / 512) return copy_range(task, from, to, 0, size);
  for (uint64_t offset = 0; offset < size;) {
    auto found = from.find_extent(task, offset, false);
    if (found.failed_with(ENXIO)) break;
    const uint64_t start = TRY(found);
    if (start >= size) break;
    offset = std::clamp(TRY(from.find_extent(task, start, true)), start + 1, size);
    TRY(copy_range(task, from, to, start, offset));
  }
  return {};
}

}  // namespace

// Keeps a layer's file open for as long as a call is using it.
class RegularFile::OpenData {
 public:
  static Result<Data> open(Task& task, const InodeRef& file, bool write) {
    TRY(file->open_data(task, write));
    return std::make_shared<OpenData>(file, write);
  }
  OpenData(InodeRef file, bool write) : file_(std::move(file)), write_(write) {}
  OpenData(const OpenData&) = delete;
  OpenData& operator=(const OpenData&) = delete;
  ~OpenData() { file_->close_data(write_); }

  [[nodiscard]] Inode& file() const { return *file_; }
  [[nodiscard]] bool serves(const InodeRef& file, bool write) const {
    return file == file_ && (write_ || !write);
  }

 private:
  InodeRef file_;
  bool write_;
};

Result<RegularFile::Data> RegularFile::data(Task& task, bool write) {
  while (true) {
    const InodeRef file = TRY(contents());
    if (data_ && data_->serves(file, write)) return data_;
    Data opened = TRY(OpenData::open(task, file, write));
    if (TRY(contents()) != file) continue;
    if (opens_ != 0 && !(data_ && data_->serves(file, true))) data_ = opened;
    return opened;
  }
}

Result<RegularFile::Data> RegularFile::writable_data(Task& task) {
  TRY(copy_data_up(task, kWholeFile));
  return data(task, true);
}

Result<void> RegularFile::open_data(Task& task, bool write) {
  if (!std::exchange(is_new_, false) && write) TRY(check_change(task, gofer::Operation::kWrite));
  ++opens_;
  if (write) ++writers_;
  Defer undo([&] { close_data(write); });
  TRY(data(task, write && has_body()));
  undo.cancel();
  return {};
}

void RegularFile::close_data(bool write) {
  if (write) --writers_;
  if (--opens_ == 0) data_.reset();
}

Result<size_t> RegularFile::read(Task& task, Sink& sink, uint64_t offset) {
  const Data open = TRY(data(task, false));
  return open->file().read(task, sink, offset);
}

Result<size_t> RegularFile::write(Task& task, Source& source, uint64_t offset) {
  if (source.remaining() == 0) return size_t{0};
  const Data open = TRY(writable_data(task));
  return open->file().write(task, source, offset);
}

Result<size_t> RegularFile::append(Task& task, Source& source, uint64_t& offset_written) {
  const Data open = TRY(writable_data(task));
  return open->file().append(task, source, offset_written);
}

Result<void> RegularFile::allocate(Task& task, int mode, uint64_t offset, uint64_t size) {
  const Data open = TRY(writable_data(task));
  return open->file().allocate(task, mode, offset, size);
}

Result<uint64_t> RegularFile::find_extent(Task& task, uint64_t offset, bool hole) {
  const Data open = TRY(data(task, false));
  return open->file().find_extent(task, offset, hole);
}

Result<void> RegularFile::set_attributes(Task& task, const AttributeChange& change) {
  if (!change.size) return Node::set_attributes(task, change);
  if (writers_ == 0) TRY(check_change(task, gofer::Operation::kWrite));
  TRY(copy_data_up(task, *change.size));
  TRY(InodeRef(upper_->body)->set_attributes(task, {.size = change.size}));
  AttributeChange rest = change;
  rest.size.reset();
  const bool more = rest.permissions || rest.uid || rest.gid || rest.accessed || rest.modified;
  return more ? change_attributes(task, rest) : Result<void>();
}

// Extended attributes are kept with the body.
Result<void> RegularFile::change_xattr(Task& task, const XattrChange& change) {
  TRY(check_change(task, gofer::Operation::kAttributes));
  TRY(copy_data_up(task, kWholeFile));
  return InodeRef(upper_->body)->change_xattr(task, change);
}

Result<std::shared_ptr<Backing>> RegularFile::backing(Task& task, const MapAccess& access) {
  while (true) {
    const Data open = TRY(access.write ? writable_data(task) : data(task, false));
    std::shared_ptr<Backing> backing = TRY(open->file().backing(task, access));
    if (!open->serves(TRY(contents()), false)) continue;
    if (has_body() || !access.shared) return backing;
    std::shared_ptr<Backing> borrowed = lower_backing_.lock();
    if (!borrowed)
      lower_backing_ = borrowed = std::make_shared<BorrowedBacking>(std::move(backing));
    return borrowed;
  }
}

// Makes it safe to change the body: there is one, with the first `limit` bytes, and everybody sees
// it.
Result<void> RegularFile::copy_data_up(Task& task, uint64_t limit) {
  if (has_body() && lower_backing_.expired()) return {};
  // Nothing has been changed yet, so a signal need not show as EINTR, which files never give.
  if (!wait_until(task, copy_ended_, kAnyEvent, [&] { return !copying_; }).ok()) {
    return kRestartAlways;
  }
  copying_ = true;
  const Defer end([&] {
    copying_ = false;
    copy_ended_.notify();
  });
  if (!has_body()) TRY(create_body(task, limit));
  return move_mappings(task);
}

// The lower data never changes, so the copy is made without the lock, and out of sight.
Result<void> RegularFile::create_body(Task& task, uint64_t limit) {
  UpperLayer& layer = volume().upper();
  UpperLayer::Draft draft;
  {
    const Volume::Lock lock(task, volume());
    draft = TRY(layer.create_draft(task, TRY(describe(task))));
  }
  const auto filled = [&]() -> Result<Data> {
    Data to = TRY(OpenData::open(task, draft.file, true));
    if (limit == 0) return to;
    const Data from = TRY(data(task, false));
    TRY(copy_data(task, from->file(), to->file(), limit));
    return to;
  }();

  const Volume::Lock lock(task, volume());
  const auto taken = filled.ok() ? take_body(task, draft.file) : Result<void>(filled.error());
  if (has_body() && opens_ != 0) data_ = *filled;
  layer.discard(task, draft.slot);
  return taken;
}

Result<void> RegularFile::move_mappings(Task& task) {
  const std::shared_ptr<Backing> old = lower_backing_.lock();
  if (!old) return {};
  const Data open = TRY(data(task, false));
  old->move_shared_mappings(task, TRY(open->file().backing(task, {.shared = true})));
  lower_backing_.reset();
  return {};
}

}  // namespace cordon::sentry::overlay
