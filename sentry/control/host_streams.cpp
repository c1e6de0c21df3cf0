#include "sentry/control/host_streams.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <linux/magic.h>

#include <fmt/core.h>

#include "platform/base/host_io.h"
#include "sentry/fs/host_data.h"
#include "sentry/kernel/event_loop.h"
#include "sentry/kernel/task.h"
#include "sentry/mm/backing.h"
#include "sentry/vfs/metadata.h"
#include "sentry/vfs/open.h"

namespace cordon::sentry {
namespace {

// One for the kernel, so that two streams to one host file have the same device and number.
struct StreamFileSystems {
  explicit StreamFileSystems(Kernel& kernel)
      : files(std::make_shared<FileSystem>(kernel, "hostfs", HOSTFS_SUPER_MAGIC)),
        pipes(std::make_shared<FileSystem>(kernel, "pipefs", PIPEFS_MAGIC)) {}

  std::shared_ptr<FileSystem> files;
  std::shared_ptr<FileSystem> pipes;
};

class StreamInode : public Inode {
 public:
  StreamInode(const Task& owner, std::shared_ptr<FileSystem> file_system, FileType type,
              uint32_t flags)
      : Inode(std::move(file_system), type),
        uid_(owner.credentials().uid.filesystem),
        gid_(owner.credentials().gid.filesystem),
        access_(flags & O_ACCMODE) {}

 protected:
  [[nodiscard]] Attributes describe(const struct stat& status) const {
    const auto time = [](const timespec& value) { return Timespec{value.tv_sec, value.tv_nsec}; };
    return {.device = file_system().device(),
            .number = status.st_ino,
            .permissions = (status.st_mode & 0666) | S_IRUSR | S_IWUSR,
            .links = static_cast<uint32_t>(status.st_nlink),
            .uid = uid_,
            .gid = gid_,
            .size = static_cast<uint64_t>(status.st_size),
            .blocks = static_cast<uint64_t>(status.st_blocks),
            .accessed = time(status.st_atim),
            .modified = time(status.st_mtim),
            .changed = time(status.st_ctim)};
  }

  [[nodiscard]] Result<void> check_granted(uint32_t flags) const {
    if (access_ != O_RDWR && access_ != (flags & O_ACCMODE)) return Errno{EACCES};
    return {};
  }

 private:
  Uid uid_;
  Gid gid_;
  uint32_t access_;
};

// Opened again, it gets a position of its own, as on Linux.
class HostFileInode final : public StreamInode {
 public:
  HostFileInode(Task& owner, UniqueFd fd, uint32_t flags)
      : StreamInode(owner, owner.kernel().subsystem<StreamFileSystems>().files, FileType::kRegular,
                    flags),
        backing_(std::make_shared<Backing>(std::make_shared<const UniqueFd>(std::move(fd)))) {}

  [[nodiscard]] int fd() const { return backing_->file()->get(); }

  Result<Attributes> attributes(Task& task) override {
    return describe(TRY(unlocked(task, [fd = fd()] { return host::status(fd); })));
  }

  // The sentry's filter leaves it only the size.
  Result<void> set_attributes(Task& task, const AttributeChange& change) override {
    if (!change.size || change.permissions || change.uid || change.gid) return Errno{EPERM};
    TRY(check_granted(O_WRONLY));
    return unlocked(task, [fd = fd(), size = *change.size] { return host::truncate(fd, size); });
  }

  Result<FileRef> open(Task& task, const Path& path, uint32_t flags) override {
    TRY(check_granted(flags));
    return Inode::open(task, path, flags);
  }

  Result<size_t> read(Task& task, Sink& sink, uint64_t offset) override {
    return read_host_at(task, fd(), sink, offset);
  }

  Result<size_t> write(Task& task, Source& source, uint64_t offset) override {
    return write_host_at(task, fd(), source, offset);
  }

  // Not by append_host, which would move the position that the caller's shell shares.
  Result<size_t> append(Task& task, Source& source, uint64_t& offset_written) override {
    offset_written = TRY(attributes(task)).size;
    return write(task, source, offset_written);
  }

  Result<void> allocate(Task& task, int mode, uint64_t offset, uint64_t size) override {
    return unlocked(task, [=, fd = fd()] { return host::allocate(fd, mode, offset, size); });
  }

  Result<std::shared_ptr<Backing>> backing(Task& /*task*/, const MapAccess& /*access*/) override {
    return backing_;
  }

  Result<void> sync(Task& task) override {
    return unlocked(task, [fd = fd()] { return host::sync(fd); });
  }

 private:
  const std::shared_ptr<Backing> backing_;
};

class HostFile final : public File {
 public:
  HostFile(Path path, uint32_t flags, int fd) : File(std::move(path), flags), fd_(fd) {}

  Result<size_t> read(Task& task, Sink& sink) override {
    const SleepingMutex::Guard guard(task, position_, LockRank::kFileOffset);
    return read_host(task, fd_, sink);
  }

  Result<size_t> write(Task& task, Source& source) override {
    // The guest may have set O_APPEND itself, which does not reach the caller's descriptor.
    if (appends()) return append(task, source, true);
    const SleepingMutex::Guard guard(task, position_, LockRank::kFileOffset);
    if (is_limited(task)) TRY(limit_write(task, source, TRY(move_position(task, 0, SEEK_CUR))));
    return write_host(task, fd_, source);
  }

