#include "platform/base/channel.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

namespace cordon {
namespace {

// A message is one or more packets. Each starts with the number of bytes that follow in later
// packets; descriptors go with the first.
using Remaining = uint32_t;
constexpr size_t kPacketPayload = 16 * 1024;

struct alignas(cmsghdr) ControlBuffer {
  std::array<char, CMSG_SPACE(Channel::kMaxDescriptors * sizeof(int))> bytes;
};

// Waits even if an event loop has made the socket non-blocking.
template <class Call>
Result<size_t> blocking(int socket, int16_t event, int patience, Call call) {
  for (;;) {
    const ssize_t size = call();
    if (size >= 0) return static_cast<size_t>(size);
    if (errno != EAGAIN && errno != EINTR) return Errno{errno == ECONNRESET ? EPIPE : errno};
    pollfd request{.fd = socket, .events = event};
    if (poll(&request, 1, patience) == 0) return Errno{ETIMEDOUT};
  }
}

Result<void> send_packet(int socket, int patience, Bytes payload, Remaining remaining,
                         std::span<const int> fds) {
  std::array parts{iovec{&remaining, sizeof remaining},
                   iovec{const_cast<std::byte*>(payload.data()), payload.size()}};
  ControlBuffer control{};
  msghdr header{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  if (!fds.empty()) {
    header.msg_control = &control;
    header.msg_controllen = CMSG_SPACE(fds.size_bytes());
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    rights->cmsg_len = CMSG_LEN(fds.size_bytes());
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), fds.data(), fds.size_bytes());
  }
  TRY(blocking(socket, POLLOUT, patience, [&] { return sendmsg(socket, &header, MSG_NOSIGNAL); }));
  return {};
}

void adopt_descriptors(msghdr& header, std::vector<UniqueFd>& fds) {
  for (cmsghdr* item = CMSG_FIRSTHDR(&header); item != nullptr; item = CMSG_NXTHDR(&header, item)) {
    if (item->cmsg_level != SOL_SOCKET || item->cmsg_type != SCM_RIGHTS) continue;
    const Bytes numbers = std::as_bytes(std::span(CMSG_DATA(item), item->cmsg_len - CMSG_LEN(0)));
    for (size_t at = 0; const auto fd = load<int>(numbers, at); at += sizeof(int)) {
      fds.emplace_back(*fd);
    }
  }
}

}  // namespace

Result<std::pair<Channel, Channel>> Channel::create_pair() {
  std::array<int, 2> fds{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds.data()) != 0) return Errno::last();
  return std::pair(Channel(UniqueFd(fds[0])), Channel(UniqueFd(fds[1])));
}

Result<void> Channel::limit_patience(int milliseconds) {
  if (fcntl(fd(), F_SETFL, O_NONBLOCK) != 0) return Errno::last();
  patience_ = milliseconds;
  return {};
}

Result<void> Channel::send(Bytes bytes, std::span<const int> fds) const {
  if (bytes.size() > kMaxMessageSize || fds.size() > kMaxDescriptors) return Errno{EMSGSIZE};
  do {
    const Bytes payload = bytes.first(std::min(bytes.size(), kPacketPayload));
    bytes = bytes.subspan(payload.size());
    TRY(send_packet(fd(), patience_, payload, static_cast<Remaining>(bytes.size()),
                    std::exchange(fds, {})));
  } while (!bytes.empty());
  return {};
}

Result<Channel::Message> Channel::receive() {
  packet_.resize(kPacketPayload);
  Message message;
  Remaining remaining = 0;
  do {
    std::array parts{iovec{&remaining, sizeof remaining}, iovec{packet_.data(), packet_.size()}};
    ControlBuffer control{};
    msghdr header{.msg_iov = parts.data(),
                  .msg_iovlen = parts.size(),
                  .msg_control = &control,
                  .msg_controllen = sizeof control};
    const size_t size = TRY(blocking(fd(), POLLIN, patience_,
                                     [&] { return recvmsg(fd(), &header, MSG_CMSG_CLOEXEC); }));
    adopt_descriptors(header, message.fds);
    if (size == 0) return Errno{EPIPE};
    message.fds_lost |= (header.msg_flags & MSG_CTRUNC) != 0;

    if (size < sizeof remaining || (header.msg_flags & MSG_TRUNC) != 0) return Errno{EBADMSG};
    const Bytes payload = Bytes(packet_).first(size - sizeof remaining);
    if ((remaining != 0 && payload.size() != kPacketPayload) ||
        message.bytes.size() + payload.size() + remaining > kMaxMessageSize ||
        message.fds.size() > kMaxDescriptors) {
      return Errno{EBADMSG};
    }
    message.bytes.insert(message.bytes.end(), payload.begin(), payload.end());
  } while (remaining != 0);
  return message;
}

}  // namespace cordon
