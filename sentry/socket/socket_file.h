#pragma once

#include "sentry/socket/socket.h"

namespace cordon::sentry {

// The open file of a socket of any family, and the rules for waiting on one.
class SocketFile final : public File {
 public:
  // Of `flags`, only SOCK_NONBLOCK counts.
  static Result<std::shared_ptr<SocketFile>> create(Task& task, Path path, uint32_t flags,
                                                    SocketRef socket);
  SocketFile(Path path, uint32_t flags, SocketRef socket);
  ~SocketFile() override;

  // Drops a reference to a file of any kind. If it was the last to a socket, lets that linger,
  // which the destructor cannot.
  static void release(Task& task, FileRef file);

  // Null for another kind of file.
  static SocketFile* of(File& file);
  // EBADF or ENOTSOCK.
  static Result<std::shared_ptr<SocketFile>> get(const Task& task, Fd fd);

  [[nodiscard]] Socket& socket() const { return *socket_; }

  // These wait as the calls do. `send` raises SIGPIPE, and `receive` honours MSG_TRUNC.
  Result<void> connect(Task& task, const SocketAddress& address);
  Result<SocketRef> accept(Task& task);
  Result<size_t> send(Task& task, Source& source, Outgoing message);
  Result<size_t> receive(Task& task, Sink& sink, Incoming& message);

  Result<size_t> read(Task& task, Sink& sink) override;
  Result<size_t> write(Task& task, Source& source) override;
  [[nodiscard]] bool raises_sigpipe() const override { return socket_->is_stream(); }
  Events poll(const Task& /*task*/) override { return socket_->poll(); }
  WaitQueue* wait_queue(const Task& /*task*/) override { return &socket_->changes(); }
  [[nodiscard]] std::optional<Duration> timeout(Events direction) const override;
  Result<uint64_t> ioctl(Task& task, uint32_t request, Address argument) override;

 private:
  [[nodiscard]] uint32_t implied_flags() const { return nonblocking() ? MSG_DONTWAIT : 0; }

  SocketRef socket_;  // Null once `release` has taken it.
};

}  // namespace cordon::sentry
