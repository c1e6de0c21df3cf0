// A link on the real stack, with the test in the gateway's place.
#pragma once

#include "netstack/gateway/link/link.h"
#include "netstack/gateway/protocol/packet_socket.h"
#include "tests/unit/net/stack_fixture.h"

namespace cordon::gateway {

inline constexpr net::TransportAddress kServer{net::IpAddress::v4(0xc0000201), 80};  // 192.0.2.1
inline constexpr net::TransportAddress kHostService{net::kLoopback4, 5432};

// The gateway's end of a flow.
using End = std::optional<PacketSocket>;

class LinkTest : public net::StackTest {
 protected:
  // What a flow's socket held.
  struct Output {
    std::string data;
    std::vector<size_t> sizes;  // Of each kData.
    std::vector<std::string> keep_alives;
    bool ended = false;
    bool closed = false;
  };

  explicit LinkTest(uint64_t memory_limit = 1 << 30, uint64_t descriptor_limit = UINT64_MAX)
      : StackTest(memory_limit) {
    auto [near, far] = PacketSocket::create_pair().take();
    control.emplace(std::move(far));
    const Destinations service{net::IpRange::of(kHostService.ip), kHostService.port};
    link = Link::attach(environment, *stack, std::move(near), {{service}, descriptor_limit}).take();
  }

  // All that the link has to say.
  std::vector<Request> requests() {
    std::vector<Request> all;
    for (size_t before = SIZE_MAX; all.size() != before;) {
      before = all.size();
      environment.run_ready();
      for (auto next = control->receive_message<Request>(); next.ok();
           next = control->receive_message<Request>()) {
        all.push_back(next->body);
      }
    }
    return all;
  }
  template <class T>
  T only_request() {
    const std::vector<Request> all = requests();
    EXPECT_EQ(all.size(), 1U);
    return std::get<T>(all.at(0));
  }

  void tell(const Notice& notice, int fd = -1) {
    control->send_message(notice, fd).take();
    environment.run_ready();
  }
  End tell_with_socket(const Notice& notice) {
    auto [near, far] = PacketSocket::create_pair().take();
    tell(notice, near.get());
    return PacketSocket(std::move(far));
  }
  End grant() { return tell_with_socket(Opened{only_request<Open>().id}); }

  void put(const End& end, Frame frame, std::string_view body = {}) {
    end->send(frame, text_bytes(body)).take();
    environment.run_ready();
  }
  void hang_up(End& end) {
    end.reset();
    environment.run_ready();
  }
  // Reads until the link has no more.
  Output drain(const End& end) {
    Output output;
    std::vector<std::byte> buffer(kMaxFrameBody);
    for (;;) {
      environment.run_ready();
      const auto received = end->receive(buffer);
      output.closed = received.failed_with(EPIPE);
      if (!received.ok()) return output;
      EXPECT_FALSE(output.ended) << "a frame came after kEnd";
      output.ended = received->frame == Frame::kEnd;
      if (received->frame == Frame::kKeepAlive) {
        output.keep_alives.emplace_back(as_text(received->body));
      } else if (received->frame == Frame::kData) {
        output.data += as_text(received->body);
        output.sizes.push_back(received->body.size());
      }
    }
  }

  static void send_to(const net::DatagramRef& sender, net::TransportAddress peer,
                      std::string_view text) {
    sender->send(peer, text_bytes(text), {}).take();
  }
  static net::Datagram take_datagram(const net::DatagramRef& receiver) {
    if (receiver->next() == nullptr) {
      ADD_FAILURE() << "no datagram has come";
      return {};
    }
    net::Datagram datagram = *receiver->next();
    receiver->drop_next();
    return datagram;
  }
  static int error_of(const std::shared_ptr<net::Endpoint>& endpoint) {
    const Result<void> result = endpoint->take_error();
    return result.ok() ? 0 : result.error().code;
  }

  std::optional<PacketSocket> control;
  std::unique_ptr<Link> link;
};

}  // namespace cordon::gateway
