#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "sentry/socket/socket_file.h"
#include "sentry/syscalls/row.h"
#include "sentry/vfs/fd_table.h"
#include "sentry/vfs/inode.h"
#include "sentry/vfs/transfer.h"

namespace cordon::sentry {
namespace {

// Nothing stands for the file's own position.
using Offset = std::optional<uint64_t>;
using TransferFlags = Flags<RWF_HIPRI | RWF_DSYNC | RWF_SYNC | RWF_NOWAIT | RWF_APPEND>;

constexpr size_t kCopyBufferSize = 128 * kKiB;

bool is_regular(const File& file) { return file.inode().type() == FileType::kRegular; }

Result<Offset> explicit_offset(int64_t offset) {
  if (offset < 0) return Errno{EINVAL};
  return Offset(offset);
}

Result<Offset> offset_or_position(int64_t offset) {
  return offset == -1 ? Offset() : explicit_offset(offset);
}

// Among devices and anonymous files some have offsets, and only the file knows.
bool lacks_offsets(Task& task, File& file) {
  Sink nothing(MutableBytes{});
  return !is_regular(file) && file.read_at(task, nothing, 0).failed_with(ESPIPE);
}

Result<void> check_end(Offset offset, const Cursor& cursor) {
  if (offset && cursor.remaining() > kMaxFileSize - *offset) return Errno{EINVAL};
  return {};
}

// That a file has no offsets counts for more than its access mode.
Result<FileRef> file_for(Task& task, Fd fd, Events direction, Offset offset) {
  FileRef file = TRY(task.fds().get(fd));
  if (offset && lacks_offsets(task, *file)) return Errno{ESPIPE};
  if (!(direction == kReadable ? file->readable() : file->writable())) return Errno{EBADF};
  return file;
}

Result<void> check_flags(const File& file, TransferFlags flags) {
  TRY(flags.known_or(EOPNOTSUPP));
  // There is no knowing whether the host would have to wait for its disk.
  if (flags.has(RWF_NOWAIT) && is_regular(file)) return Errno{EOPNOTSUPP};
  return {};
}

Result<size_t> read_from(Task& task, File& file, Sink& sink, Offset offset, TransferFlags flags) {
  TRY(check_end(offset, sink));
  // A socket may wait on after its first bytes, for SO_RCVLOWAT.
  if (SocketFile* socket = SocketFile::of(file); socket != nullptr && sink.remaining() != 0) {
    Incoming message{.flags = flags.has(RWF_NOWAIT) ? uint32_t{MSG_DONTWAIT} : 0};
    return socket->receive(task, sink, message);
  }
  const auto attempt = [&] {
    return offset ? file.read_at(task, sink, *offset) : file.read(task, sink);
  };
  return retry_until_ready(task, file, kReadable, attempt, flags.has(RWF_NOWAIT));
}

// `offset` is where the first byte of `source` goes.
Result<size_t> write_once(Task& task, File& file, Source& source, Offset offset) {
  Result<size_t> result =
      offset ? file.write_at(task, source, *offset + source.done()) : file.write(task, source);
  // A pipe signals even if the call has written something, and a socket only if it has not.
  if (result.failed_with(EPIPE) && file.raises_sigpipe() &&
      (source.done() == 0 || file.inode().type() != FileType::kSocket)) {
    raise_sigpipe(task);
  }
  return result;
}

Result<size_t> write_to(Task& task, File& file, Source& source, Offset offset,
                        TransferFlags flags) {
  TRY(check_end(offset, source));
  const auto attempt = [&] { return write_once(task, file, source, offset); };
  if (!is_regular(file)) {
    return transfer_all(task, file, kWritable, source, attempt, flags.has(RWF_NOWAIT));
  }
  // A second attempt would not be atomic with the first, and fail for the reason that cut it short.
  const size_t size = TRY(flags.has(RWF_APPEND) ? file.append(task, source, !offset) : attempt());
  if (flags.has(RWF_DSYNC | RWF_SYNC)) TRY(file.sync(task));
  return size;
}

Result<size_t> read_buffer(Task& task, Fd fd, OutBytes buffer, Offset offset) {
  const FileRef file = TRY(file_for(task, fd, kReadable, offset));
  Sink sink = TRY(buffer.sink(task));
  return read_from(task, *file, sink, offset, {});
}

Result<size_t> write_buffer(Task& task, Fd fd, InBytes buffer, Offset offset) {
  const FileRef file = TRY(file_for(task, fd, kWritable, offset));
  Source source = TRY(buffer.source(task));
  return write_to(task, *file, source, offset, {});
}

// Unlike read and write, these two do not show an empty transfer to the file.
Result<size_t> read_vector(Task& task, Fd fd, OutIovecs buffers, Offset offset,
                           TransferFlags flags) {
  const FileRef file = TRY(file_for(task, fd, kReadable, offset));
  Sink sink = TRY(buffers.sink(task));
  if (sink.remaining() == 0) return size_t{0};
  TRY(check_flags(*file, flags));
  return read_from(task, *file, sink, offset, flags);
}

Result<size_t> write_vector(Task& task, Fd fd, InIovecs buffers, Offset offset,
                            TransferFlags flags) {
  const FileRef file = TRY(file_for(task, fd, kWritable, offset));
  Source source = TRY(buffers.source(task));
  if (source.remaining() == 0) return size_t{0};
  TRY(check_flags(*file, flags));
  return write_to(task, *file, source, offset, flags);
}

Result<size_t> sys_read(Task& task, Fd fd, OutBytes buffer) {
  return read_buffer(task, fd, buffer, {});
}

Result<size_t> sys_write(Task& task, Fd fd, InBytes buffer) {
  return write_buffer(task, fd, buffer, {});
}

Result<size_t> sys_pread64(Task& task, Fd fd, OutBytes buffer, int64_t offset) {
  return read_buffer(task, fd, buffer, TRY(explicit_offset(offset)));
}

Result<size_t> sys_pwrite64(Task& task, Fd fd, InBytes buffer, int64_t offset) {
  return write_buffer(task, fd, buffer, TRY(explicit_offset(offset)));
}

Result<size_t> sys_readv(Task& task, Fd fd, OutIovecs buffers) {
  return read_vector(task, fd, buffers, {}, {});
}

Result<size_t> sys_writev(Task& task, Fd fd, InIovecs buffers) {
  return write_vector(task, fd, buffers, {}, {});
}

Result<size_t> sys_preadv(Task& task, Fd fd, OutIovecs buffers, int64_t offset) {
  return read_vector(task, fd, buffers, TRY(explicit_offset(offset)), {});
}

Result<size_t> sys_pwritev(Task& task, Fd fd, InIovecs buffers, int64_t offset) {
  return write_vector(task, fd, buffers, TRY(explicit_offset(offset)), {});
}

// The high half of the offset is for 32-bit programs.
Result<size_t> sys_preadv2(Task& task, Fd fd, OutIovecs buffers, int64_t offset,
                           uint64_t /*offset_high*/, TransferFlags flags) {
  return read_vector(task, fd, buffers, TRY(offset_or_position(offset)), flags);
}

Result<size_t> sys_pwritev2(Task& task, Fd fd, InIovecs buffers, int64_t offset,
                            uint64_t /*offset_high*/, TransferFlags flags) {
  return write_vector(task, fd, buffers, TRY(offset_or_position(offset)), flags);
}

Result<uint64_t> sys_lseek(Task& task, Fd fd, int64_t offset, int whence) {
  const FileRef file = TRY(task.fds().get(fd));
  if (whence < SEEK_SET || whence > SEEK_HOLE) return Errno{EINVAL};
  return file->seek(task, offset, whence);
}

// Moves bytes between two files through a buffer. The input is read at an offset, so that nothing
// is lost when the output takes less.
class Copy {
 public:
  Copy(Task& task, File& input, uint64_t from, File& output, Offset to)
      : task_(task), input_(input), from_(from), output_(output), to_(to) {}

