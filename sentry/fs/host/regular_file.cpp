#include "sentry/fs/host/regular_file.h"

#include <fcntl.h>
#include <unistd.h>

#include "platform/base/host_io.h"
#include "sentry/fs/host/directory.h"
#include "sentry/fs/host_data.h"
#include "sentry/kernel/task.h"

namespace cordon::sentry {
namespace {

// How much may be presumed of a file with holes before the host is asked.
constexpr uint64_t kMaxPresumed = 256 * kKiB;

gofer::Time time_of(const timespec& time) { return {time.tv_sec, time.tv_nsec}; }

// All but the owners, which the sentry's own user namespace would misreport.
void update(gofer::Status& status, const struct stat& latest) {
  status.mode = latest.st_mode;
  status.links = static_cast<uint32_t>(latest.st_nlink);
  status.size = static_cast<uint64_t>(latest.st_size);
  status.blocks = static_cast<uint64_t>(latest.st_blocks);
  status.accessed = time_of(latest.st_atim);
  status.modified = time_of(latest.st_mtim);
  status.changed = time_of(latest.st_ctim);
}

}  // namespace

HostRegularFile::Data::Data(UniqueFd descriptor, bool for_writing, PinRef held)
    : Backing(std::make_shared<const UniqueFd>(std::move(descriptor))),
      writable(for_writing),
      pin(std::move(held)) {}

HostRegularFile::HostRegularFile(Origin origin)
    : HostInode(std::move(origin)),
      presumed_size_(status_.size),
      has_holes_(status_.space() < status_.size) {}

HostRegularFile::~HostRegularFile() { host().gofer().idle_files().drop(data_.lock().get()); }

PinRef HostRegularFile::pin() const {
  const auto data = data_.lock();
  return data != nullptr && data->pin != nullptr ? data->pin : HostInode::pin();
}

Result<void> HostRegularFile::refresh(Task& task) {
  if (in_use_ == nullptr) return HostInode::refresh(task);
  if (!in_use_->writable && HostFileSystem::is_from_this_call(task, stamp_)) return {};

  const SharedFd file = in_use_->file();
  const bool may_change = in_use_->writable;
  const Stamp asked = host().new_stamp();
  update(status_, TRY(unlocked(task, [&] { return host::status(file->get()); })));
  stamp_ = may_change ? kOutOfDate : asked;
  return {};
}

Result<void> HostRegularFile::set_attributes(Task& task, const AttributeChange& change) {
  const bool only_size = change.size && !change.permissions && !change.uid && !change.gid &&
                         !change.accessed && !change.modified;
  if (change.size && is_mapped_ && *change.size > footprint_) {
    TRY(host().growth().require(*change.size - footprint_));
    presume(*change.size - footprint_);
  }
  if (!only_size || in_use_ == nullptr || !in_use_->writable) {
    TRY(HostInode::set_attributes(task, change));
    if (change.size) adopt_count();
    return {};
  }
  const SharedFd file = in_use_->file();
  auto truncated = unlocked(task, [&] { return host::truncate(file->get(), *change.size); });
  stamp_ = kOutOfDate;
  recount(task);
  return truncated;
}

void HostRegularFile::offer(UniqueFd descriptor, PinRef pin) {
  if (!descriptor.valid() || !data_.expired()) return;
  auto data = std::make_shared<Data>(std::move(descriptor), /*for_writing=*/true, std::move(pin));
  data_ = data;
  host().gofer().idle_files().keep(std::move(data));
}

Result<gofer::Held> HostRegularFile::ask_to_open(Task& task, bool write, UniqueFd& descriptor) {
  if (!write && host().is_frozen()) {
    auto ready = host().open_ahead().take(status_.identity);
    if (const auto [directory, name] = last_name(); directory && !ready) {
      static_cast<HostDirectory&>(*directory).open_ahead(task, name);
      ready = host().open_ahead().take(status_.identity);
    }
    if (ready) {
      descriptor = std::move(ready->descriptor);
      return gofer::Held{std::move(ready->status)};
    }
  }
  return ask(task, gofer::Open{.write = write}, &descriptor);
}

Result<std::shared_ptr<HostRegularFile::Data>> HostRegularFile::open_on_host(Task& task,
                                                                             bool write) {
  std::shared_ptr<Data> data = data_.lock();
  UniqueFd descriptor;
  gofer::Held opened = TRY(ask_to_open(task, write, descriptor));
  const PinRef new_pin = Pin::adopt(host().gofer(), opened.pin);
  if (!descriptor.valid()) return Errno{ENFILE};
  TRY(absorb(std::move(opened.status)));

  if (write && (data == nullptr || !data->writable)) {
    // What has changed meanwhile is the host's doing, unless a mapping has left holes unfilled.
    if (!std::exchange(is_mapped_, false)) footprint_ = status_.space();
    adopt_count();
  }
  if (data == nullptr) {
    data = std::make_shared<Data>(std::move(descriptor), write, new_pin ? new_pin : pin());
    data_ = data;
  } else {
    data->upgrade(std::make_shared<const UniqueFd>(std::move(descriptor)));
    data->writable = write;
  }
  return data;
}

Result<std::shared_ptr<HostRegularFile::Data>> HostRegularFile::obtain_data(Task& task,
                                                                            bool write) {
  const auto suitable = [&] {
    const auto data = data_.lock();
    return data != nullptr && (data->writable || !write) ? data : nullptr;
  };
  if (auto data = suitable()) return data;
  const auto turn = host().take_turn(task);
  if (auto data = suitable()) return data;
  return host().gofer().retry_with_room([&] { return open_on_host(task, write); });
}

Result<void> HostRegularFile::open_data(Task& task, bool write) {
  in_use_ = TRY(obtain_data(task, write));
  ++users_;
  host().gofer().idle_files().drop(in_use_.get());
  return {};
}

void HostRegularFile::close_data(bool /*write*/) {
  if (--users_ != 0) return;
  std::shared_ptr<Data> data = std::move(in_use_);
  // The host cannot execute a file that is open for writing, nor free one that is open at all.
  if (data->writable) {
    stamp_ = kOutOfDate;
  } else if (status_.links != 0 && !is_watched()) {
    host().gofer().idle_files().keep(std::move(data));
  }
}

// The host says that a file is deleted only once nobody has it open.
std::shared_ptr<void> HostRegularFile::watch_host(Task& task) {
  std::shared_ptr<void> watch = HostInode::watch_host(task);
  if (watch) host().gofer().idle_files().drop(data_.lock().get());
  return watch;
}

Result<SharedFd> HostRegularFile::descriptor() const {
  if (in_use_ == nullptr) return Errno{EBADF};
  return in_use_->file();
}

Result<size_t> HostRegularFile::read(Task& task, Sink& sink, uint64_t offset) {
  const SharedFd file = TRY(descriptor());
  return read_host_at(task, file->get(), sink, offset);
}

void HostRegularFile::presume(uint64_t cost) {
  host().growth().add(cost);
  footprint_ += cost;
  presumed_cost_ += cost;
}

void HostRegularFile::adopt_count() {
  const uint64_t actual = std::max(status_.space(), is_mapped_ ? page_up(status_.size) : 0);
  has_holes_ = status_.space() < status_.size;
  presumed_size_ = status_.size;
  if (actual > footprint_) presume(actual - footprint_);
  presumed_cost_ = 0;
  if (writes_in_progress_ != 0) return;
  host().growth().subtract(footprint_ - actual);
  footprint_ = actual;
}

void HostRegularFile::recount(Task& task) {
  // Without an answer, what was presumed stands.
  if (in_use_ != nullptr && in_use_->writable && refresh(task).ok()) adopt_count();
}

uint64_t HostRegularFile::cost_of(uint64_t offset, uint64_t size) const {
  const uint64_t end = page_up(offset + size);
  uint64_t start = page_down(offset);
  if (!has_holes_) start = std::max(start, page_up(presumed_size_));
  if (is_mapped_) start = page_up(presumed_size_);
  return end - std::min(start, end);
}

Result<size_t> HostRegularFile::write_charged(Task& task, Source& source,
                                              std::optional<uint64_t> offset,
                                              FunctionRef<Result<size_t>()> write) {
  if (source.remaining() == 0) return size_t{0};
  Growth& growth = host().growth();
  const auto cost = [&] { return cost_of(offset.value_or(presumed_size_), source.remaining()); };
  if (cost() > growth.room() || (has_holes_ && presumed_cost_ > kMaxPresumed)) recount(task);
  if (cost() > growth.room()) {
    const uint64_t excess = page_up(cost() - growth.room());
    if (excess >= source.remaining()) return growth.require(cost()).error();
    source.limit(source.remaining() - excess);
  }

  const uint64_t start = offset.value_or(presumed_size_);
  const size_t wanted = source.remaining();
  presume(cost());
  has_holes_ = has_holes_ || page_down(start) > page_up(presumed_size_);
  presumed_size_ = std::max(presumed_size_, start + wanted);
  ++writes_in_progress_;
  const Result<size_t> written = write();
  --writes_in_progress_;
  if (written.value_or(0) != wanted) recount(task);
  return written;
}

Result<size_t> HostRegularFile::write(Task& task, Source& source, uint64_t offset) {
  const SharedFd file = TRY(descriptor());
  return write_charged(task, source, offset,
                       [&] { return write_host_at(task, file->get(), source, offset); });
}

// The host finds the end, so that its own processes may append too.
Result<size_t> HostRegularFile::append(Task& task, Source& source, uint64_t& offset_written) {
  const SharedFd file = TRY(descriptor());
  const SleepingMutex::Guard guard(task, host_offset_, LockRank::kLayer);
  const size_t size = TRY(write_charged(task, source, std::nullopt,
                                        [&] { return append_host(task, file->get(), source); }));
  const int whence = size != 0 ? SEEK_CUR : SEEK_END;
  const uint64_t end = TRY(unlocked(task, [&] { return host::seek(file->get(), 0, whence); }));
  offset_written = end - std::min<uint64_t>(end, size);
  return size;
}

Result<void> HostRegularFile::allocate(Task& task, int mode, uint64_t offset, uint64_t size) {
  const SharedFd file = TRY(descriptor());
  if ((mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_COLLAPSE_RANGE)) == 0) {
    const bool shifts = (mode & FALLOC_FL_INSERT_RANGE) != 0;
    const uint64_t cost = shifts ? size : cost_of(offset, size);
    TRY(host().growth().require(cost));
    presume(cost);
  }
  ++writes_in_progress_;
  auto done = unlocked(task, [&] { return host::allocate(file->get(), mode, offset, size); });
  --writes_in_progress_;
  recount(task);
  return done;
}

Result<uint64_t> HostRegularFile::find_extent(Task& task, uint64_t offset, bool hole) {
  const SharedFd file = TRY(descriptor());
  const SleepingMutex::Guard guard(task, host_offset_, LockRank::kLayer);
  return unlocked(task, [&] {
    return host::seek(file->get(), static_cast<int64_t>(offset), hole ? SEEK_HOLE : SEEK_DATA);
  });
}

Result<std::shared_ptr<Backing>> HostRegularFile::backing(Task& task, const MapAccess& access) {
  if (in_use_ == nullptr || (access.write && !in_use_->writable)) return Errno{EACCES};
  if (access.write && !is_mapped_) {
    if (has_holes_) recount(task);
    const uint64_t holes = page_up(presumed_size_) - std::min(page_up(presumed_size_), footprint_);
    TRY(host().growth().require(holes));
    presume(holes);
    is_mapped_ = true;
  }
  in_use_->futex_name = commons();
  return in_use_;
}

Result<void> HostRegularFile::sync(Task& task) {
  if (!host().writable()) return {};
  const SharedFd file = TRY(descriptor());
  return unlocked(task, [&] { return host::sync(file->get()); });
}

}  // namespace cordon::sentry
