// The gateway's way to the host's sockets. Its filter must allow whatever is added here.
#pragma once

#include "netstack/gateway/protocol/messages.h"
#include "platform/base/unique_fd.h"

namespace cordon::gateway::server {

// Who sent a datagram to a published port, and how to answer.
struct Caller {
  auto operator<=>(const Caller&) const = default;

  net::TransportAddress address;
  net::IpAddress called;  // Which of the host's addresses.
  uint32_t zone = 0;      // The interface, if `address` needs one.
};

// A TCP, UDP or ping socket. No call blocks.
class HostSocket {
 public:
  struct Call {
    Caller caller;
    Bytes datagram;  // The front of the buffer.
  };

  // One that only takes up a descriptor.
  static Result<HostSocket> placeholder();
  // A TCP socket is still connecting. It becomes writable, and `take_error` then says how it went.
  static Result<HostSocket> connect(net::Protocol protocol, const net::TransportAddress& peer);

  HostSocket() = default;
  explicit HostSocket(UniqueFd fd) : fd_(std::move(fd)) {}

  [[nodiscard]] int fd() const { return fd_.get(); }

  Result<void> take_error() const;
  Result<size_t> send(Bytes bytes) const;
  // These give the front of `buffer`, which for TCP is empty at the end of the stream.
  Result<Bytes> receive(MutableBytes buffer) const;
  Result<Bytes> peek(MutableBytes buffer) const;

  // ---- TCP

  Result<std::pair<HostSocket, net::TransportAddress>> accept() const;
  [[nodiscard]] Result<net::IpAddress> own_address() const;
  // Drops bytes that `peek` has shown, without copying them again.
  Result<void> skip(Bytes peeked) const;
  Result<void> end_stream() const;
  // How many bytes the peer has yet to acknowledge. The end of the stream counts as one.
  Result<size_t> unacknowledged() const;
  Result<void> set_no_delay() const;
  Result<void> set_reset_on_close(bool resets) const;
  Result<void> set_keep_alive(const KeepAliveBody& wanted) const;

  // ---- A published UDP port, on which the launcher has set IP_PKTINFO or IPV6_RECVPKTINFO

  Result<Call> receive_call(MutableBytes buffer) const;
  Result<void> reply(const Caller& caller, Bytes datagram) const;

 private:
  template <class T>
  Result<void> set_option(int level, int name, const T& value) const;

  UniqueFd fd_;
};

Result<std::pair<UniqueFd, UniqueFd>> create_flow_pair();
// Makes a socket of a pair act as if its peer had closed: what was sent can still be read, and no
// more can come.
void hang_up(int pair_socket);

}  // namespace cordon::gateway::server
