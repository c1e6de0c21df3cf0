#include "sentry/syscalls/file_io.h"

#include "sentry/socket/socket_file.h"
#include "sentry/vfs/fd_table.h"
#include "sentry/vfs/transfer.h"

namespace cordon::sentry {
namespace {

Result<void> check_end(Offset offset, const Cursor& cursor) {
  if (offset && cursor.remaining() > kMaxFileSize - *offset) return Errno{EINVAL};
  return {};
}

}  // namespace

// Among devices and anonymous files some have offsets, and only the file knows.
bool lacks_offsets(Task& task, File& file) {
  Sink nothing(MutableBytes{});
  return !is_regular(file) && file.read_at(task, nothing, 0).failed_with(ESPIPE);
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

}  // namespace cordon::sentry
