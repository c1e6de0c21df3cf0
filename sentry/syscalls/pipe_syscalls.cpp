#include <fcntl.h>

#include "sentry/fs/pipe/pipe.h"
#include "sentry/syscalls/row.h"
#include "sentry/vfs/fd_table.h"

namespace cordon::sentry {
namespace {

using PipeFlags = Flags<O_CLOEXEC | O_NONBLOCK | O_DIRECT>;

// The descriptors stay invisible to other threads until the guest has their numbers.
Result<void> sys_pipe2(Task& task, Out<std::array<Fd, 2>> out, PipeFlags requested) {
  const auto flags = TRY(requested.known_or(EINVAL));
  auto [reader, writer] = TRY(create_pipe(task, flags.bits));
  auto read_slot = TRY(task.fds().reserve(task));
  auto write_slot = TRY(task.fds().reserve(task));
  TRY(out.write(task, {read_slot.fd(), write_slot.fd()}));

  const CloseOnExec close_on_exec{flags.has(O_CLOEXEC)};
  std::move(read_slot).install(std::move(reader), close_on_exec);
  std::move(write_slot).install(std::move(writer), close_on_exec);
  return {};
}

Result<void> sys_pipe(Task& task, Out<std::array<Fd, 2>> out) { return sys_pipe2(task, out, {}); }

}  // namespace

std::span<const Syscall> pipe_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_pipe>(22, "pipe", "fds:out(pipe[2])"),
      syscall<sys_pipe2>(293, "pipe2", "fds:out(pipe[2]) flags:pipe_flags"),
  };
  return kRows;
}

}  // namespace cordon::sentry
