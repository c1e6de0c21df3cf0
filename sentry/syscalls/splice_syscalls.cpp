// Moving bytes into and out of pipes. They are copied, where Linux would lend pages.
#include <fcntl.h>

#include "sentry/fs/pipe/pipe.h"
#include "sentry/syscalls/file_io.h"
#include "sentry/syscalls/groups.h"
#include "sentry/syscalls/row.h"
#include "sentry/vfs/fd_table.h"
#include "sentry/vfs/transfer.h"

namespace cordon::sentry {
namespace {

using SpliceFlags = Flags<SPLICE_F_MOVE | SPLICE_F_NONBLOCK | SPLICE_F_MORE | SPLICE_F_GIFT>;

// One transfer, which either end may hold up.
class Splice {
 public:
  Splice(Task& task, File& input, File& output, size_t count, SpliceFlags flags)
      : task_(task),
        input_(input),
        output_(output),
        count_(count),
        spares_pipes_(flags.has(SPLICE_F_NONBLOCK) || (is_pipe(input) && input.nonblocking()) ||
                      (is_pipe(output) && output.nonblocking())) {}

  Result<size_t> from_pipe(Offset to, bool keeps) {
    return run(input_, [&] {
      return drain_pipe(input_, count_, keeps, [&](Bytes bytes) {
        awaited_ = &output_;
        Source source(bytes);
        return write_once(task_, output_, source, to);
      });
    });
  }

  Result<size_t> to_pipe(Offset from) {
    const auto moved = run(output_, [&] {
      return fill_pipe(output_, count_, [&](MutableBytes room) {
        awaited_ = &input_;
        Sink sink(room);
        return from ? input_.read_at(task_, sink, *from) : input_.read(task_, sink);
      });
    });
    if (moved.failed_with(EPIPE)) raise_sigpipe(task_);
    return moved;
  }

 private:
  // `attempt` tries `first`, and then the other end. It says when it gets that far.
  Result<size_t> run(File& first, FunctionRef<Result<size_t>()> attempt) {
    constexpr Errno kOtherEnd{EINPROGRESS};
    for (File* waiting_for = &first;; waiting_for = awaited_) {
      const auto try_once = [&]() -> Result<size_t> {
        awaited_ = &first;
        const Result<size_t> moved = attempt();
        return moved.failed_with(EAGAIN) && awaited_ != waiting_for ? kOtherEnd : moved;
      };
      const Result<size_t> moved =
          retry_until_ready(task_, *waiting_for, waiting_for == &input_ ? kReadable : kWritable,
                            try_once, spares_pipes_ && is_pipe(*waiting_for));
      if (!moved.failed_with(kOtherEnd.code) || awaited_ == waiting_for) return moved;
    }
  }

  Task& task_;
  File& input_;
  File& output_;
  size_t count_;
  bool spares_pipes_;  // It does not wait for a pipe, though it may for another file.
  File* awaited_ = nullptr;
};

// Linux has no way to splice a directory, or the files that stand for events.
Result<Offset> offset_in(Task& task, File& file, In<int64_t> pointer) {
  const FileType type = file.inode().type();
  if (type == FileType::kDirectory || type == FileType::kAnonymous) return Errno{EINVAL};
  if (pointer.is_null()) return Offset();
  if (lacks_offsets(task, file)) return Errno{EINVAL};
  const int64_t offset = TRY(pointer.read(task));
  if (offset < 0) return Errno{EINVAL};
  return Offset(offset);
}

Result<size_t> sys_splice(Task& task, Fd in_fd, InOut<int64_t> in_offset, Fd out_fd,
                          InOut<int64_t> out_offset, uint64_t count, SpliceFlags flags) {
  if (count == 0) return size_t{0};
  TRY(flags.known_or(EINVAL));
  const FileRef input = TRY(task.fds().get_readable(in_fd));
  const FileRef output = TRY(task.fds().get_writable(out_fd));
  if ((is_pipe(*input) && !in_offset.is_null()) || (is_pipe(*output) && !out_offset.is_null()))
    return Errno{ESPIPE};
  if ((!is_pipe(*input) && !is_pipe(*output)) || is_same_pipe(*input, *output) ||
      (!is_pipe(*output) && (output->flags() & O_APPEND) != 0)) {
    return Errno{EINVAL};
  }

  const bool drains = is_pipe(*input);
  const InOut<int64_t> pointer = drains ? out_offset : in_offset;
  const Offset offset = TRY(offset_in(task, drains ? *output : *input, pointer.in()));
  Splice splice(task, *input, *output, count, flags);
  const size_t moved =
      TRY(drains ? splice.from_pipe(offset, /*keeps=*/false) : splice.to_pipe(offset));
  if (offset) TRY(pointer.out().write(task, static_cast<int64_t>(*offset + moved)));
  return moved;
}

Result<size_t> sys_tee(Task& task, Fd in_fd, Fd out_fd, uint64_t count, SpliceFlags flags) {
  TRY(flags.known_or(EINVAL));
  if (count == 0) return size_t{0};
  const FileRef input = TRY(task.fds().get_readable(in_fd));
  const FileRef output = TRY(task.fds().get_writable(out_fd));
  if (!is_pipe(*input) || !is_pipe(*output) || is_same_pipe(*input, *output)) return Errno{EINVAL};
  return Splice(task, *input, *output, count, flags).from_pipe({}, /*keeps=*/true);
}

// Unlike a write, it returns as soon as the pipe has taken anything.
Result<size_t> sys_vmsplice(Task& task, Fd fd, InIovecs buffers, SpliceFlags flags) {
  TRY(flags.known_or(EINVAL));
  const FileRef file = TRY(task.fds().get(fd));
  Source source = TRY(buffers.source(task));
  if (source.remaining() == 0) return size_t{0};
  if (file->inode().type() != FileType::kFifo) return Errno{EBADF};
  if (file->writable()) {
    return retry_until_ready(
        task, *file, kWritable, [&] { return write_once(task, *file, source, {}); },
        flags.has(SPLICE_F_NONBLOCK));
  }
  Sink sink = TRY(Sink::guest(task, buffers.address, buffers.count));
  return read_from(task, *file, sink, {},
                   {flags.has(SPLICE_F_NONBLOCK) ? uint32_t{RWF_NOWAIT} : 0});
}

constexpr const char* kOwnPipes =
    "The bytes are copied. A standard stream that is the host's pipe does not count as the pipe.";

}  // namespace

std::span<const Syscall> splice_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_splice>(275, "splice",
                          "infd inoffset outfd outoffset count:length flags:splice_flags")
          .partial(kOwnPipes),
      syscall<sys_tee>(276, "tee", "infd:pipe outfd:pipe count:length flags:splice_flags")
          .partial(kOwnPipes),
      syscall<sys_vmsplice>(278, "vmsplice", "fd:pipe iov count flags:splice_flags"),
  };
  return kRows;
}

}  // namespace cordon::sentry
