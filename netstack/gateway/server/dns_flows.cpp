#include "netstack/gateway/server/dns_flows.h"

#include <netinet/in.h>

namespace cordon::gateway::server {
namespace {

using Length = uint16_t;

// Also gives back the memory.
void drop_front(std::vector<std::byte>& bytes, size_t count) {
  const Bytes rest = Bytes(bytes).subspan(count);
  bytes = std::vector(rest.begin(), rest.end());
}

}  // namespace

Result<void> DnsDatagrams::forward(Bytes datagram) {
  names_.answer(datagram, net::Protocol::kUdp, [flow = std::weak_ptr(self_)](Bytes message) {
    if (const auto self = flow.lock(); self && !message.empty()) (*self)->deliver(message);
  });
  return {};
}

Result<void> DnsStream::serve_guest(uint32_t events) {
  if ((events & (EPOLLERR | EPOLLHUP)) != 0) return Errno{EPIPE};
  if (state_ == State::kAnswering) {
    TRY(send_answer());
  } else if (state_ == State::kReading) {
    TRY(take_frame());
  }
  if (state_ == State::kReading) ask_next();
  return settle();
}

Result<void> DnsStream::settle() {
  if (state_ == State::kReading && has_ended_) state_ = State::kAnswering;
  if (state_ == State::kAsking) return await_guest(0);
  return await_guest(state_ == State::kReading ? EPOLLIN : EPOLLOUT);
}

Result<void> DnsStream::take_frame() {
  const Result<PacketSocket::Received> packet = guest_.receive(flows_.buffer());
  if (packet.failed_with(EAGAIN)) return {};
  if (!packet.ok()) return packet.error();
  const auto [frame, body] = *packet;
  if (frame == Frame::kData) {
    received_.insert(received_.end(), body.begin(), body.end());
  } else if (frame == Frame::kEnd) {
    has_ended_ = true;
  } else if (frame != Frame::kKeepAlive) {
    return Errno{EPROTO};
  }
  return {};
}

// With nothing left to answer, it ends the stream.
Result<void> DnsStream::send_answer() {
  const Bytes piece = Bytes(unsent_).first(std::min(unsent_.size(), kMaxFrameBody));
  const Result<void> sent = guest_.send(piece.empty() ? Frame::kEnd : Frame::kData, piece);
  if (sent.failed_with(EAGAIN)) return {};
  TRY(sent);
  if (piece.empty()) end();
  drop_front(unsent_, piece.size());
  if (unsent_.empty()) state_ = State::kReading;
  return {};
}

void DnsStream::ask_next() {
  const std::optional<Length> length = load<Length>(received_);
  if (!length || received_.size() - sizeof(Length) < ntohs(*length)) return;
  const Bytes query = Bytes(received_).subspan(sizeof(Length), ntohs(*length));
  state_ = State::kAsking;
  names_.answer(query, net::Protocol::kTcp, [flow = std::weak_ptr(self_)](Bytes message) {
    if (const auto self = flow.lock()) (*self)->end_unless((*self)->take_answer(message));
  });
  drop_front(received_, sizeof(Length) + query.size());
}

Result<void> DnsStream::take_answer(Bytes message) {
  if (message.empty() || message.size() > UINT16_MAX) return Errno{EBADMSG};
  const Length length = htons(static_cast<Length>(message.size()));
  unsent_.resize(sizeof length + message.size());
  copy_bytes(unsent_, bytes_of(length));
  copy_bytes(MutableBytes(unsent_).subspan(sizeof length), message);
  state_ = State::kAnswering;
  return settle();
}

}  // namespace cordon::gateway::server
