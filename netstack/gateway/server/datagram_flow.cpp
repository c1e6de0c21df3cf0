#include "netstack/gateway/server/datagram_flow.h"

namespace cordon::gateway::server {

DatagramFlow::DatagramFlow(Flows& flows, PacketSocket guest)
    : Flow(flows, std::move(guest)),
      silence_timer_(flows.loop(), [this] { check_silence(); }),
      last_used_(Loop::now()) {
  silence_timer_.set(flows.limits().silence);
}

void DatagramFlow::deliver(Bytes datagram) {
  last_used_ = Loop::now();
  // A full socket drops it, and a closed one is noticed when it is read.
  ignore(guest_.send(Frame::kData, datagram));
}

void DatagramFlow::pass_back(Errno error) {
  // Like ICMP's, this news may be lost.
  if (error != EAGAIN) ignore(guest_.send(Frame::kError, bytes_of(int32_t{error.code})));
}

Result<void> DatagramFlow::serve_guest(uint32_t events) {
  if (events == 0) return await_guest(EPOLLIN);
  const Result<PacketSocket::Received> packet = guest_.receive(flows_.buffer());
  if (packet.failed_with(EAGAIN)) return {};
  if (!packet.ok()) return packet.error();
  if (packet->frame != Frame::kData) return Errno{EPROTO};
  last_used_ = Loop::now();
  if (const Result<void> sent = forward(packet->body); !sent.ok()) pass_back(sent.error());
  return {};
}

void DatagramFlow::check_silence() {
  const Duration left = last_used_ + flows_.limits().silence - Loop::now();
  if (left > Duration()) return silence_timer_.set(left);
  // Not `end`, which would lose a datagram that the sentry is sending just now.
  hang_up(guest_.fd());
}

OutboundDatagrams::OutboundDatagrams(Flows& flows, PacketSocket guest, HostSocket host)
    : DatagramFlow(flows, std::move(guest)),
      host_(std::move(host)),
      host_watch_(flows.loop(), [this](uint32_t /*events*/) { serve_host(); }) {}

Result<void> OutboundDatagrams::serve_guest(uint32_t events) {
  TRY(host_watch_.set(host_.fd(), EPOLLIN));
  return DatagramFlow::serve_guest(events);
}

Result<void> OutboundDatagrams::forward(Bytes datagram) {
  Result<size_t> sent = host_.send(datagram);
  // That is an earlier datagram's error, and the host has not tried this one.
  if (sent.failed_with(ECONNREFUSED)) {
    pass_back(sent.error());
    sent = host_.send(datagram);
  }
  TRY(sent);
  return {};
}

void OutboundDatagrams::serve_host() {
  const Result<Bytes> datagram = host_.receive(flows_.buffer());
  if (!datagram.ok()) return pass_back(datagram.error());
  deliver(*datagram);
}

}  // namespace cordon::gateway::server
