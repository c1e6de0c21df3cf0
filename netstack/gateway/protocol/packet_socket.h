#pragma once

#include "netstack/gateway/protocol/messages.h"
#include "platform/base/unique_fd.h"

namespace cordon::gateway {

// One end of a non-blocking SOCK_SEQPACKET pair. Calls fail with EAGAIN, and with EPIPE when the
// peer has gone; `receive` first gives all that the peer had sent.
class PacketSocket {
 public:
  struct Received {
    Frame frame;
    Bytes body;  // The front of the buffer.
  };
  template <class T>
  struct Message {
    T body;
    UniqueFd fd;  // Not valid if none came, or if this process had no room for it.
  };

  // The sentry cannot call this.
  static Result<std::pair<UniqueFd, UniqueFd>> create_pair();

  explicit PacketSocket(UniqueFd fd) : fd_(std::move(fd)) {}

  [[nodiscard]] int fd() const { return fd_.get(); }

  // For a flow. EBADMSG if the body does not fit. `frame` may have any value.
  Result<void> send(Frame frame, Bytes body = {}) const;
  [[nodiscard]] Result<Received> receive(MutableBytes buffer) const;

  // For the control socket. EBADMSG unless the packet is exactly one T.
  template <class T>
  Result<void> send_message(const T& message, int fd = -1) const {
    return send_packet(Frame::kData, wire::encode(message), fd);
  }
  template <class T>
  [[nodiscard]] Result<Message<T>> receive_message() const {
    std::array<std::byte, kMaxMessageSize> buffer{};
    UniqueFd fd;
    const Received packet = TRY(receive_packet(buffer, &fd));
    return Message<T>{TRY(wire::decode<T>(packet.body)), std::move(fd)};
  }

 private:
  static constexpr size_t kMaxMessageSize = 256;

  Result<void> send_packet(Frame frame, Bytes body, int fd) const;
  // Without `fd`, the host drops any descriptors that come.
  Result<Received> receive_packet(MutableBytes buffer, UniqueFd* fd) const;

  UniqueFd fd_;
};

}  // namespace cordon::gateway
