// Flows that are open: TCP, UDP and ping, outbound and published, and how they end.

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <fstream>

#include "tests/unit/net/gateway_fixture.h"

namespace cordon::gateway::test {
namespace {

constexpr bool kReset = true;

class GatewayTcp : public GatewayTest {
 protected:
  void SetUp() override { reconnect(); }

  void reconnect() {
    stop();
    start();
    std::tie(guest_, peer_) = connect(listener_);
  }

  void finish() {
    ASSERT_TRUE(launcher_.send({}).ok());
    ASSERT_TRUE(std::holds_alternative<Finish>(notice().body));
    request(Finished{});
  }

  // An option of the gateway's socket that leads to `peer_`, or -1 if it may not be seen.
  int host_option(int level, int name) {
    const UniqueFd process(static_cast<int>(syscall(SYS_pidfd_open, pid_, 0)));
    for (int number = 0; number < 256; ++number) {
      const UniqueFd copy(static_cast<int>(syscall(SYS_pidfd_getfd, process.get(), number, 0)));
      sockaddr_in to{};
      socklen_t size = sizeof to;
      if (getpeername(copy.get(), reinterpret_cast<sockaddr*>(&to), &size) != 0) continue;
      if (to.sin_family != AF_INET || ntohs(to.sin_port) != listener_.address().port) continue;
      int value = -1;
      size = sizeof value;
      getsockopt(copy.get(), level, name, &value, &size);
      return value;
    }
    return -1;
  }

