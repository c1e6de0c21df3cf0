// POSIX's message queues.
#include <fcntl.h>

#include "sentry/ipc/posix_queue.h"
#include "sentry/socket/socket_file.h"
#include "sentry/syscalls/groups.h"
#include "sentry/syscalls/row.h"
#include "sentry/syscalls/waiting.h"
#include "sentry/vfs/fd_table.h"
#include "sentry/vfs/operations.h"

namespace cordon::sentry {
namespace {

// The C library has taken off the leading slash.
Result<std::string> read_name(const Task& task, InString in) {
  std::string name = TRY(in.read(task));
  if (name.empty()) return Errno{ENOENT};
  if (name == "." || name == ".." || name.find('/') != std::string::npos) return Errno{EACCES};
  return name;
}

Result<Fd> sys_mq_open(Task& task, InString name, uint32_t flags, uint32_t mode,
                       In<QueueAttributes> in) {
  const auto wanted = TRY(in.read_optional(task));
  const std::string text = TRY(read_name(task, name));
  auto slot = TRY(task.fds().reserve(task));
  return std::move(slot).install(TRY(open_posix_queue(task, text, flags, mode, wanted)),
                                 CloseOnExec{true});
}

Result<void> sys_mq_unlink(Task& task, InString name) {
  const std::string text = TRY(read_name(task, name));
  return remove_from(task, TRY(posix_queue_directory(task)), text);
}

Result<void> sys_mq_timedsend(Task& task, Fd fd, InBytes text, uint32_t priority,
                              In<Timespec> time) {
  const Timeout deadline = TRY(read_timeout(task, time));
  if (priority >= PosixQueue::kPriorities) return Errno{EINVAL};
  const FileRef file = TRY(task.fds().get_writable(fd));
  PosixQueue& queue = *TRY(PosixQueue::of(*file));
  if (std::cmp_greater(text.size, queue.limits().message_size)) return Errno{EMSGSIZE};
  Charge charge =
      TRY(Charge::of(task.kernel().heap(), 2 * sizeof(PosixQueue::Message) + text.size));
  auto bytes = TRY(In<std::byte>{text.address}.read_array(task, text.size));
  return queue.send(task, {priority, std::move(bytes), std::move(charge)}, !file->nonblocking(),
                    deadline);
}

Result<size_t> sys_mq_timedreceive(Task& task, Fd fd, OutBytes out, Out<uint32_t> priority,
                                   In<Timespec> time) {
  const Timeout deadline = TRY(read_timeout(task, time));
  const FileRef file = TRY(task.fds().get_readable(fd));
  PosixQueue& queue = *TRY(PosixQueue::of(*file));
  if (std::cmp_less(out.size, queue.limits().message_size)) return Errno{EMSGSIZE};
  const PosixQueue::Message message = TRY(queue.receive(task, !file->nonblocking(), deadline));
  TRY(priority.write_optional(task, message.priority));
  TRY(task.copy_out(out.address, message.text));
  return message.text.size();
}

Result<PosixQueue::Subscription> subscription_for(const Task& task, const SignalEvent& event) {
  PosixQueue::Subscription subscription{task.process().weak_from_this(), event};
  if (event.notify == SIGEV_THREAD) {
    TRY(task.copy_in({event.value}, subscription.cookie));
    const auto socket = TRY(SocketFile::get(task, Fd{event.signal}));
    if (socket->socket().kind().family != AF_NETLINK) return Errno{EINVAL};
    subscription.socket = socket;
  } else if (event.notify == SIGEV_SIGNAL) {
    if (event.signal != 0) TRY(Signal::from(event.signal));
  } else if (event.notify != SIGEV_NONE) {
    return Errno{EINVAL};
  }
  return subscription;
}

Result<void> sys_mq_notify(Task& task, Fd fd, In<SignalEvent> in) {
  std::optional<PosixQueue::Subscription> subscription;
  if (!in.is_null()) subscription = TRY(subscription_for(task, TRY(in.read(task))));
  const FileRef file = TRY(task.fds().get(fd));
  PosixQueue& queue = *TRY(PosixQueue::of(*file));
  if (subscription) return queue.subscribe(*file, std::move(*subscription));
  queue.unsubscribe(task.process());
  return {};
}

Result<void> sys_mq_getsetattr(Task& task, Fd fd, In<QueueAttributes> in,
                               Out<QueueAttributes> out) {
  const auto wanted = TRY(in.read_optional(task));
  if (wanted && (wanted->flags & ~O_NONBLOCK) != 0) return Errno{EINVAL};
  const FileRef file = TRY(task.fds().get(fd));
  QueueAttributes old = TRY(PosixQueue::of(*file))->limits();
  old.flags = file->flags() & O_NONBLOCK;
  if (wanted)
    file->set_flags((file->flags() & ~uint32_t{O_NONBLOCK}) | static_cast<uint32_t>(wanted->flags));
  return out.write_optional(task, old);
}

}  // namespace

std::span<const Syscall> queue_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_mq_open>(240, "mq_open", "name:in(queue_name) flags:open_flags mode attributes")
          .returns("queue"),
      syscall<sys_mq_unlink>(241, "mq_unlink", "name:in(queue_name)"),
      syscall<sys_mq_timedsend>(242, "mq_timedsend", "fd:queue text size priority deadline"),
      syscall<sys_mq_timedreceive>(243, "mq_timedreceive", "fd:queue text size priority deadline"),
      syscall<sys_mq_notify>(244, "mq_notify", "fd:queue event"),
      syscall<sys_mq_getsetattr>(245, "mq_getsetattr", "fd:queue new old"),
  };
  return kRows;
}

}  // namespace cordon::sentry
