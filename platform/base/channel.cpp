#include "platform/base/channel.h"

#include <poll.h>

#include "platform/base/host_io.h"

namespace cordon {
namespace {

// A message is one or more packets. Each starts with the number of bytes that follow in later
// packets; descriptors go with the first.
using Remaining = uint32_t;
constexpr size_t kPacketPayload = 16 * 1024;

// Waits even if an event loop has made the socket non-blocking.
template <class Call>
auto blocking(int socket, uint32_t event, int patience, Call call) -> decltype(call()) {
  for (;;) {
    auto result = call();
    if (result.failed_with(ECONNRESET)) return Errno{EPIPE};
    if (!result.failed_with(EAGAIN)) return result;
    if (host::poll(socket, event, patience).value_or(POLLERR) == 0) return Errno{ETIMEDOUT};
  }
}

}  // namespace

Result<std::pair<Channel, Channel>> Channel::create_pair() {
  auto [first, second] = TRY(host::create_packet_pair(0));
  return std::pair(Channel(std::move(first)), Channel(std::move(second)));
}

Result<void> Channel::limit_patience(int milliseconds) {
  TRY(host::stop_blocking(fd()));
  patience_ = milliseconds;
  return {};
}

Result<void> Channel::send(Bytes bytes, std::span<const int> fds) const {
  if (bytes.size() > kMaxMessageSize || fds.size() > kMaxDescriptors) return Errno{EMSGSIZE};
  do {
    const Bytes payload = bytes.first(std::min(bytes.size(), kPacketPayload));
    bytes = bytes.subspan(payload.size());
    const auto remaining = static_cast<Remaining>(bytes.size());
    TRY(blocking(fd(), POLLOUT, patience_,
                 [&] { return host::send_packet(fd(), bytes_of(remaining), payload, fds); }));
    fds = {};
  } while (!bytes.empty());
  return {};
}

Result<Channel::Message> Channel::receive() {
  packet_.resize(kPacketPayload);
  Message message;
  Remaining remaining = 0;
  do {
    host::Packet packet = TRY(blocking(fd(), POLLIN, patience_, [&] {
      return host::receive_packet(fd(), mutable_bytes_of(remaining), packet_, kMaxDescriptors);
    }));
    if (packet.size == 0) return Errno{EPIPE};
    for (UniqueFd& passed : packet.fds) message.fds.push_back(std::move(passed));
    message.fds_lost |= packet.lost_fds;

    if (packet.size < sizeof remaining || packet.is_cut) return Errno{EBADMSG};
    const Bytes payload = Bytes(packet_).first(packet.size - sizeof remaining);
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
