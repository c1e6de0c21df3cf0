#include "sentry/socket/socket_file.h"

#include <fcntl.h>

#include "sentry/kernel/task.h"
#include "sentry/socket/interfaces.h"
#include "sentry/vfs/inode.h"
#include "sentry/vfs/transfer.h"

namespace cordon::sentry {

Result<std::shared_ptr<SocketFile>> SocketFile::create(Task& task, Path path, uint32_t flags,
                                                       SocketRef socket) {
  auto file = std::make_shared<SocketFile>(std::move(path), flags, std::move(socket));
  const Attributes attributes = TRY(file->inode().attributes(task));
  file->socket().identify({attributes.number, attributes.uid});
  return file;
}

SocketFile::SocketFile(Path path, uint32_t flags, SocketRef socket)
    : File(std::move(path), O_RDWR | (flags & O_NONBLOCK)), socket_(std::move(socket)) {}

SocketFile::~SocketFile() {
  if (socket_) socket_->close();
}

void SocketFile::release(Task& task, FileRef file) {
  auto* last = file.use_count() == 1 ? of(*file) : nullptr;
  if (last == nullptr) return;
  const SocketRef socket = std::move(last->socket_);
  // The file goes first, so that no epoll reports it meanwhile.
  file.reset();
  socket->linger(task);
  socket->close();
}

SocketFile* SocketFile::of(File& file) {
  return file.inode().type() == FileType::kSocket ? dynamic_cast<SocketFile*>(&file) : nullptr;
}

Result<std::shared_ptr<SocketFile>> SocketFile::get(const Task& task, Fd fd) {
  auto file = std::dynamic_pointer_cast<SocketFile>(TRY(task.fds().get(fd)));
  if (!file) return Errno{ENOTSOCK};
  return file;
}

Result<void> SocketFile::connect(Task& task, const SocketAddress& address) {
  const auto wait_for = [&](auto step) -> Result<void> {
    TRY(retry_until_ready(task, *this, kWritable, [&]() -> Result<size_t> {
      TRY(step());
      return size_t{0};
    }));
    return {};
  };
  const auto begun = wait_for([&] { return socket_->connect(task, address); });
  if (nonblocking() || !(begun.failed_with(EINPROGRESS) || begun.failed_with(EALREADY))) {
    return begun;
  }
  // The attempt goes on after a timeout or a signal.
  const auto finished = wait_for([&] { return socket_->finish_connecting(); });
  return finished.failed_with(EAGAIN) ? begun : finished;
}

Result<SocketRef> SocketFile::accept(Task& task) {
  SocketRef connection;
  TRY(retry_until_ready(task, *this, kReadable, [&]() -> Result<size_t> {
    connection = TRY(socket_->accept(!nonblocking()));
    return size_t{0};
  }));
  return connection;
}

Result<size_t> SocketFile::send(Task& task, Source& source, Outgoing message) {
  message.flags |= implied_flags();
  const auto attempt = [&] { return socket_->send(task, source, message); };
  const bool dont_wait = (message.flags & MSG_DONTWAIT) != 0;
  const auto sent = transfer_all(task, *this, kWritable, source, attempt, dont_wait);
  if (sent.failed_with(EPIPE) && raises_sigpipe() && (message.flags & MSG_NOSIGNAL) == 0) {
    raise_sigpipe(task);
  }
  return sent;
}

Result<size_t> SocketFile::receive(Task& task, Sink& sink, Incoming& message) {
  message.flags |= implied_flags();
  const auto has = [&](uint32_t flag) { return (message.flags & flag) != 0; };
  const bool is_internet = socket_->kind().is_internet();
  if (is_internet && has(MSG_ERRQUEUE)) return socket_->receive(task, sink, message);

  // Of the streams, only TCP waits for more than it has shown to a peek.
  size_t enough = 1;
  if (socket_->is_stream() && (is_internet || !has(MSG_PEEK))) {
    enough = has(MSG_WAITALL) ? SIZE_MAX : socket_->options().receive_low_water;
  }
  const auto attempt = [&]() -> Result<size_t> {
    if (sink.done() >= enough) return size_t{0};
    return socket_->receive(task, sink, message);
  };
  const size_t size = TRY(transfer_all(task, *this, kReadable, sink, attempt, has(MSG_DONTWAIT)));
  return has(MSG_TRUNC) ? size + message.cut_off : size;
}

Result<size_t> SocketFile::read(Task& task, Sink& sink) {
  // Unlike recv, this neither waits nor takes a datagram when it has no room.
  if (sink.remaining() == 0) return size_t{0};
  Incoming message{.flags = implied_flags()};
  return socket_->receive(task, sink, message);
}

Result<size_t> SocketFile::write(Task& task, Source& source) {
  Outgoing message{.flags = implied_flags()};
  return socket_->send(task, source, message);
}

std::optional<Duration> SocketFile::timeout(Events direction) const {
  const SocketOptions& options = socket_->options();
  return (direction & kReadable) != 0 ? options.receive_timeout : options.send_timeout;
}

Result<uint64_t> SocketFile::ioctl(Task& task, uint32_t request, Address argument) {
  const Result<size_t> measured = socket_->measure(request);
  if (measured.failed_with(ENOTTY)) return interface_ioctl(task, request, argument);
  if (!measured.ok()) return measured.error();
  TRY(task.copy_out(argument, bytes_of(static_cast<uint32_t>(*measured))));
  return uint64_t{0};
}

}  // namespace cordon::sentry
