#include "netstack/gateway/protocol/packet_socket.h"

#include <sys/socket.h>

#include "platform/base/host_io.h"

namespace cordon::gateway {
namespace {

// A peer that closes with packets unread causes one ECONNRESET, ahead of those that it had sent.
template <class Call>
auto transfer(Call call) {
  for (;;) {
    if (auto result = call(); !result.failed_with(ECONNRESET)) return result;
  }
}

}  // namespace

Result<std::pair<UniqueFd, UniqueFd>> PacketSocket::create_pair() {
  return host::create_packet_pair(SOCK_NONBLOCK);
}

Result<void> PacketSocket::send(Frame frame, Bytes body) const {
  return send_packet(frame, body, -1);
}

Result<PacketSocket::Received> PacketSocket::receive(MutableBytes buffer) const {
  return receive_packet(buffer, nullptr);
}

Result<void> PacketSocket::send_packet(Frame frame, Bytes body, int fd) const {
  const std::span<const int> fds(&fd, fd >= 0 ? 1 : 0);
  return transfer([&] { return host::send_packet(fd_.get(), bytes_of(frame), body, fds); });
}

Result<PacketSocket::Received> PacketSocket::receive_packet(MutableBytes buffer,
                                                            UniqueFd* fd) const {
  Frame frame{};
  host::Packet packet = TRY(transfer([&] {
    return host::receive_packet(fd_.get(), mutable_bytes_of(frame), buffer, fd != nullptr ? 1 : 0);
  }));
  if (fd != nullptr && !packet.fds.empty()) *fd = std::move(packet.fds[0]);
  if (packet.size == 0) return Errno{EPIPE};
  if (packet.is_cut) return Errno{EBADMSG};
  return Received{frame, buffer.first(packet.size - sizeof frame)};
}

}  // namespace cordon::gateway
