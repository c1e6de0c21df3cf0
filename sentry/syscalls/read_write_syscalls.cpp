#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "sentry/syscalls/file_io.h"
#include "sentry/syscalls/row.h"
#include "sentry/vfs/fd_table.h"
#include "sentry/vfs/inode.h"

namespace cordon::sentry {
namespace {

Result<Offset> explicit_offset(int64_t offset) {
  if (offset < 0) return Errno{EINVAL};
  return Offset(offset);
}

Result<Offset> offset_or_position(int64_t offset) {
  return offset == -1 ? Offset() : explicit_offset(offset);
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
      syscall<sys_preadv>(295, "preadv", "fd:file iov count offset"),
      syscall<sys_pwritev>(296, "pwritev", "fd:file iov count offset"),
      syscall<sys_preadv2>(327, "preadv2", "fd iov count offset high flags:transfer_flags"),
      syscall<sys_pwritev2>(328, "pwritev2", "fd iov count offset high flags:transfer_flags"),
  };
  return kRows;
}

}  // namespace cordon::sentry
