// A send fails if the sentry has closed its end, and then there is nobody to tell.
#include "tools/fuzz/machine/echo_gateway.h"

#include "tools/fuzz/machine/descriptors.h"

namespace cordon::fuzz {
namespace {

using gateway::Frame;
using gateway::PacketSocket;

void echo(const PacketSocket& flow) {
  std::vector<std::byte> buffer(gateway::kMaxFrameBody);
  const PacketSocket::Received packet = flow.receive(buffer).take();
  if (packet.frame != Frame::kKeepAlive) ignore(flow.send(packet.frame, packet.body));
}

}  // namespace

EchoGateway::EchoGateway() {
  auto [own, other] = PacketSocket::create_pair().take();
  Descriptors::current().at(own.get()).on_packet = [this] { serve(); };
  control_ = PacketSocket(std::move(own));
  other_end_ = std::move(other);
}

void EchoGateway::serve() {
  const gateway::Request request = control_.receive_message<gateway::Request>().take().body;
  if (const auto* mirror = std::get_if<gateway::Mirror>(&request)) {
    const int32_t error = mirror->port.address.port == 80 ? EADDRINUSE : 0;
    ignore(control_.send_message(gateway::Notice(gateway::Mirrored{mirror->id, error})));
  }
  const auto* open = std::get_if<gateway::Open>(&request);
  if (open == nullptr || open->destination.port == 53) return;
  if (open->destination.port == 80) {
    return ignore(control_.send_message(gateway::Notice(gateway::Failed{open->id, ECONNREFUSED})));
  }
  open_flow(gateway::Opened{open->id}, open->destination.port != 8001);
}

void EchoGateway::open_flow(const gateway::Notice& notice, bool echoes) {
  auto [own, other] = PacketSocket::create_pair().take();
  Description& end = Descriptors::current().at(own.get());
  const PacketSocket& flow = flows_.emplace_back(std::move(own));
  if (echoes) end.on_packet = [&flow] { echo(flow); };
  end.can_fill = true;
  ignore(control_.send_message(notice, other.get()));
}

void EchoGateway::call(net::Protocol protocol) {
  const net::IpAddress host = net::IpAddress::v4(0x7f000001);
  open_flow(gateway::Arrived{protocol, {host, 40000}, 8000, host}, true);
  ignore(flows_.back().send(Frame::kData, text_bytes("hello\n")));
}

void EchoGateway::drop_flow(Frame last_frame) {
  if (flows_.empty()) return;
  constexpr int32_t kError = EHOSTUNREACH;
  ignore(flows_.front().send(last_frame, last_frame == Frame::kEnd ? Bytes() : bytes_of(kError)));
  flows_.pop_front();
}

void EchoGateway::announce_end() {
  ignore(control_.send_message(gateway::Notice(gateway::Finish{})));
}

}  // namespace cordon::fuzz
