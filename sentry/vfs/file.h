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
class Mark;
class SignalOwner;
struct DirectoryEntry;

// Linux sets O_LARGEFILE on whatever a 64-bit program opens, while the C library calls it 0.
inline constexpr uint32_t kLargeFile = 0100000;
// Offsets and sizes are signed for the guest.
inline constexpr uint64_t kMaxFileSize = INT64_MAX;

// Keeps a regular file from being written and executed at once.
class ContentClaim {
 public:
  enum class Use : int8_t { kExecute = -1, kWrite = 1 };

  ContentClaim() = default;
  // ETXTBSY if the file is claimed for the other use.
  static Result<ContentClaim> of(Inode& inode, Use use);
  ContentClaim(ContentClaim&&) = default;
  ContentClaim& operator=(ContentClaim&& other) noexcept;
  ~ContentClaim();

 private:
  std::shared_ptr<Inode> inode_;
  Use use_ = Use::kWrite;
};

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
  // Writes to a regular file as if it had O_APPEND. EOPNOTSUPP unless overridden.
  virtual Result<size_t> append(Task& task, Source& source, bool move_position);
  // Whether EPIPE from `write` comes with SIGPIPE. On a datagram socket it does not.
  [[nodiscard]] virtual bool raises_sigpipe() const { return true; }

  // Offers a directory's entries from the current position on, unless none are left, and moves past
  // as many as `take` says that it took. Each entry takes one position. ENOTDIR unless overridden.
  using EntryTaker =
      FunctionRef<Result<size_t>(std::span<const DirectoryEntry>, uint64_t position)>;
  virtual Result<void> list(Task& task, EntryTaker take);

  // What holds now. `task` is the one asking; this never gives up the kernel lock.
  virtual Events poll(const Task& /*task*/) { return kReadable | kWritable; }
  // Told what poll, select or epoll_ctl is about to look for.
  virtual void note_interest(Events /*events*/) {}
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
  // Its own lines of /proc/PID/fdinfo.
  virtual Result<std::string> details(Task& /*task*/) { return std::string(); }

  // Notified by the destructor.
  WaitQueue& destruction() { return destruction_; }
  // Holds `claim` for as long as the file is open.
  void keep(ContentClaim claim) { claim_ = std::move(claim); }
  // It has been opened by its name. Tells those who watch it, now and when it is closed.
  void announce();
  // Who gets SIGIO. Made on first use.
  Result<SignalOwner*> signal_owner();

  // Those of its rights that Landlock fixes when it is opened. See landlock::Rights.
  uint16_t rights = UINT16_MAX;
  std::unique_ptr<Mark> directory_mark;  // From F_NOTIFY.

 private:
  Path path_;
  uint32_t flags_;
  bool is_announced_ = false;
  WaitQueue destruction_;
  ContentClaim claim_;
  std::unique_ptr<SignalOwner> signal_owner_;
};

using FileRef = std::shared_ptr<File>;

}  // namespace cordon::sentry