  Result<size_t> append(Task& task, Source& source, bool moves_position) override {
    const SleepingMutex::Guard guard(task, position_, LockRank::kFileOffset);
    if (is_limited(task)) TRY(limit_write(task, source, TRY(inode().attributes(task)).size));
    uint64_t offset = 0;
    return moves_position ? append_host(task, fd_, source) : inode().append(task, source, offset);
  }

  Result<size_t> read_at(Task& task, Sink& sink, uint64_t offset) override {
    return inode().read(task, sink, offset);
  }

  Result<size_t> write_at(Task& task, Source& source, uint64_t offset) override {
    if (appends()) return append(task, source, false);
    TRY(limit_write(task, source, offset));
    return inode().write(task, source, offset);
  }

  Result<uint64_t> seek(Task& task, int64_t offset, int whence) override {
    const SleepingMutex::Guard guard(task, position_, LockRank::kFileOffset);
    if (whence < SEEK_SET || whence > SEEK_HOLE) return Errno{EINVAL};
    return move_position(task, offset, whence);
  }

  Result<std::shared_ptr<Backing>> backing(Task& task, const MapAccess& access) override {
    return inode().backing(task, access);
  }

  Result<void> sync(Task& task) override { return inode().sync(task); }

 private:
  [[nodiscard]] bool appends() const { return (flags() & O_APPEND) != 0; }

  static bool is_limited(const Task& task) {
    return task.process().limit(RLIMIT_FSIZE).soft != kUnlimited;
  }

  Result<uint64_t> move_position(Task& task, int64_t offset, int whence) const {
    return unlocked(task, [=, fd = fd_] { return host::seek(fd, offset, whence); });
  }

  int fd_;  // The inode's.
  SleepingMutex position_;
};

struct PipeEnd {
  UniqueFd fd;
  WaitQueue queue;
  std::unique_ptr<HostWatch> watch;
};

class HostPipe final : public File {
 public:
  HostPipe(Path path, uint32_t flags, std::shared_ptr<PipeEnd> end)
      : File(std::move(path), flags), end_(std::move(end)) {}

  Result<size_t> read(Task& task, Sink& sink) override {
    sink.limit(kHostChunkSize);
    return watch_after(read_host(task, end_->fd.get(), sink), kReadable);
  }

  Result<size_t> write(Task& task, Source& source) override {
    return watch_after(write_host(task, end_->fd.get(), source), kWritable);
  }

  Events poll(const Task& /*task*/) override {
    const Events wanted = (readable() ? kReadable : 0) | (writable() ? kWritable : 0);
    const Events ready = host::poll_now(end_->fd.get(), wanted).value_or(kError);
    if ((ready & (kError | kHangup)) == 0) end_->watch->expect((wanted & ~ready) | kError);
    return ready;
  }

  WaitQueue* wait_queue(const Task& /*task*/) override { return &end_->queue; }

  Result<uint64_t> ioctl(Task& task, uint32_t request, Address argument) override {
    if (request != FIONREAD) return File::ioctl(task, request, argument);
    const auto size = static_cast<uint32_t>(TRY(host::bytes_waiting(end_->fd.get())));
    TRY(task.copy_out(argument, bytes_of(size)));
    return uint64_t{0};
  }

 private:
  // An edge-triggered epoll may take a short transfer as a sign to wait, and never see EAGAIN.
  Result<size_t> watch_after(Result<size_t> moved, Events direction) {
    if (moved.failed_with(EAGAIN) || (moved.value_or(0) != 0 && !end_->queue.empty())) {
      end_->watch->expect(direction);
    }
    return moved;
  }

  std::shared_ptr<PipeEnd> end_;
};

class HostPipeInode final : public StreamInode {
 public:
  HostPipeInode(Task& owner, const std::shared_ptr<PipeEnd>& end, const struct stat& status,
                uint32_t flags)
      : StreamInode(owner, owner.kernel().subsystem<StreamFileSystems>().pipes, FileType::kFifo,
                    flags),
        end_(end),
        attributes_(describe(status)) {}

  Result<Attributes> attributes(Task& /*task*/) override { return attributes_; }

  Result<FileRef> open(Task& /*task*/, const Path& path, uint32_t flags) override {
    TRY(check_granted(flags));
    std::shared_ptr<PipeEnd> end = end_.lock();
    if (!end) return Errno{ENXIO};
    return std::make_shared<HostPipe>(path, flags, std::move(end));
  }

 private:
  std::weak_ptr<PipeEnd> end_;
  Attributes attributes_;
};

}  // namespace

Result<FileRef> adopt_host_file(Task& task, UniqueFd fd, uint32_t flags) {
  const auto inode = std::make_shared<HostFileInode>(task, std::move(fd), flags);
  const uint64_t number = TRY(inode->attributes(task)).number;
  Path path = TRY(detached_path(inode, fmt::format("host:[{}]", number)));
  return std::make_shared<HostFile>(std::move(path), flags | kLargeFile, inode->fd());
}

Result<FileRef> adopt_host_pipe(Task& task, UniqueFd fd, uint32_t flags) {
  const struct stat status = TRY(host::status(fd.get()));
  const auto end = std::make_shared<PipeEnd>();
  end->fd = std::move(fd);
  end->watch =
      TRY(HostWatch::create(task.kernel(), end->fd.get(),
                            [&queue = end->queue](Events events) { queue.notify(events); }));
  const auto inode = std::make_shared<HostPipeInode>(task, end, status, flags);
  return inode->open(task, TRY(detached_path(inode, fmt::format("pipe:[{}]", status.st_ino))),
                     flags);
}

}  // namespace cordon::sentry