  // Once any bytes have moved, their count is the result, whatever ended it.
  Result<size_t> run(uint64_t count) {
    count = std::min(count, kMaxTransfer);
    const size_t buffer_size = std::min(count, kCopyBufferSize);
    const Charge charge = TRY(Charge::of(task_.kernel().heap(), buffer_size));
    const auto storage = std::make_unique_for_overwrite<std::byte[]>(buffer_size);
    const MutableBytes buffer(storage.get(), buffer_size);

    while (done_ < count) {
      const Result<bool> more = step(buffer.first(std::min(buffer_size, count - done_)));
      if (!more.ok() && done_ == 0) return more.error();
      if (!more.value_or(false) || task_.needs_attention()) break;
      // Files in memory never give up the kernel lock themselves.
      unlocked(task_, [] {});
    }
    return done_;
  }

 private:
  // Whether all of `buffer` was filled and passed on.
  Result<bool> step(MutableBytes buffer) {
    Sink sink(buffer);
    Source source(buffer.first(TRY(input_.read_at(task_, sink, from_ + done_))));
    if (source.remaining() == 0) return false;
    const size_t written = TRY(deliver(source));
    done_ += written;
    return written == buffer.size();
  }

  Result<size_t> deliver(Source& source) {
    if (output_.inode().type() != FileType::kFifo) {
      return write_to(task_, output_, source, to_ ? Offset(*to_ + done_) : to_, {});
    }
    // Linux fills a pipe and returns, rather than wait for its reader again.
    const auto attempt = [&] { return write_once(task_, output_, source, {}); };
    return retry_until_ready(task_, output_, kWritable, attempt, done_ != 0);
  }

  Task& task_;
  File& input_;
  uint64_t from_;
  File& output_;
  Offset to_;
  size_t done_ = 0;
};

// Where one end of a copy starts: at an offset in the guest's memory, or at the file's position.
class CopyEnd {
 public:
  static Result<CopyEnd> read(const Task& task, InOut<int64_t> pointer) {
    return CopyEnd(pointer, TRY(pointer.in().read_optional(task)));
  }

