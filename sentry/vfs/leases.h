// F_SETLEASE: the holder is signalled when another opens or truncates the file, which then waits
// until the lease is given up. Only the guest's own calls break one.
#pragma once

#include <vector>

#include "sentry/vfs/file_locks.h"

namespace cordon::sentry {

class Leases {
 public:
  using Type = RangeLock::Type;
  static constexpr int64_t kBreakSeconds = 45;

  // `fd` is the number that the signal will name.
  static Result<void> set(Task& task, File& file, Fd fd, Type type);
  // While it is being broken, what it has to become.
  static Type get(const File& file);
  static void release(const File& file);
  // Before a regular file is opened or truncated. Without `wait`, EAGAIN if there is one in the
  // way.
  static Result<void> clear_way(Task& task, Inode& inode, bool writes, bool wait);

 private:
  struct Lease {
    File* file;
    Fd fd;
    Type type;
    Type wanted;  // Less than it is, once it is being broken.
    Deadline deadline;
    Charge charge;
  };

  static std::shared_ptr<Leases> known(Inode& inode);

  std::vector<Lease> leases_;
  WaitQueue changes_;
  // Those in clear_way, who count as having the file open.
  size_t waiting_readers_ = 0;
  size_t waiting_writers_ = 0;
};

}  // namespace cordon::sentry
