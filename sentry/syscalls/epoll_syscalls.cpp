#include <sys/epoll.h>

#include "sentry/fs/events/epoll.h"
#include "sentry/syscalls/row.h"
#include "sentry/syscalls/waiting.h"
#include "sentry/vfs/fd_table.h"
#include "sentry/vfs/open.h"

namespace cordon::sentry {
namespace {

constexpr int32_t kMaxEvents = INT32_MAX / sizeof(EpollEvent);

Result<Fd> sys_epoll_create1(Task& task, Flags<EPOLL_CLOEXEC> requested) {
  const auto flags = TRY(requested.known_or(EINVAL));
  auto path = TRY(anonymous_path(task, FileType::kAnonymous, "[eventpoll]"));
  return task.fds().add(task, std::make_shared<Epoll>(task.kernel(), std::move(path)),
                        {flags.has(EPOLL_CLOEXEC)});
}

Result<Fd> sys_epoll_create(Task& task, int32_t size) {
  if (size <= 0) return Errno{EINVAL};
  return sys_epoll_create1(task, {});
}

bool may_be_exclusive(int32_t operation, const File& file, uint32_t events) {
  constexpr uint32_t kAllowed =
      EPOLLIN | EPOLLOUT | EPOLLERR | EPOLLHUP | EPOLLWAKEUP | EPOLLET | EPOLLEXCLUSIVE;
  return operation == EPOLL_CTL_ADD && dynamic_cast<const Epoll*>(&file) == nullptr &&
         (events & ~kAllowed) == 0;
}

Result<void> sys_epoll_ctl(Task& task, Fd epoll_fd, int32_t operation, Fd fd,
                           In<EpollEvent> setting) {
  const EpollEvent event = operation == EPOLL_CTL_DEL ? EpollEvent{} : TRY(setting.read(task));
  const auto epoll = std::dynamic_pointer_cast<Epoll>(TRY(task.fds().get(epoll_fd)));
  const FileRef file = TRY(task.fds().get(fd));
  if (file->wait_queue(task) == nullptr) return Errno{EPERM};
  if (!epoll || file == epoll) return Errno{EINVAL};
  if ((event.events & EPOLLEXCLUSIVE) != 0 && !may_be_exclusive(operation, *file, event.events)) {
    return Errno{EINVAL};
  }
  switch (operation) {
    case EPOLL_CTL_ADD: return epoll->add(task, fd, file, event);
    case EPOLL_CTL_MOD: return epoll->modify(task, fd, file, event);
    case EPOLL_CTL_DEL: return epoll->remove(fd, file);
    default: return Errno{EINVAL};
  }
}

Result<size_t> wait_for_events(Task& task, Fd fd, Out<EpollEvent> events, int32_t count,
                               Timeout timeout) {
  if (count <= 0 || count > kMaxEvents) return Errno{EINVAL};
  const size_t size = static_cast<size_t>(count) * sizeof(EpollEvent);
  auto sink = TRY(Sink::guest(task, {events.address, size}));
  const auto epoll = std::dynamic_pointer_cast<Epoll>(TRY(task.fds().get(fd)));
  if (!epoll) return Errno{EINVAL};
  if (timeout == Duration()) return epoll->harvest(task, sink);

  // Linux never restarts this wait, not even after a stop.
  const auto delivered = epoll->wait(task, sink, deadline_after(task, timeout));
  return delivered.failed_with(kInterrupted.code) ? Errno{EINTR} : delivered;
}

Result<size_t> sys_epoll_wait(Task& task, Fd fd, Out<EpollEvent> events, int32_t count,
                              int32_t timeout) {
  return wait_for_events(task, fd, events, count, timeout_from_milliseconds(timeout));
}

Result<size_t> sys_epoll_pwait(Task& task, Fd fd, Out<EpollEvent> events, int32_t count,
                               int32_t timeout, In<SignalSet> mask, uint64_t mask_size) {
  TRY(mask_signals_for_call(task, mask, mask_size));
  return sys_epoll_wait(task, fd, events, count, timeout);
}

Result<size_t> sys_epoll_pwait2(Task& task, Fd fd, Out<EpollEvent> events, int32_t count,
                                In<Timespec> time, In<SignalSet> mask, uint64_t mask_size) {
  const Timeout timeout = TRY(read_timeout(task, time));
  TRY(mask_signals_for_call(task, mask, mask_size));
  return wait_for_events(task, fd, events, count, timeout);
}

}  // namespace

std::span<const Syscall> epoll_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_epoll_create>(213, "epoll_create", "size").returns("epoll"),
      syscall<sys_epoll_wait>(
          232, "epoll_wait",
          "epoll events:out(EpollEvent[]) count:i32=count(events) timeout:milliseconds"),
      syscall<sys_epoll_ctl>(233, "epoll_ctl", "epoll operation:epoll_operation fd event"),
      syscall<sys_epoll_pwait>(281, "epoll_pwait",
                               "epoll events:out(EpollEvent[]) count:i32=count(events) "
                               "timeout:milliseconds mask mask_size"),
      syscall<sys_epoll_create1>(291, "epoll_create1", "flags:epoll_flags").returns("epoll"),
      syscall<sys_epoll_pwait2>(
          441, "epoll_pwait2",
          "epoll events:out(EpollEvent[]) count:i32=count(events) timeout mask mask_size"),
  };
  return kRows;
}

}  // namespace cordon::sentry
