#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "platform/base/budget.h"
#include "sentry/vfs/file.h"

namespace cordon::sentry {

class Kernel;

struct CloseOnExec {
  bool value = false;
};

// A task's descriptors. It is also the owner of POSIX record locks.
class FdTable {
 public:
  // A number that is taken but not yet visible to other threads. Given back unless installed.
  class [[nodiscard]] Slot {
   public:
    Slot(FdTable& table, Fd fd) : table_(&table), fd_(fd) {}
    Slot(Slot&& other) noexcept : table_(std::exchange(other.table_, nullptr)), fd_(other.fd_) {}
    ~Slot();

    [[nodiscard]] Fd fd() const { return fd_; }
    Fd install(FileRef file, CloseOnExec close_on_exec) &&;

   private:
    FdTable* table_;
    Fd fd_;
  };

  explicit FdTable(Kernel& kernel);
  ~FdTable();
  [[nodiscard]] Result<std::shared_ptr<FdTable>> copy() const;

  // EBADF if closed or opened with O_PATH.
  [[nodiscard]] Result<FileRef> get(Fd fd) const;
  [[nodiscard]] Result<FileRef> get_readable(Fd fd) const;
  [[nodiscard]] Result<FileRef> get_writable(Fd fd) const;
  [[nodiscard]] Result<FileRef> get_even_if_path(Fd fd) const;
  // How many numbers the table has room for. It grows by Linux's steps, which select can observe.
  [[nodiscard]] size_t capacity() const { return std::max(entries_.size(), kSmallestCapacity); }
  // In ascending order.
  [[nodiscard]] std::vector<Fd> open_descriptors() const;
  [[nodiscard]] Result<CloseOnExec> close_on_exec(Fd fd) const;

  // The lowest free number from `lowest` on. EMFILE at the task's RLIMIT_NOFILE.
  Result<Slot> reserve(const Task& task, Fd lowest = Fd{0});
  Result<Fd> add(const Task& task, FileRef file, CloseOnExec close_on_exec);
  // As dup2 does.
  Result<void> replace(const Task& task, Fd fd, FileRef file, CloseOnExec close_on_exec);
  Result<void> set_close_on_exec(Fd fd, CloseOnExec close_on_exec);
  Result<void> close(Fd fd);
  void close_for_exec();
  // These pass over the numbers from `first` to `last` that are not open.
  void close_range(uint32_t first, uint32_t last);
  void set_close_on_exec_range(uint32_t first, uint32_t last);

 private:
  static constexpr size_t kSmallestCapacity = 64;

  struct Entry {
    FileRef file;
    bool close_on_exec = false;
    bool reserved = false;
  };

  [[nodiscard]] bool is_open(Fd fd) const;
  Result<void> make_room_for(size_t index);
  void vacate(size_t index);

  Kernel& kernel_;
  std::vector<Entry> entries_;
  size_t first_free_ = 0;  // No lower number is free.
  Charge charge_;
};

}  // namespace cordon::sentry
