// Copies from one file to another: sendfile and copy_file_range.
#include <fcntl.h>

#include "sentry/syscalls/file_io.h"
#include "sentry/syscalls/groups.h"
#include "sentry/syscalls/row.h"
#include "sentry/vfs/fd_table.h"
#include "sentry/vfs/transfer.h"

namespace cordon::sentry {
namespace {

constexpr size_t kCopyBufferSize = 128 * kKiB;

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

std::span<const Syscall> copy_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_sendfile>(40, "sendfile", "outfd infd:file offset:inout(offset) count:length")
          .partial("The input must be able to seek."),
      syscall<sys_copy_file_range>(326, "copy_file_range",
                                   "infd inoffset outfd outoffset count flags"),
  };
  return kRows;
}

}  // namespace cordon::sentry