  Peer listener_ = Peer::bound(Protocol::kTcp);
  GuestEnd guest_;
  Peer peer_;
};

TEST_F(GatewayTcp, EitherSideMayEndItsStreamFirst) {
  guest_.write("question");
  guest_.send(Frame::kEnd);
  EXPECT_EQ(peer_.read_all(), Stream{"question"});
  peer_.write("answer");
  peer_.end_stream();
  EXPECT_EQ(guest_.read_all(), Stream{"answer"});
  EXPECT_FALSE(guest_.receive());

  std::tie(guest_, peer_) = connect(listener_);
  peer_.end_stream();
  EXPECT_EQ(guest_.read_all(), Stream{""});
  EXPECT_TRUE(falls_idle());
  guest_.write("late");
  guest_.send(Frame::kEnd);
  EXPECT_EQ(peer_.read_all(), Stream{"late"});
}

TEST_F(GatewayTcp, SlowReadersGetBackPressureAndLoseNothing) {
  const std::string outbound = guest_.fill();
  const std::string inbound = peer_.fill();
  EXPECT_TRUE(falls_idle());
  EXPECT_EQ(Stream{guest_.read(inbound.size())}, Stream{inbound});
  EXPECT_EQ(Stream{peer_.read(outbound.size())}, Stream{outbound});
}

TEST_F(GatewayTcp, ResetsPassBothWaysBehindTheData) {
  guest_.write("last");
  guest_ = GuestEnd();
  EXPECT_EQ(peer_.read_all(), (Stream{"last", kReset}));

  std::tie(guest_, peer_) = connect(listener_);
  peer_.write("last");
  peer_.reset();
  EXPECT_EQ(guest_.read_all(), (Stream{"last", kReset}));
}

TEST_F(GatewayTcp, AResetThatAWriteFindsIsNotTakenForTheEnd) {
  const std::string inbound = peer_.fill();
  peer_.reset();
  EXPECT_TRUE(falls_idle());
  guest_.write("unwanted");
  EXPECT_TRUE(falls_idle());
  const Stream received = guest_.read_all();
  EXPECT_TRUE(received.is_reset);
  EXPECT_TRUE(!received.data.empty() && inbound.starts_with(received.data));
}

TEST_F(GatewayTcp, AGuestThatOnlyWritesLearnsOfAReset) {
  EXPECT_FALSE(peer_.fill().empty());
  peer_.reset();
  const auto write_on = [&] {
    for (int count = 0; count < 1000; ++count) guest_.write(pattern(kMaxFrameBody));
  };
  EXPECT_THROW(write_on(), std::runtime_error);
}

TEST_F(GatewayTcp, AResetAfterThePeersEndClosesTheFlow) {
  peer_.end_stream();
  EXPECT_EQ(guest_.read_all(), Stream{""});
  peer_.reset();
  EXPECT_FALSE(guest_.receive());
}

TEST_F(GatewayTcp, TheGatewaysDeathIsAResetToBoth) {
  guest_.write("part");
  EXPECT_EQ(peer_.read(4), "part");
  stop();
  EXPECT_EQ(peer_.read_all(), (Stream{"", kReset}));
  EXPECT_EQ(guest_.read_all(), (Stream{"", kReset}));
}

TEST_F(GatewayTcp, KeepAliveIsPassedOnWithinTheHostsLimits) {
  if (host_option(IPPROTO_TCP, TCP_NODELAY) < 0) GTEST_SKIP() << "this host denies pidfd_getfd";
  EXPECT_EQ(host_option(IPPROTO_TCP, TCP_NODELAY), 1);
  guest_.send(Frame::kKeepAlive, as_text(bytes_of(KeepAliveBody{1, 77, 0, UINT32_MAX})));
  guest_.write("!");
  EXPECT_EQ(peer_.read(1), "!");
  EXPECT_EQ(host_option(SOL_SOCKET, SO_KEEPALIVE), 1);
  EXPECT_EQ(host_option(IPPROTO_TCP, TCP_KEEPIDLE), 77);
  EXPECT_EQ(host_option(IPPROTO_TCP, TCP_KEEPINTVL), 1);
  EXPECT_EQ(host_option(IPPROTO_TCP, TCP_KEEPCNT), 127);
}

TEST_F(GatewayTcp, AMalformedFrameResetsOnlyItsFlow) {
  const std::pair<Frame, std::string> frames[] = {{Frame{200}, ""},
                                                  {Frame::kError, "1234"},
                                                  {Frame::kKeepAlive, "short"},
                                                  {Frame::kData, pattern(kMaxFrameBody + 1)}};
  for (const auto& [frame, body] : frames) {
    const auto [guest, peer] = connect(listener_);
    guest.send(frame, body);
    EXPECT_EQ(peer.read_all(), (Stream{"", kReset}));
    EXPECT_FALSE(guest.receive());
  }
  guest_.send(Frame::kEnd);
  guest_.write("after the end");
  EXPECT_EQ(peer_.read_all(), Stream{""});
  EXPECT_FALSE(guest_.receive());
}

// A plain close would answer the peer's chatter with a reset, and drop the rest.
TEST_F(GatewayTcp, FinishDeliversEverythingToAPeerThatKeepsTalking) {
  const std::string sent = pattern(600'000);
  for (size_t at = 0; at < sent.size(); at += 60'000) guest_.write(sent.substr(at, 60'000));
  guest_.send(Frame::kEnd);
  finish();
  peer_.write(pattern(8 << 20));
  EXPECT_EQ(peer_.read_all(), Stream{sent});
  EXPECT_EQ(wait_for_exit(), 0);
}

TEST_F(GatewayTcp, FinishDeliversWhatAnOpenFlowHoldsAndThenEndsIt) {
  const std::string sent = guest_.fill();
  finish();
  EXPECT_EQ(peer_.read_all(), Stream{sent});
  EXPECT_EQ(wait_for_exit(), 0);
}

TEST_F(GatewayTcp, FinishDoesNotTurnAResetIntoAnEnd) {
  const std::string sent = guest_.fill();
  guest_ = GuestEnd();
  finish();
  EXPECT_EQ(peer_.read_all(), (Stream{sent, kReset}));
  EXPECT_EQ(wait_for_exit(), 0);
}

TEST_F(GatewayTcp, WhenTheSentryGoesOnlyEndedStreamsEnd) {
  const auto [open_guest, open_peer] = connect(listener_);
  open_guest.write("part");
  guest_.write("hi");
  guest_.send(Frame::kEnd);
  control_ = PacketSocket(UniqueFd());
  EXPECT_EQ(wait_for_exit(), 0);
  EXPECT_EQ(peer_.read_all(), Stream{"hi"});
  EXPECT_EQ(open_peer.read_all(), (Stream{"part", kReset}));
}

TEST_F(GatewayTcp, APeerThatNeverReadsIsGivenUp) {
  limits_.delivery = Duration::milliseconds(1);
  reconnect();
  const std::string sent = guest_.fill();
  finish();
  EXPECT_EQ(wait_for_exit(), 0);
  const Stream received = peer_.read_all();
  EXPECT_TRUE(received.is_reset);
  EXPECT_LT(received.data.size(), sent.size());
  EXPECT_NE(only_trouble().find("is lost"), std::string::npos);
}

TEST_F(GatewayTcp, APeerThatReadsLateGetsAllThatWasLeft) {
  limits_.delivery_before_reset = Duration::milliseconds(1);
  reconnect();
  const std::string sent = guest_.fill();
  finish();
  // The gateway has then taken the last frames, and there is no sign of that to wait for.
  usleep(600'000);
  EXPECT_TRUE(peer_.read_all() == Stream{sent});
  EXPECT_EQ(wait_for_exit(), 0);
  EXPECT_TRUE(reports().empty());
}

TEST_F(GatewayTcp, EndedFlowsLeaveNoDescriptor) {
  ASSERT_TRUE(falls_idle());
  const size_t before = descriptor_count();
  std::vector<Peer> silent;
  for (int count = 0; count < 20; ++count) {
    auto [guest, peer] = connect(listener_);
    guest.write("data");
    if (count % 2 == 0) guest.send(Frame::kEnd);
    silent.push_back(std::move(peer));
  }
  ASSERT_TRUE(falls_idle());
  EXPECT_EQ(descriptor_count(), before);
}

using GatewayDatagrams = GatewayTest;

TEST_F(GatewayDatagrams, KeepTheirBoundsAndComeOnlyFromThePeer) {
  const Peer server = Peer::bound(Protocol::kUdp);
  start();
  const GuestEnd guest = open(Protocol::kUdp, server.address());
  for (const std::string& datagram : {pattern(1), pattern(0), pattern(65507)}) {
    guest.write(datagram);
    EXPECT_EQ(server.take_datagram(), datagram);
    sockaddr_in gateway{};
    socklen_t size = sizeof gateway;
    ASSERT_EQ(getpeername(server.fd(), reinterpret_cast<sockaddr*>(&gateway), &size), 0);
    Peer::connected(Protocol::kUdp, {net::kLoopback4, ntohs(gateway.sin_port)}).write("stranger");
    server.write(datagram);
    EXPECT_EQ(guest.take_datagram(), datagram);
  }
}

TEST_F(GatewayDatagrams, ErrorsComeBack) {
  // It keeps the port from others, and takes nothing from the gateway.
  const Peer server = Peer::bound(Protocol::kUdp);
  const Peer deaf = Peer::connected(Protocol::kUdp, server.address());
  start();
  const GuestEnd guest = open(Protocol::kUdp, deaf.address());
  const auto error = [](int32_t code) {
    return std::pair(Frame::kError, std::string(as_text(bytes_of(code))));
  };
  guest.write("anyone?");
  EXPECT_EQ(guest.receive(), error(ECONNREFUSED));
  guest.write(pattern(65508));
  EXPECT_EQ(guest.receive(), error(EMSGSIZE));
  guest.send(Frame::kEnd);
  EXPECT_FALSE(guest.receive());
}

TEST_F(GatewayDatagrams, ASilentFlowIsClosed) {
  const Peer server = Peer::bound(Protocol::kUdp);
  limits_.silence = Duration::milliseconds(1);
  start();
  EXPECT_FALSE(open(Protocol::kUdp, server.address()).receive());
}

TEST_F(GatewayDatagrams, PingWorksOrSaysWhyNot) {
  in_own_network([&] {
    start();
    EXPECT_TRUE(try_open(Protocol::kPing, {net::kLoopback4}).failed_with(EACCES));
    EXPECT_NE(only_trouble().find("ping_group_range"), std::string::npos);

    // The setting belongs to this test's namespace.
    std::ofstream range("/proc/sys/net/ipv4/ping_group_range");
    if (!(range << std::to_string(getegid()) + ' ' + std::to_string(getegid()) << std::flush)) {
      GTEST_SKIP();
    }
    const GuestEnd guest = open(Protocol::kPing, {net::kLoopback4});
    guest.write(std::string{8, 0, 0, 0, 0, 0, 0, 7} + "payload");
    const std::string reply = guest.take_datagram();
    EXPECT_EQ(reply.at(0), 0);
    EXPECT_EQ(reply.substr(7), "\7payload");
  });
}

using GatewayPorts = GatewayTest;

TEST_F(GatewayPorts, ATcpClientArrives) {
  const TransportAddress port = publish(Protocol::kTcp, net::kLoopback4, 80);
  start();
  const Peer client = Peer::connected(Protocol::kTcp, port);
  client.write("request");
  const auto [arrived, guest] = arrival();
  EXPECT_EQ(arrived.protocol, Protocol::kTcp);
  EXPECT_EQ(arrived.client, client.address());
  EXPECT_EQ(arrived.port, 80);
  EXPECT_EQ(guest.read(7), "request");
  guest.write("response");
  guest.send(Frame::kEnd);
  EXPECT_EQ(client.read_all(), Stream{"response"});
}

// The reset may come before `connect` has returned.
bool is_turned_away(const TransportAddress& port) {
  try {
    return Peer::connected(Protocol::kTcp, port).read_all().is_reset;
  } catch (const std::runtime_error& error) {
    return std::string_view(error.what()).ends_with(Errno{ECONNRESET}.text());
  }
}

// UBSan makes a pipe to check a virtual call, and with no descriptor left it calls the object
// invalid. So running out of descriptors is tested only in the ordinary build.
#ifdef CORDON_SANITIZED
constexpr bool kCanRunOutOfDescriptors = false;
#else
constexpr bool kCanRunOutOfDescriptors = true;
#endif

TEST_F(GatewayPorts, AtALimitClientsAreResetAndLaterServed) {
  // With 3, one is left over to accept with, but there is no pair for the flow.
  for (const std::optional<size_t> spare : {std::optional<size_t>(), {3}}) {
    if (spare && !kCanRunOutOfDescriptors) continue;
    stop();
    config_ = {};
    const TransportAddress port = publish(Protocol::kTcp, net::kLoopback4, 80);
    limits_.flows = spare ? kMaxFlows : 1;
    spare_descriptors_ = spare;
    start();
    const Peer first = Peer::connected(Protocol::kTcp, port);
    GuestEnd guest = arrival().second;
    for (int count = 0; count < 3; ++count) EXPECT_TRUE(is_turned_away(port));
    EXPECT_TRUE(falls_idle());
    EXPECT_NE(only_trouble().find(spare ? "ulimit" : "has 1 "), std::string::npos);

    guest = GuestEnd();
    EXPECT_TRUE(first.read_all().is_reset);
    const Peer later = Peer::connected(Protocol::kTcp, port);
    EXPECT_EQ(arrival().first.client, later.address());
  }
}

TEST_F(GatewayPorts, WithNoDescriptorAtAllClientsAreStillReset) {
  if (!kCanRunOutOfDescriptors) GTEST_SKIP();
  const TransportAddress port = publish(Protocol::kTcp, net::kLoopback4, 80);
  spare_descriptors_ = 0;
  start();
  for (int count = 0; count < 3; ++count) EXPECT_TRUE(is_turned_away(port));
  EXPECT_TRUE(falls_idle());
  EXPECT_TRUE(try_open(Protocol::kUdp, kResolver).failed_with(ENOBUFS));
}

// A connected client would ignore a reply from any other address.
TEST_F(GatewayPorts, AUdpReplyLeavesFromTheAddressThatWasCalled) {
  in_own_network([&] {
    const uint16_t port = publish(Protocol::kUdp, net::kAny4, 53).port;
    start();
    for (const char* called : {"127.0.0.1", "127.0.0.9", "192.0.2.7"}) {
      const Peer client = Peer::connected(Protocol::kUdp, {ip(called), port});
      client.write("one");
      client.write("two");
      const auto [arrived, guest] = arrival();
      EXPECT_EQ(arrived.protocol, Protocol::kUdp);
      EXPECT_EQ(arrived.client, client.address());
      EXPECT_EQ(guest.take_datagram(), "one");
      EXPECT_EQ(guest.take_datagram(), "two");
      guest.write(called);
      EXPECT_EQ(client.take_datagram(), called);
    }
  });
}

TEST_F(GatewayPorts, UdpWorksOverIpv6) {
  in_own_network([&] {
    if (!std::ifstream("/proc/net/if_inet6").ignore()) GTEST_SKIP();
    const uint16_t port = publish(Protocol::kUdp, net::kAny6, 53).port;
    start();
    const Peer client = Peer::connected(Protocol::kUdp, {net::kLoopback6, port});
    client.write("question");
    const auto [arrived, guest] = arrival();
    EXPECT_EQ(arrived.client, client.address());
    guest.write("answer");
    EXPECT_EQ(client.take_datagram(), "answer");
  });
}

TEST_F(GatewayPorts, TheUdpCallerThatIsSilentLongestMakesRoom) {
  const TransportAddress port = publish(Protocol::kUdp, net::kLoopback4, 53);
  limits_.callers = 2;
  start();
  std::vector<Peer> clients;
  std::vector<GuestEnd> flows;
  for (int count = 0; count < 3; ++count) {
    clients.push_back(Peer::connected(Protocol::kUdp, port));
    clients.back().write("hello");
    flows.push_back(arrival().second);
    EXPECT_EQ(flows.back().take_datagram(), "hello");
    clients.front().write("still here");
    EXPECT_EQ(flows.front().take_datagram(), "still here");
  }
  EXPECT_FALSE(flows[1].receive());
}

}  // namespace
}  // namespace cordon::gateway::test
