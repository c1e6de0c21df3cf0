#include "sentry/vfs/fd_table.h"

#include <fcntl.h>

#include <algorithm>
#include <bit>

#include "sentry/kernel/task.h"
#include "sentry/vfs/file_locks.h"

namespace cordon::sentry {
namespace {

// A negative number becomes one that no table has.
size_t index_of(Fd fd) { return static_cast<uint32_t>(fd.value); }

uint64_t descriptor_limit(const Task& task) {
  return std::min(task.process().limit(RLIMIT_NOFILE).soft, kMaxOpenFiles);
}

}  // namespace

FdTable::Slot::~Slot() {
  if (table_ != nullptr) table_->vacate(index_of(fd_));
}

Fd FdTable::Slot::install(FileRef file, CloseOnExec close_on_exec) && {
  std::exchange(table_, nullptr)->entries_[index_of(fd_)] = {std::move(file), close_on_exec.value};
  return fd_;
}

FdTable::FdTable(Kernel& kernel) : kernel_(kernel), charge_(kernel.heap()) {}

FdTable::~FdTable() { close_range(0, UINT32_MAX); }

Result<std::shared_ptr<FdTable>> FdTable::copy() const {
  auto table = std::make_shared<FdTable>(kernel_);
  for (size_t index = entries_.size(); index-- > 0;) {
    if (entries_[index].file == nullptr) continue;
    TRY(table->make_room_for(index));
    table->entries_[index] = entries_[index];
  }
  return table;
}

Result<FileRef> FdTable::get(Fd fd) const {
  FileRef file = TRY(get_even_if_path(fd));
  if ((file->flags() & O_PATH) != 0) return Errno{EBADF};
  return file;
}

Result<FileRef> FdTable::get_readable(Fd fd) const {
  FileRef file = TRY(get_even_if_path(fd));
  if (!file->readable()) return Errno{EBADF};
  return file;
}

Result<FileRef> FdTable::get_writable(Fd fd) const {
  FileRef file = TRY(get_even_if_path(fd));
  if (!file->writable()) return Errno{EBADF};
  return file;
}

Result<FileRef> FdTable::get_even_if_path(Fd fd) const {
  if (!is_open(fd)) return Errno{EBADF};
  return entries_[index_of(fd)].file;
}

std::vector<Fd> FdTable::open_descriptors() const {
  std::vector<Fd> descriptors;
  for (Fd fd{0}; index_of(fd) < entries_.size(); ++fd.value) {
    if (is_open(fd)) descriptors.push_back(fd);
  }
  return descriptors;
}

Result<CloseOnExec> FdTable::close_on_exec(Fd fd) const {
  if (!is_open(fd)) return Errno{EBADF};
  return CloseOnExec{entries_[index_of(fd)].close_on_exec};
}

Result<FdTable::Slot> FdTable::reserve(const Task& task, Fd lowest) {
  size_t index = std::max(index_of(lowest), first_free_);
  while (index < entries_.size() && (entries_[index].file || entries_[index].reserved)) ++index;
  if (index >= descriptor_limit(task)) return Errno{EMFILE};
  TRY(make_room_for(index));

  entries_[index].reserved = true;
  if (index_of(lowest) <= first_free_) first_free_ = index + 1;
  return Slot(*this, Fd{static_cast<int32_t>(index)});
}

Result<Fd> FdTable::add(const Task& task, FileRef file, CloseOnExec close_on_exec) {
  return TRY(reserve(task)).install(std::move(file), close_on_exec);
}

Result<void> FdTable::replace(const Task& task, Fd fd, FileRef file, CloseOnExec close_on_exec) {
  const size_t index = index_of(fd);
  if (index >= descriptor_limit(task)) return Errno{EBADF};
  TRY(make_room_for(index));
  if (entries_[index].reserved) return Errno{EBUSY};
  vacate(index);
  entries_[index] = {std::move(file), close_on_exec.value};
  return {};
}

Result<void> FdTable::set_close_on_exec(Fd fd, CloseOnExec close_on_exec) {
  if (!is_open(fd)) return Errno{EBADF};
  entries_[index_of(fd)].close_on_exec = close_on_exec.value;
  return {};
}

Result<void> FdTable::close(Fd fd) {
  if (!is_open(fd)) return Errno{EBADF};
  vacate(index_of(fd));
  return {};
}

void FdTable::close_for_exec() {
  for (size_t index = 0; index < entries_.size(); ++index) {
    if (entries_[index].close_on_exec) vacate(index);
  }
}

void FdTable::close_range(uint32_t first, uint32_t last) {
  for (size_t index = first; index <= last && index < entries_.size(); ++index) {
    if (entries_[index].file != nullptr) vacate(index);
  }
}

void FdTable::set_close_on_exec_range(uint32_t first, uint32_t last) {
  for (size_t index = first; index <= last && index < entries_.size(); ++index) {
    entries_[index].close_on_exec = entries_[index].file != nullptr;
  }
}

bool FdTable::is_open(Fd fd) const {
  return index_of(fd) < entries_.size() && entries_[index_of(fd)].file != nullptr;
}

Result<void> FdTable::make_room_for(size_t index) {
  if (index < entries_.size()) return {};
  const size_t size = std::max(std::bit_ceil(index + 1), kSmallestCapacity);
  TRY(charge_.resize(size * sizeof(Entry)));
  entries_.resize(size);
  return {};
}

// Closing any descriptor of a file, unless it has O_PATH, ends the table's POSIX locks on it.
void FdTable::vacate(size_t index) {
  const FileRef file = std::exchange(entries_[index], {}).file;
  first_free_ = std::min(first_free_, index);
  if (file != nullptr && (file->flags() & O_PATH) == 0) FileLocks::release(file->inode(), this);
}

}  // namespace cordon::sentry
