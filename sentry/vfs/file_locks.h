// Advisory locks: those of flock, and those of fcntl on ranges of bytes.
#pragma once

#include <optional>
#include <vector>

#include "platform/base/budget.h"
#include "sentry/kernel/pids.h"
#include "sentry/vfs/file.h"

namespace cordon::sentry {

// The FdTable for a POSIX lock, and the File for any other.
using LockOwner = const void*;

struct RangeLock {
  // The values are those of F_RDLCK, F_WRLCK and F_UNLCK.
  enum class Type : int16_t { kShared, kExclusive, kNone };

  LockOwner owner = nullptr;
  Type type = Type::kNone;
  uint64_t first = 0;
  uint64_t last = kMaxFileSize;  // Included.
  GlobalPid pid;                 // Of a POSIX lock.

  bool operator==(const RangeLock&) const = default;
};

// Locks that can conflict with one another. Pure bookkeeping: nothing here waits.
class RangeLockSet {
 public:
  explicit RangeLockSet(Budget& heap) : charge_(heap) {}

  // In order of their first bytes.
  [[nodiscard]] const std::vector<RangeLock>& locks() const { return locks_; }
  // The first lock of another owner that stands in the way.
  [[nodiscard]] std::optional<RangeLock> conflict(const RangeLock& wanted) const;
  // Makes `wanted` what its owner holds of that range, splitting and joining the owner's locks.
  // ENOLCK if there is no memory for that.
  Result<void> set(RangeLock wanted);
  // Whether `owner` had any.
  bool release(LockOwner owner);

 private:
  std::vector<RangeLock> locks_;
  Charge charge_;
};

// The locks on one inode. Without `wait` a conflict is EAGAIN.
class FileLocks {
 public:
  FileLocks(Budget& heap, Charge charge)
      : whole_(heap), ranges_(heap), charge_(std::move(charge)) {}

  static Result<void> lock_whole(Task& task, const File& file, RangeLock::Type type, bool wait);
  // EDEADLK if the wait for a POSIX lock would never end.
  static Result<void> lock_range(Task& task, Inode& inode, const RangeLock& wanted, bool wait);
  static std::optional<RangeLock> conflict(Inode& inode, const RangeLock& wanted);
  static void release(Inode& inode, LockOwner owner);

 private:
  static Result<FileLocks*> of(const Task& task, Inode& inode);
  // Null if the file has never been locked.
  static FileLocks* known(Inode& inode);
  Result<void> acquire(Task& task, RangeLockSet& set, const RangeLock& wanted, bool wait);

  RangeLockSet whole_;
  RangeLockSet ranges_;
  WaitQueue changes_;
  Charge charge_;
};

}  // namespace cordon::sentry
