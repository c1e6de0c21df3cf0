#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include "sentry/fs/events/event_files.h"
#include "sentry/fs/events/inotify.h"
#include "sentry/syscalls/path_arguments.h"
#include "sentry/syscalls/row.h"
#include "sentry/vfs/fd_table.h"
#include "sentry/vfs/open.h"
#include "sentry/vfs/permissions.h"

namespace cordon::sentry {
namespace {

// Each family of calls has its own names for these two, with the same values.
constexpr uint32_t kOpenFlags = O_CLOEXEC | O_NONBLOCK;

template <class T, class... Arguments>
Result<Fd> add_file(Task& task, std::string_view name, uint32_t flags, Arguments... arguments) {
  auto path = TRY(anonymous_path(task, FileType::kAnonymous, name));
  auto file = std::make_shared<T>(std::move(path), flags, std::move(arguments)...);
  return task.fds().add(task, std::move(file), {(flags & O_CLOEXEC) != 0});
}

template <class T>
Result<std::shared_ptr<T>> get_file(const Task& task, Fd fd) {
  auto file = std::dynamic_pointer_cast<T>(TRY(task.fds().get(fd)));
  if (!file) return Errno{EINVAL};
  return file;
}

Result<Fd> sys_eventfd2(Task& task, uint32_t count, Flags<kOpenFlags | EFD_SEMAPHORE> requested) {
  const auto flags = TRY(requested.known_or(EINVAL));
  return add_file<CounterFile>(task, "[eventfd]", flags.bits, count, flags.has(EFD_SEMAPHORE));
}

Result<Fd> sys_eventfd(Task& task, uint32_t count) { return sys_eventfd2(task, count, {}); }

Result<Clock> timer_clock(Task& task, int32_t id) {
  switch (id) {
    case CLOCK_REALTIME_ALARM:
    case CLOCK_BOOTTIME_ALARM:
      if (!task.credentials().has(CAP_WAKE_ALARM)) return Errno{EPERM};
      return Clock::find(task, id == CLOCK_REALTIME_ALARM ? CLOCK_REALTIME : CLOCK_BOOTTIME);
    case CLOCK_REALTIME:
    case CLOCK_MONOTONIC:
    case CLOCK_BOOTTIME: return Clock::find(task, id);
    default: return Errno{EINVAL};
  }
}

Result<Fd> sys_timerfd_create(Task& task, int32_t clock, Flags<kOpenFlags> requested) {
  const auto flags = TRY(requested.known_or(EINVAL));
  return add_file<TimerFile>(task, "[timerfd]", flags.bits, TRY(timer_clock(task, clock)));
}

Result<void> sys_timerfd_settime(Task& task, Fd fd,
                                 Flags<TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET> requested,
                                 In<Itimerspec> wanted, Out<Itimerspec> old) {
  const auto setting = TRY(IntervalTimer::Setting::from(TRY(wanted.read(task))));
  const auto flags = TRY(requested.known_or(EINVAL));
  const auto file = TRY(get_file<TimerFile>(task, fd));
  const auto previous = file->timer().get();
  file->timer().set(setting, flags.has(TFD_TIMER_ABSTIME));
  return old.write_optional(task, previous.to_spec());
}

Result<void> sys_timerfd_gettime(Task& task, Fd fd, Out<Itimerspec> out) {
  return out.write(task, TRY(get_file<TimerFile>(task, fd))->timer().get().to_spec());
}

Result<Fd> sys_signalfd4(Task& task, Fd fd, In<SignalSet> signals, uint64_t size,
                         Flags<kOpenFlags> requested) {
  if (size != sizeof(SignalSet)) return Errno{EINVAL};
  const SignalSet mask = TRY(signals.read(task));
  const auto flags = TRY(requested.known_or(EINVAL));
  if (fd.value == -1) fd = TRY(add_file<SignalFile>(task, "[signalfd]", flags.bits));
  TRY(get_file<SignalFile>(task, fd))->set_mask(task, mask);
  return fd;
}

Result<Fd> sys_signalfd(Task& task, Fd fd, In<SignalSet> signals, uint64_t size) {
  return sys_signalfd4(task, fd, signals, size, {});
}

Result<Fd> sys_inotify_init1(Task& task, Flags<kOpenFlags> requested) {
  const auto flags = TRY(requested.known_or(EINVAL));
  return add_file<Inotify>(task, "inotify", flags.bits, std::ref(task.kernel().heap()));
}

Result<Fd> sys_inotify_init(Task& task) { return sys_inotify_init1(task, {}); }

using WatchFlags =
    Flags<IN_ALL_EVENTS | IN_UNMOUNT | IN_Q_OVERFLOW | IN_IGNORED | IN_ONLYDIR | IN_DONT_FOLLOW |
          IN_EXCL_UNLINK | IN_MASK_CREATE | IN_MASK_ADD | IN_ISDIR | IN_ONESHOT>;

Result<int32_t> sys_inotify_add_watch(Task& task, Fd fd, InString path, WatchFlags mask) {
  if (!mask.known_or(EINVAL).ok() || mask.bits == 0) return Errno{EINVAL};
  const auto inotify = TRY(get_file<Inotify>(task, fd));
  if (mask.has(IN_MASK_ADD) && mask.has(IN_MASK_CREATE)) return Errno{EINVAL};
  const Path file = TRY(resolve_argument(task, kCurrentDirectory, path,
                                         mask.has(IN_DONT_FOLLOW) ? AT_SYMLINK_NOFOLLOW : 0));
  if (mask.has(IN_ONLYDIR) && file.inode().type() != FileType::kDirectory) return Errno{ENOTDIR};
  TRY(check_access(task, file.inode(), kMayRead));
  return inotify->add(task, file.dentry, mask.bits);
}

Result<void> sys_inotify_rm_watch(Task& task, Fd fd, int32_t watch) {
  return TRY(get_file<Inotify>(task, fd))->remove(watch);
}

}  // namespace

std::span<const Syscall> event_file_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_signalfd>(282, "signalfd", "fd:signalfd mask mask_size").returns("signalfd"),
      syscall<sys_timerfd_create>(283, "timerfd_create", "clock flags:timerfd_flags")
          .returns("timerfd"),
      syscall<sys_eventfd>(284, "eventfd", "count").returns("eventfd"),
      syscall<sys_timerfd_settime>(286, "timerfd_settime",
                                   "fd:timerfd flags:timerfd_setting new old")
          .partial("TFD_TIMER_CANCEL_ON_SET does not notice the host's clock being set."),
      syscall<sys_timerfd_gettime>(287, "timerfd_gettime", "fd:timerfd current"),
      syscall<sys_signalfd4>(289, "signalfd4", "fd:signalfd mask mask_size flags:signalfd_flags")
          .returns("signalfd"),
      syscall<sys_eventfd2>(290, "eventfd2", "count flags:eventfd_flags").returns("eventfd"),
      syscall<sys_inotify_init>(253, "inotify_init", "").returns("inotify"),
      syscall<sys_inotify_add_watch>(254, "inotify_add_watch", "fd:inotify path mask:watch_flags")
          .returns("watch")
          .partial("No IN_UNMOUNT. On a shared mount the host's changes are reported, but not its "
                   "opens and reads, and the guest's own writes may be reported twice."),
      syscall<sys_inotify_rm_watch>(255, "inotify_rm_watch", "fd:inotify watch"),
      syscall<sys_inotify_init1>(294, "inotify_init1", "flags:eventfd_flags").returns("inotify"),
  };
  return kRows;
}

}  // namespace cordon::sentry
