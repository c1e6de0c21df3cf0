#include "netstack/gateway/protocol/packet_socket.h"

#include <sys/socket.h>

namespace cordon::gateway {
namespace {

struct alignas(cmsghdr) ControlBuffer {
  std::array<char, CMSG_SPACE(sizeof(int))> bytes;
};

// A peer that closes with packets unread causes one ECONNRESET, ahead of those that it had sent.
template <class Call>
Result<size_t> transfer(Call call) {
  for (;;) {
    const ssize_t size = call();
    if (size >= 0) return static_cast<size_t>(size);
    if (errno != EINTR && errno != ECONNRESET) return Errno::last();
  }
}

}  // namespace

Result<std::pair<UniqueFd, UniqueFd>> PacketSocket::create_pair() {
  std::array<int, 2> fds{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, fds.data()) != 0) {
    return Errno::last();
  }
  return std::pair(UniqueFd(fds[0]), UniqueFd(fds[1]));
}

Result<void> PacketSocket::send(Frame frame, Bytes body) const {
  return send_packet(frame, body, -1);
}

Result<PacketSocket::Received> PacketSocket::receive(MutableBytes buffer) const {
  return receive_packet(buffer, nullptr);
}

Result<void> PacketSocket::send_packet(Frame frame, Bytes body, int fd) const {
  std::array parts{iovec{&frame, sizeof frame},
                   iovec{const_cast<std::byte*>(body.data()), body.size()}};
  msghdr header{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  ControlBuffer control{};
  if (fd >= 0) {
    header.msg_control = &control;
    header.msg_controllen = sizeof control;
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    *rights = {.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  }
  TRY(transfer([&] { return sendmsg(fd_.get(), &header, MSG_NOSIGNAL); }));
  return {};
}

Result<PacketSocket::Received> PacketSocket::receive_packet(MutableBytes buffer,
                                                            UniqueFd* fd) const {
  Frame frame{};
  std::array parts{iovec{&frame, sizeof frame}, iovec{buffer.data(), buffer.size()}};
  msghdr header{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  ControlBuffer control{};
  if (fd != nullptr) {
    header.msg_control = &control;
    header.msg_controllen = CMSG_LEN(sizeof(int));  // Room for exactly one.
  }
  const size_t size = TRY(transfer([&] { return recvmsg(fd_.get(), &header, MSG_CMSG_CLOEXEC); }));
  if (const cmsghdr* item = CMSG_FIRSTHDR(&header);
      fd != nullptr && item != nullptr && item->cmsg_type == SCM_RIGHTS) {
    fd->reset(load<int>(std::as_bytes(std::span(CMSG_DATA(item), sizeof(int)))).value_or(-1));
  }
  if (size == 0) return Errno{EPIPE};
  if ((header.msg_flags & MSG_TRUNC) != 0) return Errno{EBADMSG};
  return Received{frame, buffer.first(size - sizeof frame)};
}

}  // namespace cordon::gateway
