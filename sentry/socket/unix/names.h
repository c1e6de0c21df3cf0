// The names of AF_UNIX sockets: paths in the file system, and abstract names, which begin with NUL.
#pragma once

#include <string>

#include "sentry/socket/socket.h"

namespace cordon::sentry {

class UnixSocket;

class UnixName {
 public:
  UnixName() = default;
  explicit UnixName(std::string text) : text_(std::move(text)) {}
  // EINVAL unless `address` is a sockaddr_un. One with only the family gives the empty name.
  static Result<UnixName> parse(const SocketAddress& address);

  [[nodiscard]] bool empty() const { return text_.empty(); }
  [[nodiscard]] bool is_abstract() const { return !empty() && text_.front() == '\0'; }
  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] SocketAddress to_address() const;

 private:
  std::string text_;
};

// A socket's hold on a name.
class Binding {
 public:
  // EADDRINUSE if the name is taken. A path's file stays when the binding ends.
  static Result<std::unique_ptr<Binding>> claim(Task& task, UnixSocket& socket,
                                                const UnixName& name, uint32_t permissions);
  // Picks an abstract name.
  static Result<std::unique_ptr<Binding>> claim_any(UnixSocket& socket);
  // The socket that holds `name`, if `task` may send to it from `caller`.
  static Result<SocketRef> find(Task& task, const UnixName& name, const UnixSocket& caller);

  explicit Binding(UnixName name) : name_(std::move(name)) {}
  virtual ~Binding() = default;

  [[nodiscard]] const UnixName& name() const { return name_; }

 private:
  UnixName name_;
};

}  // namespace cordon::sentry
