#include "tools/fuzz/targets/packets/guest.h"

#include <algorithm>

namespace cordon::fuzz::packets {
namespace {

using net::Protocol;
using net::TcpState;

constexpr size_t kTcpSockets = 4;
constexpr size_t kPingSocket = 7;
// Keeps an input short, and is more than any window.
constexpr uint64_t kLongestStream = 1 << 20;

// What an observer does.
enum Habit : uint8_t { kReads = 1, kWrites = 2, kCloses = 3 };

}  // namespace

net::Endpoint* Guest::Socket::endpoint() const {
  return tcp ? static_cast<net::Endpoint*>(tcp.get()) : datagrams.get();
}

// Null if there is no memory for it.
Guest::Socket* Guest::choose(Script& script) {
  const uint8_t code = script.u8();
  const size_t index = code % sockets_.size();
  Socket& socket = sockets_[index];
  if (socket.endpoint() != nullptr) return &socket;
  socket.is_v4 = (code & 8) != 0;
  const net::IpAddress any = socket.is_v4 ? net::kAny4 : net::kAny6;
  if (index < kTcpSockets) {
    socket.tcp = stack_.open_tcp(any).value_or(nullptr);
  } else {
    socket.protocol = index == kPingSocket ? Protocol::kPing : Protocol::kUdp;
    socket.datagrams = stack_.open_datagram(socket.protocol, any).value_or(nullptr);
  }
  if (socket.endpoint() == nullptr) return nullptr;
  observe(socket, code >> 6);
  return &socket;
}

void Guest::observe(Socket& socket, uint8_t habit) {
  socket.endpoint()->observe([this, &socket, habit](net::Changes changes) {
    CHECK(changes != 0 && socket.endpoint() != nullptr);
    if (habit == kReads) read(socket, SIZE_MAX);
    if (habit == kWrites && socket.tcp) write(socket, 3000);
    if (habit == kCloses && (changes & net::kInput) != 0) close(socket);
  });
}

void Guest::listen(Script& script) {
  Socket* socket = choose(script);
  if (socket == nullptr) return;
  // Most calls here may fail, which is as much a part of the test.
  ignore(
      socket->endpoint()->bind({socket->is_v4 ? net::kAny4 : net::kAny6, script.one_of(kPorts)}));
  if (!socket->tcp) return;
  const TcpState state = socket->tcp->state();
  if (state == TcpState::kClosed || state == TcpState::kListen)
    ignore(socket->tcp->listen(script.u8()));
}

void Guest::bind(Script& script) {
  Socket* socket = choose(script);
  const net::TransportAddress address{script.address(), script.port()};
  if (socket != nullptr && (address.ip.is_v4() || !socket->is_v4)) {
    ignore(socket->endpoint()->bind(address));
  }
}

void Guest::connect(Script& script) {
  Socket* socket = choose(script);
  const net::TransportAddress peer{script.address(), script.port()};
  if (socket == nullptr || (socket->is_v4 && !peer.ip.is_v4())) return;
  if (!socket->tcp) return ignore(net::DatagramRef(socket->datagrams)->connect(peer));
  if (socket->tcp->state() != TcpState::kClosed) return;
  const net::TcpRef tcp = socket->tcp;
  tcp->disconnect();
  if (socket->tcp != tcp) return;  // An observer has closed it.
  socket->written = socket->read = 0;
  ignore(tcp->connect(peer));
}

void Guest::configure(Script& script) {
  Socket* socket = choose(script);
  if (socket == nullptr) return;
  net::Settings settings = socket->endpoint()->settings();
  const uint8_t bits = script.u8();
  settings.reuse_address = (bits & 1) != 0;
  settings.reuse_port = (bits & 2) != 0;
  settings.broadcast = (bits & 4) != 0;
  settings.send_buffer_grows = (bits & 8) != 0;
  settings.keeps_faults = (bits & 16) != 0;
  settings.free_bind = (bits & 32) != 0;
  if (socket->endpoint()->local().port == 0) settings.v6_only = (bits & 64) != 0 && !socket->is_v4;
  switch (script.u8() % 8) {
    case 1: settings.send_buffer = static_cast<uint32_t>(16 * script.size()); break;
    case 2: settings.receive_buffer = static_cast<uint32_t>(16 * script.size()); break;
    case 3:
      settings.keep_alive = {1, 1U + script.u8(), 1U + script.u8(), 1U + script.u8() % 16};
      break;
    case 4: settings.interface = script.u8() % 3; break;
    case 5: settings.last_port = settings.first_port + script.u8() % 2; break;
    default: break;
  }
  socket->endpoint()->configure(settings);
}

void Guest::write(Socket& socket, size_t size) {
  const net::TcpRef tcp = socket.tcp;
  if (size == 0 || tcp->room() == 0 || socket.written > kLongestStream) return;
  ignore(tcp->send(size, [&](MutableBytes piece) -> Result<size_t> {
    socket.written += copy_bytes(piece, stream_at(socket.written, piece.size()));
    most_written_ = std::max(most_written_, socket.written);
    return piece.size();
  }));
}

void Guest::send(Script& script) {
  Socket* socket = choose(script);
  const size_t size = script.size();
  if (socket == nullptr) return;
  if (socket->tcp) return write(*socket, size);
  const net::DatagramRef endpoint = socket->datagrams;
  net::TransportAddress peer{script.address(), script.port()};
  if (endpoint->is_connected()) peer = endpoint->remote();
  if (socket->is_v4 && !peer.ip.is_v4()) return;
  const Bytes stream = stream_at(0, size);
  Buffer payload(stream.begin(), stream.end());
  if (socket->protocol == Protocol::kPing) {
    copy_bytes(payload,
               bytes_of(std::array<uint8_t, 2>{peer.ip.is_v4() ? uint8_t{8} : uint8_t{128}}));
  }
  ignore(endpoint->send(peer, payload, {}));
}

// Into the next place for TCP, whose socket is closed.
void Guest::accept(Socket& listener) {
  Socket& place = sockets_[static_cast<size_t>(&listener - sockets_.data() + 1) % kTcpSockets];
  const bool is_v4 = listener.is_v4;
  const net::TcpRef accepted = net::TcpRef(listener.tcp)->accept().value_or(nullptr);
  if (accepted == nullptr) return;
  const Socket before = std::exchange(place, {.tcp = accepted, .is_v4 = is_v4});
  observe(place, 0);
  if (before.tcp) before.tcp->close();
}

void Guest::read(Socket& socket, size_t limit) {
  if (const net::DatagramRef endpoint = socket.datagrams) {
    endpoint->take_fault();
    if (endpoint->next() != nullptr) endpoint->drop_next();
    return;
  }
  const net::TcpRef tcp = socket.tcp;
  if (tcp->state() == TcpState::kListen) return accept(socket);
  const auto check = [&](Bytes piece) -> Result<size_t> {
    piece = piece.first(std::min<size_t>(piece.size(), UINT16_MAX));
    CHECK(are_streams_spoilt_ || as_text(piece) == as_text(stream_at(socket.read, piece.size())));
    socket.read += piece.size();
    return piece.size();
  };
  tcp->consume(tcp->received().show(0, limit, check).take());
}

void Guest::receive(Script& script) {
  Socket* socket = choose(script);
  const size_t limit = script.size();
  if (socket == nullptr) return;
  ignore(socket->endpoint()->take_error());
  read(*socket, limit != 0 ? limit : SIZE_MAX);
}

void Guest::end(Script& script) {
  Socket* socket = choose(script);
  const uint8_t how = script.u8() % 4;
  if (socket == nullptr) return;
  if (how == 0) return close(*socket);
  const net::TcpRef tcp = socket->tcp;
  if (!tcp) return net::DatagramRef(socket->datagrams)->disconnect();
  if (how == 1) return tcp->disconnect();
  if (tcp->state() == TcpState::kClosed || tcp->state() == TcpState::kListen) return;
  how == 2 ? tcp->end_sending() : tcp->refuse_data();
}

void Guest::close(Socket& socket) {
  const Socket before = std::exchange(socket, {});
  if (before.endpoint() != nullptr) before.endpoint()->close();
}

// With no observers, closing one cannot accept another.
void Guest::close_all() {
  for (const Socket& socket : sockets_) {
    if (socket.endpoint() != nullptr) socket.endpoint()->observe(nullptr);
  }
  for (Socket& socket : sockets_) close(socket);
}

}  // namespace cordon::fuzz::packets
