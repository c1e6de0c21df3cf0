#include "sentry/socket/socket_file.h"
#include "sentry/syscalls/row.h"
#include "sentry/syscalls/socket_arguments.h"
#include "sentry/vfs/open.h"

namespace cordon::sentry {
namespace {

constexpr uint32_t kTypeBits = 0xf;
using SocketFlags = Flags<SOCK_CLOEXEC | SOCK_NONBLOCK>;

// socket and socketpair take the type and the flags in one word.
Result<std::shared_ptr<SocketFile>> open_socket(Task& task, int32_t family, uint32_t type,
                                                int32_t protocol) {
  TRY(SocketFlags{type & ~kTypeBits}.known_or(EINVAL));
  auto path = TRY(anonymous_path(task, FileType::kSocket));
  const SocketKind kind{family, static_cast<int32_t>(type & kTypeBits), protocol};
  return SocketFile::create(task, std::move(path), type, TRY(create_socket(task, kind)));
}

CloseOnExec close_on_exec(uint32_t flags) { return {(flags & SOCK_CLOEXEC) != 0}; }

Result<Fd> sys_socket(Task& task, int32_t family, uint32_t type, int32_t protocol) {
  return task.fds().add(task, TRY(open_socket(task, family, type, protocol)), close_on_exec(type));
}

Result<void> sys_socketpair(Task& task, int32_t family, uint32_t type, int32_t protocol,
                            Out<std::array<Fd, 2>> out) {
  TRY(SocketFlags{type & ~kTypeBits}.known_or(EINVAL));
  auto first_slot = TRY(task.fds().reserve(task));
  auto second_slot = TRY(task.fds().reserve(task));
  TRY(out.write(task, {first_slot.fd(), second_slot.fd()}));

  auto first = TRY(open_socket(task, family, type, protocol));
  auto second = TRY(open_socket(task, family, type, protocol));
  TRY(first->socket().pair_with(task, second->socket()));
  std::move(first_slot).install(std::move(first), close_on_exec(type));
  std::move(second_slot).install(std::move(second), close_on_exec(type));
  return {};
}

Result<void> sys_bind(Task& task, Fd fd, In<std::byte> address, int32_t size) {
  const auto file = TRY(SocketFile::get(task, fd));
  const SocketAddress name = TRY(read_address(task, address, size));
  return file->socket().bind(task, name, TRY(file->inode().attributes(task)).permissions);
}

Result<void> sys_listen(Task& task, Fd fd, uint32_t backlog) {
  return TRY(SocketFile::get(task, fd))->socket().listen(task, backlog);
}

Result<Fd> sys_accept4(Task& task, Fd fd, Out<std::byte> address, InOut<int32_t> size,
                       SocketFlags requested) {
  TRY(task.fds().get(fd));
  const auto flags = TRY(requested.known_or(EINVAL));
  auto slot = TRY(task.fds().reserve(task));
  const auto listener = TRY(SocketFile::get(task, fd));
  auto path = TRY(anonymous_path(task, FileType::kSocket));

  SocketRef connection = TRY(listener->accept(task));
  auto file = TRY(SocketFile::create(task, std::move(path), flags.bits, std::move(connection)));
  if (!address.is_null()) {
    const auto peer = file->socket().caller_address();
    if (!peer.ok()) return Errno{ECONNABORTED};
    TRY(write_address(task, *peer, address, size));
  }
  return std::move(slot).install(std::move(file), close_on_exec(flags.bits));
}

Result<Fd> sys_accept(Task& task, Fd fd, Out<std::byte> address, InOut<int32_t> size) {
  return sys_accept4(task, fd, address, size, {});
}

Result<void> sys_connect(Task& task, Fd fd, In<std::byte> address, int32_t size) {
  TRY(task.fds().get(fd));
  const SocketAddress peer = TRY(read_address(task, address, size));
  const auto file = TRY(SocketFile::get(task, fd));
  return file->connect(task, peer);
}

Result<void> sys_getsockname(Task& task, Fd fd, Out<std::byte> address, InOut<int32_t> size) {
  const auto file = TRY(SocketFile::get(task, fd));
  return write_address(task, file->socket().local_address(), address, size);
}

Result<void> sys_getpeername(Task& task, Fd fd, Out<std::byte> address, InOut<int32_t> size) {
  const auto file = TRY(SocketFile::get(task, fd));
  return write_address(task, TRY(file->socket().peer_address()), address, size);
}

Result<void> sys_shutdown(Task& task, Fd fd, int32_t how) {
  const auto file = TRY(SocketFile::get(task, fd));
  if (how < SHUT_RD || how > SHUT_RDWR) return Errno{EINVAL};
  return file->socket().shutdown(how);
}

Result<void> sys_setsockopt(Task& task, Fd fd, int32_t level, int32_t name, In<std::byte> value,
                            int32_t size) {
  const auto file = TRY(SocketFile::get(task, fd));
  if (size < 0) return Errno{EINVAL};
  const auto source = TRY(Source::guest(task, {value.address, static_cast<uint64_t>(size)}));
  return file->socket().set_option(task, level, name, source);
}

Result<void> sys_getsockopt(Task& task, Fd fd, int32_t level, int32_t name, Out<std::byte> out,
                            InOut<int32_t> size) {
  const auto file = TRY(SocketFile::get(task, fd));
  const int32_t room = TRY(size.in().read(task));
  if (room < 0) return Errno{EINVAL};
  ByteString value = level == SOL_SOCKET && name == SO_PEERCRED
                         ? to_byte_string(file->socket().peer_credentials().as_seen_by(task))
                         : TRY(file->socket().get_option(level, name));
  value.resize(std::min(value.size(), static_cast<size_t>(room)));
  TRY(out.write_array(task, value));
  return size.out().write(task, static_cast<int32_t>(value.size()));
}

}  // namespace

std::span<const Syscall> socket_syscalls() {
  constexpr const char* kOptions =
      "The common options of SOL_SOCKET, IP, IPv6, TCP and UDP. No filters, SO_PEEK_OFF, "
      "SO_PEERGROUPS, SO_TIMESTAMPING, SO_ZEROCOPY, UDP_SEGMENT or header options. Joining a "
      "multicast group gives ENODEV. Options that tune TCP's timing, such as TCP_CORK, "
      "TCP_DEFER_ACCEPT and TCP_USER_TIMEOUT, are only stored.";
  static constexpr std::array kRows{
      syscall<sys_socket>(41, "socket", "family type:socket_type protocol")
          .returns("socket")
          .partial("AF_UNIX; TCP, UDP and ping over AF_INET and AF_INET6, where SOCK_RAW gives "
                   "EPERM; and AF_NETLINK's ROUTE and SOCK_DIAG, which only report. Other families "
                   "give EAFNOSUPPORT."),
      syscall<sys_connect>(42, "connect",
                           "fd:socket address:in(socket_address) size:i32=size(address)"),
      syscall<sys_accept>(43, "accept",
                          "fd:socket address:out(socket_address) size:inout(address_size)")
          .returns("socket"),
      syscall<sys_shutdown>(48, "shutdown", "fd:socket how:shutdown_way"),
      syscall<sys_bind>(49, "bind", "fd:socket address:in(socket_address) size:i32=size(address)"),
      syscall<sys_listen>(50, "listen", "fd:socket backlog"),
      syscall<sys_getsockname>(51, "getsockname",
                               "fd:socket address:out(socket_address) size:inout(address_size)"),
      syscall<sys_getpeername>(52, "getpeername",
                               "fd:socket address:out(socket_address) size:inout(address_size)"),
      syscall<sys_socketpair>(53, "socketpair",
                              "family type:socket_type protocol fds:out(local[2])"),
      syscall<sys_setsockopt>(54, "setsockopt", "fd:socket level name value size:i32=size(value)")
          .partial(kOptions),
      syscall<sys_getsockopt>(55, "getsockopt",
                              "fd:socket level name value size:inout(address_size)")
          .partial(kOptions),
      syscall<sys_accept4>(
          288, "accept4",
          "fd:socket address:out(socket_address) size:inout(address_size) flags:socket_flags")
          .returns("socket"),
  };
  return kRows;
}

}  // namespace cordon::sentry
