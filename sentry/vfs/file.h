#pragma once

#include <memory>
#include <optional>

#include "sentry/kernel/blocking.h"
#include "sentry/kernel/wait_queue.h"
#include "sentry/mm/cursor.h"
#include "sentry/vfs/path.h"

namespace cordon::sentry {

class Backing;
class FdTable;

// How a file is about to be mapped.
struct MapAccess {
  bool shared = false;
  bool write = false;  // Shared, and writable now or by a later mprotect.
  uint64_t end = 0;    // The offset at which the mapping ends.
};

// An open file description. Files never block: they fail with EAGAIN, and notify their wait queue
// when it is worth trying again. The last reference may go at any time, so a destructor never
// waits.
class File : public std::enable_shared_from_this<File> {
 public:
  // `flags` are open's.
  File(Path path, uint32_t flags);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  virtual ~File();

  [[nodiscard]] const Path& path() const { return path_; }
  [[nodiscard]] Inode& inode() const { return path_.inode(); }
  // The access mode and status flags, as F_GETFL gives them.
  [[nodiscard]] uint32_t flags() const { return flags_; }
  void set_flags(uint32_t flags) { flags_ = flags; }
  [[nodiscard]] bool readable() const;
  [[nodiscard]] bool writable() const;
  [[nodiscard]] bool nonblocking() const;

  // At the file's own position, if it has one. They return how far they moved the cursor. EINVAL
  // unless overridden. A write to a broken pipe gives EPIPE; the caller raises SIGPIPE.
  virtual Result<size_t> read(Task& task, Sink& sink);
  virtual Result<size_t> write(Task& task, Source& source);
  // ESPIPE unless overridden.
  virtual Result<size_t> read_at(Task& task, Sink& sink, uint64_t offset);
  virtual Result<size_t> write_at(Task& task, Source& source, uint64_t offset);
  virtual Result<uint64_t> seek(Task& task, int64_t offset, int whence);

  // What holds now. `task` is the one asking; this never gives up the kernel lock.
  virtual Events poll(const Task& /*task*/) { return kReadable | kWritable; }
  // Null for a file that is always ready, which epoll refuses.
  virtual WaitQueue* wait_queue(const Task& /*task*/) { return nullptr; }
  // How long a blocking read (kReadable) or write may wait before it gives EAGAIN.
  [[nodiscard]] virtual std::optional<Duration> timeout(Events /*direction*/) const { return {}; }

  // ENOTTY unless overridden.
  virtual Result<uint64_t> ioctl(Task& task, uint32_t request, Address argument);
  // The fcntl commands that belong to one kind of file, such as pipe sizes and seals.
  virtual Result<uint64_t> control(Task& task, int command, uint64_t argument);
  // ENODEV unless overridden. Null asks for an anonymous mapping, as /dev/zero does.
  virtual Result<std::shared_ptr<Backing>> backing(Task& task, const MapAccess& access);
  // EINVAL unless overridden.
  virtual Result<void> sync(Task& task);

  // Notified by the destructor.
  WaitQueue& destruction() { return destruction_; }

 private:
  Path path_;
  uint32_t flags_;
  WaitQueue destruction_;
};

using FileRef = std::shared_ptr<File>;

}  // namespace cordon::sentry
