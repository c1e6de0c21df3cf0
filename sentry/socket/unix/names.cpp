#include "sentry/socket/unix/names.h"

#include <sys/un.h>

#include <map>

#include <fmt/core.h>

#include "sentry/kernel/task.h"
#include "sentry/security/landlock.h"
#include "sentry/socket/unix/unix_socket.h"
#include "sentry/vfs/operations.h"
#include "sentry/vfs/permissions.h"

namespace cordon::sentry {
namespace {

constexpr sa_family_t kFamily = AF_UNIX;
constexpr uint32_t kAutomaticNames = 1 << 20;  // Five hexadecimal digits.

// Its socket keeps the realm alive.
class AbstractBinding final : public Binding {
 public:
  using Holders = UnixRealm::Holders;

  static Result<std::unique_ptr<Binding>> claim(UnixSocket& socket, UnixName name) {
    Holders& holders = socket.realm().abstract_names;
    const auto [entry, is_new] =
        holders.try_emplace({socket.kind().type, name.text()}, socket.weak_from_this());
    if (!is_new) return Errno{EADDRINUSE};
    return std::make_unique<AbstractBinding>(std::move(name), holders, entry);
  }

  AbstractBinding(UnixName name, Holders& holders, Holders::iterator entry)
      : Binding(std::move(name)), holders_(holders), entry_(entry) {}
  ~AbstractBinding() override { holders_.erase(entry_); }

 private:
  Holders& holders_;
  Holders::iterator entry_;
};

// Keeps the inode, through which the socket is found under whatever name the file comes to have.
class PathBinding final : public Binding {
 public:
  PathBinding(UnixName name, Path path, Socket& socket)
      : Binding(std::move(name)), path_(std::move(path)) {
    path_.inode().commons()->endpoint = socket.weak_from_this();
  }
  ~PathBinding() override { path_.inode().commons()->endpoint.reset(); }

 private:
  Path path_;
};

}  // namespace

Result<UnixName> UnixName::parse(const SocketAddress& address) {
  if (address.size() > sizeof(sockaddr_un) || load<sa_family_t>(address) != kFamily) {
    return Errno{EINVAL};
  }
  const std::string_view text = as_text(address).substr(sizeof(kFamily));
  return UnixName(std::string(text.starts_with('\0') ? text : text.substr(0, text.find('\0'))));
}

SocketAddress UnixName::to_address() const {
  const bool terminated = !empty() && !is_abstract();
  SocketAddress address(sizeof(kFamily) + text_.size() + (terminated ? 1 : 0));
  const size_t start = copy_bytes(address, bytes_of(kFamily));
  copy_bytes(MutableBytes(address).subspan(start), text_bytes(text_));
  return address;
}

Result<std::unique_ptr<Binding>> Binding::claim(Task& task, UnixSocket& socket,
                                                const UnixName& name, uint32_t permissions) {
  if (name.is_abstract()) return AbstractBinding::claim(socket, name);
  auto path = make_node(task, kCurrentDirectory, name.text(), FileType::kSocket, permissions);
  if (path.failed_with(EEXIST)) return Errno{EADDRINUSE};
  return std::make_unique<PathBinding>(name, TRY(path), socket);
}

Result<std::unique_ptr<Binding>> Binding::claim_any(UnixSocket& socket) {
  uint32_t& last = socket.realm().last_automatic_name;
  for (uint32_t tried = 0; tried < kAutomaticNames; ++tried) {
    last = (last + 1) % kAutomaticNames;
    auto binding = AbstractBinding::claim(socket, UnixName('\0' + fmt::format("{:05x}", last)));
    if (binding.ok()) return binding;
  }
  return Errno{ENOSPC};
}

Result<SocketRef> Binding::find(Task& task, const UnixName& name, const UnixSocket& caller) {
  const int32_t type = caller.kind().type;
  SocketRef socket;
  if (name.is_abstract()) {
    const auto& holders = caller.realm().abstract_names;
    const auto found = holders.find({type, name.text()});
    if (found != holders.end()) socket = found->second.lock();
    if (socket && !landlock::may_reach(task.credentials(),
                                       static_cast<UnixSocket&>(*socket).home().domain.get(),
                                       landlock::kAbstractSockets)) {
      return Errno{EPERM};
    }
  } else {
    const Path path = TRY(resolve(task, kCurrentDirectory, name.text()));
    Inode& inode = path.inode();
    TRY(check_access(task, inode, kMayWrite));
    if (inode.type() == FileType::kSocket) {
      socket = std::static_pointer_cast<Socket>(inode.commons()->endpoint.lock());
    }
  }
  if (!socket) return Errno{ECONNREFUSED};
  if (socket->kind().type != type) return Errno{EPROTOTYPE};
  return socket;
}

}  // namespace cordon::sentry
