// A container's gateway. The test plays the launcher's binder too.
#include <poll.h>
#include <signal.h>

#include <gmock/gmock.h>

#include "tests/unit/net/gateway_fixture.h"

namespace cordon::gateway::test {
namespace {

using testing::HasSubstr;

constexpr HostPort kWeb{Protocol::kTcp, {net::kLoopback4, 80}};

class GatewayMirror : public GatewayTest {
 protected:
  void start_as(Scope scope) {
    config_.scope = scope;
    start();
  }

  HostPort asked() {
    pollfd wait{.fd = binder_.fd(), .events = POLLIN};
    poll(&wait, 1, 30'000);
    return binder_.receive_message<HostPort>().take().body;
  }
  // Answers with a socket on a free port, whichever was asked for, and gives its address.
  TransportAddress grant(Protocol protocol) {
    const Peer socket = Peer::published(protocol, net::kLoopback4);
    binder_.send_message(Bound{}, socket.fd()).take();
    return socket.address();
  }
  int answer_to(uint64_t id) {
    const auto answer = std::get<Mirrored>(notice().body);
    EXPECT_EQ(answer.id, FlowId{id});
    return answer.error;
  }
  TransportAddress mirror(uint64_t id, const HostPort& port) {
    request(Mirror{FlowId{id}, port});
    EXPECT_EQ(asked(), port);
    const TransportAddress address = grant(port.protocol);
    EXPECT_EQ(answer_to(id), 0);
    return address;
  }
  int refusal_of(uint64_t id, const HostPort& port) {
    request(Mirror{FlowId{id}, port});
    const int error = answer_to(id);
    EXPECT_FALSE(binder_.receive_message<HostPort>().ok());
    return error;
  }
};

TEST_F(GatewayMirror, IsRefusedUnderAPolicy) {
  start();
  EXPECT_EQ(refusal_of(1, kWeb), EPERM);
}

TEST_F(GatewayMirror, BesidePacketLinksIsOnlyTcpOnLoopback) {
  start_as(Scope::kLoopback);
  EXPECT_EQ(refusal_of(1, {Protocol::kTcp, {net::kAny4, 80}}), EINVAL);
  EXPECT_EQ(refusal_of(2, {Protocol::kUdp, kWeb.address}), EINVAL);
  mirror(3, kWeb);
  EXPECT_EQ(refusal_of(3, kWeb), EINVAL);
}

TEST_F(GatewayMirror, BesidePacketLinksLeadsToNoOtherPort) {
  const Peer listener = Peer::bound(Protocol::kTcp);
  start_as(Scope::kLoopback);
  EXPECT_TRUE(try_open(Protocol::kTcp, listener.address()).failed_with(ECONNREFUSED));
  EXPECT_FALSE(listener.is_readable());
}

TEST_F(GatewayMirror, InANamespaceNeedsNoRule) {
  const Peer listener = Peer::bound(Protocol::kTcp, {ip("127.0.0.9")});
  start_as(Scope::kNamespace);
  const auto [guest, server] = connect(listener);
  guest.write("hello");
  EXPECT_EQ(server.read(5), "hello");
}

TEST_F(GatewayMirror, SaysWhatWasCalledAndKeepsConnectionsWhenItCloses) {
  start_as(Scope::kNamespace);
  const TransportAddress address = mirror(1, kWeb);
  const Peer client = Peer::connected(Protocol::kTcp, address);
  const auto [arrived, guest] = arrival();
  EXPECT_EQ(arrived.client, client.address());
  EXPECT_EQ(arrived.called, net::kLoopback4);
  EXPECT_EQ(arrived.port, 80);

  request(Cancel{FlowId{1}});
  request(Mirror{FlowId{2}, kWeb});
  asked();
  EXPECT_THROW(Peer::connected(Protocol::kTcp, address), std::exception);
  guest.write("still");
  EXPECT_EQ(client.read(5), "still");
}

TEST_F(GatewayMirror, SendsTheLastAnswerOfAUdpPortThatCloses) {
  start_as(Scope::kNamespace);
  const Peer client = Peer::connected(Protocol::kUdp, mirror(1, {Protocol::kUdp, kWeb.address}));
  client.write("question");
  const auto [arrived, guest] = arrival();
  EXPECT_EQ(guest.take_datagram(), "question");

  kill(pid_, SIGSTOP);
  request(Cancel{FlowId{1}});
  guest.write("one");
  guest.write("two");
  kill(pid_, SIGCONT);
  EXPECT_EQ(client.take_datagram(), "one");
  EXPECT_EQ(client.take_datagram(), "two");
  EXPECT_FALSE(guest.receive());
}

TEST_F(GatewayMirror, DropsWhatIsBoundAfterItWasCancelled) {
  start_as(Scope::kNamespace);
  request(Mirror{FlowId{1}, kWeb});
  asked();
  request(Cancel{FlowId{1}});
  request(Mirror{FlowId{2}, kWeb});
  EXPECT_EQ(refusal_of(3, {}), EINVAL);
  const TransportAddress unwanted = grant(Protocol::kTcp);
  asked();
  EXPECT_THROW(Peer::connected(Protocol::kTcp, unwanted), std::exception);
  grant(Protocol::kTcp);
  EXPECT_EQ(answer_to(2), 0);
}

TEST_F(GatewayMirror, TellsTheUserOnlyWhatTheGuestIsNotTold) {
  start_as(Scope::kNamespace);
  for (const int error : {EADDRINUSE, EACCES, EAFNOSUPPORT, EINVAL}) {
    request(Mirror{FlowId{1}, kWeb});
    asked();
    binder_.send_message(Bound{error}).take();
    EXPECT_EQ(answer_to(1), error);
  }
  EXPECT_THAT(only_trouble(),
              HasSubstr("TCP port 127.0.0.1:80 on the host for the container: Inv"));
}

TEST_F(GatewayMirror, IsBoundedInNumber) {
  limits_.mirrors = 2;
  start_as(Scope::kNamespace);
  mirror(1, kWeb);
  mirror(2, kWeb);
  EXPECT_EQ(refusal_of(3, kWeb), ENOBUFS);
  EXPECT_THAT(only_trouble(), HasSubstr("over 2 open ports"));
  request(Cancel{FlowId{1}});
  mirror(4, kWeb);
}

TEST_F(GatewayMirror, IsAnsweredIfTheBinderGoes) {
  start_as(Scope::kNamespace);
  request(Mirror{FlowId{1}, kWeb});
  asked();
  binder_ = PacketSocket(UniqueFd());
  EXPECT_EQ(answer_to(1), ESHUTDOWN);
  EXPECT_TRUE(falls_idle());
}

}  // namespace
}  // namespace cordon::gateway::test