  Result<int64_t> start(Task& task, File& file) {
    if (!start_) {
      const Result<uint64_t> position = file.seek(task, 0, SEEK_CUR);
      if (!position.ok()) return Errno{EINVAL};
      start_ = static_cast<int64_t>(*position);
    }
    return *start_;
  }

  Result<void> move_to(Task& task, File& file, uint64_t offset) const {
    const auto end = static_cast<int64_t>(offset);
    if (!pointer_.is_null()) return pointer_.out().write(task, end);
    TRY(file.seek(task, end, SEEK_SET));
    return {};
  }

 private:
  CopyEnd(InOut<int64_t> pointer, std::optional<int64_t> start)
      : pointer_(pointer), start_(start) {}

  InOut<int64_t> pointer_;
  std::optional<int64_t> start_;
};

Result<size_t> sys_sendfile(Task& task, Fd out_fd, Fd in_fd, InOut<int64_t> offset, int64_t count) {
  CopyEnd source = TRY(CopyEnd::read(task, offset));
  const FileRef input = TRY(task.fds().get_readable(in_fd));
  if (!offset.is_null() && lacks_offsets(task, *input)) return Errno{ESPIPE};
  const FileRef output = TRY(task.fds().get_writable(out_fd));
  const int64_t start = TRY(source.start(task, *input));
  if (start < 0 || count < 0 || !checked_add(start, count)) return Errno{EINVAL};
  if (input->inode().type() == FileType::kDirectory) return Errno{EINVAL};
  if ((output->flags() & O_APPEND) != 0 && output->inode().type() != FileType::kFifo) {
    return Errno{EINVAL};
  }

  const auto from = static_cast<uint64_t>(start);
  const size_t size = TRY(Copy(task, *input, from, *output, {}).run(static_cast<uint64_t>(count)));
  TRY(source.move_to(task, *input, from + size));
  return size;
}

Result<void> check_range_copy(const File& input, const File& output) {
  if (input.inode().type() == FileType::kDirectory ||
      output.inode().type() == FileType::kDirectory) {
    return Errno{EISDIR};
  }
  if (!is_regular(input) || !is_regular(output)) return Errno{EINVAL};
  if (!input.readable() || !output.writable() || (output.flags() & O_APPEND) != 0) {
    return Errno{EBADF};
  }
  if (&input.inode().file_system() != &output.inode().file_system()) return Errno{EXDEV};
  return {};
}

Result<size_t> sys_copy_file_range(Task& task, Fd in_fd, InOut<int64_t> in_offset, Fd out_fd,
                                   InOut<int64_t> out_offset, uint64_t count, Flags<0> flags) {
  const FileRef input = TRY(task.fds().get(in_fd));
  const FileRef output = TRY(task.fds().get(out_fd));
  CopyEnd source = TRY(CopyEnd::read(task, in_offset));
  CopyEnd target = TRY(CopyEnd::read(task, out_offset));
  TRY(flags.known_or(EINVAL));
  TRY(check_range_copy(*input, *output));

  const auto from = static_cast<uint64_t>(TRY(source.start(task, *input)));
  const auto to = static_cast<uint64_t>(TRY(target.start(task, *output)));
  if (!checked_add(from, count) || !checked_add(to, count)) return Errno{EOVERFLOW};
  if (from > kMaxFileSize || to > kMaxFileSize) return Errno{EINVAL};
  const uint64_t input_size = TRY(input->inode().attributes(task)).size;
  count = std::min(count, input_size - std::min(from, input_size));
  if (&input->inode() == &output->inode() && to < from + count && from < to + count) {
    return Errno{EINVAL};
  }

  const size_t size = TRY(Copy(task, *input, from, *output, to).run(count));
  if (size == 0) return size;
  TRY(source.move_to(task, *input, from + size));
  TRY(target.move_to(task, *output, to + size));
  return size;
}

}  // namespace

std::span<const Syscall> read_write_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_read>(0, "read", "fd buffer size"),
      syscall<sys_write>(1, "write", "fd buffer size"),
      syscall<sys_lseek>(8, "lseek", "fd:file offset whence"),
      syscall<sys_pread64>(17, "pread64", "fd:file buffer size offset"),
      syscall<sys_pwrite64>(18, "pwrite64", "fd:file buffer size offset"),
      syscall<sys_readv>(19, "readv", "fd iov count"),
      syscall<sys_writev>(20, "writev", "fd iov count"),
      syscall<sys_sendfile>(40, "sendfile", "outfd infd:file offset:inout(offset) count:length")
          .partial("The input must be able to seek."),
      syscall<sys_preadv>(295, "preadv", "fd:file iov count offset"),
      syscall<sys_pwritev>(296, "pwritev", "fd:file iov count offset"),
      syscall<sys_copy_file_range>(326, "copy_file_range",
                                   "infd inoffset outfd outoffset count flags"),
      syscall<sys_preadv2>(327, "preadv2", "fd iov count offset high flags:transfer_flags"),
      syscall<sys_pwritev2>(328, "pwritev2", "fd iov count offset high flags:transfer_flags"),
  };
  return kRows;
}

}  // namespace cordon::sentry
