#pragma once

#include <vector>

#include "platform/base/bytes.h"
#include "platform/base/result.h"
#include "platform/base/unique_fd.h"

namespace cordon {

// One end of a socket pair that carries whole messages, with descriptors, between two of Cordon's
// processes. Calls block. One thread may send while another receives.
class Channel {
 public:
  static constexpr size_t kMaxMessageSize = 8 << 20;
  static constexpr size_t kMaxDescriptors = 16;

  struct Message {
    std::vector<std::byte> bytes;
    std::vector<UniqueFd> fds;
    // The sender passed descriptors that this process had no room for.
    bool fds_lost = false;
  };

  static Result<std::pair<Channel, Channel>> create_pair();

  Channel() = default;
  explicit Channel(UniqueFd socket) : socket_(std::move(socket)) {}

  // Makes a call fail with ETIMEDOUT, which leaves the channel useless, if the peer stalls so long.
  Result<void> limit_patience(int milliseconds);

  // EPIPE when the peer has gone; EMSGSIZE past either limit.
  Result<void> send(Bytes bytes, std::span<const int> fds = {}) const;
  // EPIPE when the peer has gone; EBADMSG if it broke the framing, which leaves the channel
  // useless.
  [[nodiscard]] Result<Message> receive();

  [[nodiscard]] int fd() const { return socket_.get(); }
  UniqueFd release() && { return std::move(socket_); }

 private:
  UniqueFd socket_;
  int patience_ = -1;
  std::vector<std::byte> packet_;  // Kept between calls, so that it is not cleared for each.
};

}  // namespace cordon
