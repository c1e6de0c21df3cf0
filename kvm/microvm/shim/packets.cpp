// Messages of one or two parts, with at most one list of descriptors.
#include <algorithm>

#include "kvm/microvm/shim/linux_calls.h"

namespace cordon::microvm::shim {
namespace {

// Leaves the handles to the caller.
bool describe(const msghdr& message, Packet& packet) {
  if (message.msg_name != nullptr || message.msg_iovlen > packet.parts.size()) return false;
  for (size_t index = 0; index < message.msg_iovlen; ++index) {
    const iovec& part = message.msg_iov[index];
    packet.parts[index] = {{to_argument(part.iov_base)}, part.iov_len};
  }
  return true;
}

// How many descriptors follow the header in a control message of this length.
size_t count_in(size_t length) {
  return length < CMSG_LEN(0) ? 0 : (length - CMSG_LEN(0)) / sizeof(int);
}

}  // namespace

Answer sendmsg(int fd, const msghdr* message, int flags) {
  Packet packet{};
  if (flags != MSG_NOSIGNAL || !describe(*message, packet)) return -EINVAL;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(message); rights != nullptr) {
    const size_t count = count_in(rights->cmsg_len);
    if (rights->cmsg_level != SOL_SOCKET || rights->cmsg_type != SCM_RIGHTS ||
        count > kMaxPacketHandles) {
      return -EINVAL;
    }
    packet.handle_count = static_cast<uint32_t>(count);
    __builtin_memcpy(packet.handles.data(), CMSG_DATA(rights), count * sizeof(int));
  }
  return call_monitor(Call::kSend, fd, &packet);
}

Answer recvmsg(int fd, msghdr* message, int flags) {
  Packet packet{};
  if (flags != MSG_CMSG_CLOEXEC || !describe(*message, packet)) return -EINVAL;
  const size_t room = message->msg_controllen;
  packet.handle_count = static_cast<uint32_t>(std::min(count_in(room), size_t{kMaxPacketHandles}));
  const Answer size = call_monitor(Call::kReceive, fd, &packet);
  if (size < 0) return size;

  message->msg_flags = ((packet.losses & Packet::kLostBytes) != 0 ? MSG_TRUNC : 0) |
                       ((packet.losses & Packet::kLostHandles) != 0 ? MSG_CTRUNC : 0);
  message->msg_controllen = 0;
  if (const size_t bytes = packet.handle_count * sizeof(int); bytes != 0) {
    auto* rights = static_cast<cmsghdr*>(message->msg_control);
    *rights = {.cmsg_len = CMSG_LEN(bytes), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    __builtin_memcpy(CMSG_DATA(rights), packet.handles.data(), bytes);
    message->msg_controllen = std::min(room, CMSG_SPACE(bytes));
  }
  return size;
}

}  // namespace cordon::microvm::shim
