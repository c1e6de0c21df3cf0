// A gateway in a child process, under its filter. The test plays the sentry, the launcher and every
// remote host. Each wait gives up after a long while, and then the test fails.
#pragma once

#include <gtest/gtest.h>

#include "netstack/gateway/protocol/packet_socket.h"
#include "netstack/gateway/server/server.h"
#include "platform/base/function_ref.h"

namespace cordon::gateway::test {

using net::Protocol;
using net::TransportAddress;
using server::Limits;
using server::Server;

net::IpAddress ip(std::string_view text);
// Bytes that differ from place to place, so that a piece that is lost or moved shows.
std::string pattern(size_t size);
// A question for the A records of `name`, or for another type's.
std::string dns_query(std::string_view name, uint8_t type = 1);

// Runs `body` in a child, with a network of its own in which all of 192.0.2.0/24 is local. Skips
// the test if the host allows none.
void in_own_network(FunctionRef<void()> body);

// All of a stream, and how it ended.
struct Stream {
  bool operator==(const Stream&) const = default;

  std::string data;
  bool is_reset = false;
};
std::ostream& operator<<(std::ostream& out, const Stream& stream);

// A remote host's socket. Its calls block.
class Peer {
 public:
  // A TCP socket also listens.
  static Peer bound(Protocol protocol, const TransportAddress& address = {net::kLoopback4});
  // As the launcher makes one, on a free port. It does not block.
  static Peer published(Protocol protocol, const net::IpAddress& host);
  static Peer connected(Protocol protocol, const TransportAddress& address);

  Peer() = default;
  explicit Peer(int fd);

  [[nodiscard]] int fd() const { return fd_.get(); }
  [[nodiscard]] TransportAddress address() const;
  [[nodiscard]] bool is_readable() const;
  [[nodiscard]] Peer accept() const;

  void write(std::string_view data) const;
  // Writes until there is no room for a while, and gives what was written.
  [[nodiscard]] std::string fill() const;
  [[nodiscard]] std::string read(size_t size) const;
  [[nodiscard]] std::string read_header() const;
  [[nodiscard]] Stream read_all() const;
  // One datagram. It connects to the sender.
  [[nodiscard]] std::string take_datagram() const;
  void end_stream() const;
  void reset();

 private:
  UniqueFd fd_;
};

// The sentry's end of a flow. Its calls block.
class GuestEnd {
 public:
  explicit GuestEnd(UniqueFd fd = {}) : socket_(std::move(fd)) {}

  void send(Frame frame, std::string_view body = {}) const;
  void write(std::string_view data) const { send(Frame::kData, data); }
  [[nodiscard]] std::string fill() const;
  // Nothing once the gateway has closed the flow.
  [[nodiscard]] std::optional<std::pair<Frame, std::string>> receive() const;
  [[nodiscard]] std::string read(size_t size) const;
  [[nodiscard]] std::string take_datagram() const;
  [[nodiscard]] Stream read_all() const;

 private:
  PacketSocket socket_;
};

class GatewayTest : public testing::Test {
 protected:
  void TearDown() override { stop(); }

  void allow(std::string_view rule) { ASSERT_TRUE(config_.policy.allow(rule).ok()); }
  // Gives the address that it is bound to.
  TransportAddress publish(Protocol protocol, const net::IpAddress& host, uint16_t port);
  // With the members below. Without a call of `allow`, it allows 127.0.0.1.
  void start();
  void stop();
  // Its exit status.
  int wait_for_exit();
  // Whether, before long, it sleeps and is not woken.
  [[nodiscard]] bool falls_idle() const;
  [[nodiscard]] size_t descriptor_count() const;

  void request(const Request& request);
  PacketSocket::Message<Notice> notice();
  Result<GuestEnd> try_open(Protocol protocol, const TransportAddress& destination);
  GuestEnd open(Protocol protocol, const TransportAddress& destination);
  // Both ends of a new connection to `listener`.
  std::pair<GuestEnd, Peer> connect(const Peer& listener);
  std::pair<Arrived, GuestEnd> arrival();
  // The last address in the answer.
  net::IpAddress look_up(std::string_view name);

  // Those that have come since the last call.
  std::vector<Report> reports();
  Refusal only_refusal();
  std::string only_trouble();

  Config config_;
  Limits limits_;
  std::string hosts_;
  std::optional<size_t> spare_descriptors_;

  Channel launcher_;
  PacketSocket control_{UniqueFd()};
  PacketSocket binder_{UniqueFd()};  // The launcher's end.
  pid_t pid_ = 0;

 private:
  [[noreturn]] void be_gateway(Channel launcher, Server::Resources resources, UniqueFd started);

  std::vector<UniqueFd> ports_;
  uint64_t last_id_ = 0;
};

}  // namespace cordon::gateway::test
