// Clients of published ports.
#include "tests/unit/net/link_fixture.h"

namespace cordon::gateway {
namespace {

using namespace net;

constexpr uint16_t kPort = 6379;
constexpr TransportAddress kLocalClient{kLoopback4, 40000};
constexpr TransportAddress kRemoteClient{IpAddress::v4(0xcb007109), 40000};  // 203.0.113.9

class LinkArrival : public LinkTest {
 protected:
  End arrive(Protocol protocol, TransportAddress client) {
    return tell_with_socket(Arrived{protocol, client, kPort});
  }
  DatagramRef bound(TransportAddress address) {
    DatagramRef server = udp(address.ip.is_v4() ? kAny4 : kAny6);
    server->bind(address).take();
    return server;
  }
  // Has `server` answer a datagram, and returns where it seemed to come from.
  TransportAddress converse(const End& end, const DatagramRef& server) {
    put(end, Frame::kData, "question");
    const net::Datagram question = take_datagram(server);
    send_to(server, question.envelope.source, "answer");
    EXPECT_EQ(drain(end).data, "answer");
    EXPECT_TRUE(requests().empty());
    return question.envelope.source;
  }
};

TEST_F(LinkArrival, ComesToWhicheverAddressIsServed) {
  const struct {
    IpAddress client, listener, shown, reached;
  } cases[] = {
      {kLoopback4, kAny4, kLoopback4, kLoopback4},
      {kLoopback4, kAny6, kLoopback4, kLoopback4},
      {kLoopback4, kLoopback6, kLoopback6, kLoopback6},
      {kLoopback6, kLoopback4, kLoopback4, kLoopback4},
      {kLoopback4, kGuest4.address, kRouter4, kGuest4.address},
      {kRemoteClient.ip, kAny4, kRemoteClient.ip, kGuest4.address},
      {kRemoteClient.ip, kGuest6.address, kRouter6, kGuest6.address},
      // A remote client is never taken for a local one.
      {kRemoteClient.ip, kLoopback4, kRemoteClient.ip, kLoopback4},
      {kRemoteClient.ip, kLoopback6, kRouter6, kLoopback6},
  };
  for (const auto& [client, address, shown, reached] : cases) {
    SCOPED_TRACE(client.text() + " to " + address.text());
    const TcpRef listener = listening({address, kPort});
    const End end = arrive(Protocol::kTcp, {client, 40000});
    const TcpRef served = accept(listener);
    EXPECT_EQ(served->remote(), (TransportAddress{shown, 40000}));
    EXPECT_EQ(served->local().ip, reached);
    put(end, Frame::kData, "question");
    EXPECT_EQ(read(*served), "question");
    write(*served, "answer");
    EXPECT_EQ(drain(end).data, "answer");
    served->disconnect();
    close(served);
    close(listener);
  }
}

TEST_F(LinkArrival, IsTurnedAwayIfNothingIsServed) {
  for (const Protocol protocol : {Protocol::kTcp, Protocol::kUdp, Protocol{9}}) {
    const Output output = drain(arrive(protocol, kLocalClient));
    EXPECT_TRUE(output.closed && !output.ended);
  }
}

TEST_F(LinkArrival, WaitsForRoomInTheBacklog) {
  const TcpRef listener = listening({kAny4, kPort}, 0);
  const End first = arrive(Protocol::kTcp, kLocalClient);
  const End second = arrive(Protocol::kTcp, kLocalClient);
  put(second, Frame::kData, "early");
  put(second, Frame::kEnd);

  const TcpRef one = accept(listener);
  const TcpRef other = accept(listener);
  environment.run_ready();
  EXPECT_NE(one->remote(), other->remote());
  EXPECT_EQ(read(*other), "early");
  EXPECT_TRUE(other->has_peer_ended());
}

TEST_F(LinkArrival, OneThatWaitsIsResetIfTheListenerCloses) {
  const TcpRef listener = listening({kAny4, kPort}, 0);
  const End answered = arrive(Protocol::kTcp, kLocalClient);
  const End waiting = arrive(Protocol::kTcp, kRemoteClient);
  close(listener);
  EXPECT_TRUE(drain(answered).closed);
  EXPECT_TRUE(drain(waiting).closed);
}

TEST_F(LinkArrival, UdpClientsGetTheirAnswers) {
  const DatagramRef server = bound({kAny4, kPort});
  const End local = arrive(Protocol::kUdp, kLocalClient);
  const End remote = arrive(Protocol::kUdp, kRemoteClient);
  EXPECT_EQ(converse(local, server), kLocalClient);
  EXPECT_EQ(converse(remote, server), kRemoteClient);
}

TEST_F(LinkArrival, AUdpServerOnLoopbackCanAnswerARemoteClient) {
  const DatagramRef server = bound({kLoopback6, kPort});
  EXPECT_EQ(converse(arrive(Protocol::kUdp, kRemoteClient), server).ip, kLoopback6);
}

TEST_F(LinkArrival, AUdpClientIsNotShownAtAnAddressThatIsTaken) {
  const DatagramRef server = bound({kAny4, kPort});
  const DatagramRef bystander = bound(kLocalClient);
  const End one = arrive(Protocol::kUdp, kLocalClient);
  const End other = arrive(Protocol::kUdp, {IpAddress::v4(0x7f000002), kLocalClient.port});
  EXPECT_NE(converse(one, server), converse(other, server));
  EXPECT_EQ(bystander->next(), nullptr);
}

TEST_F(LinkArrival, AUdpClientOpensNoWayToTheHostsLoopback) {
  bound({kAny4, kPort});
  const End end = arrive(Protocol::kUdp, kLocalClient);
  EXPECT_EQ(error_of(calling(kLocalClient)), ECONNREFUSED);
  const DatagramRef stranger = udp();
  stranger->connect(kLocalClient).take();
  send_to(stranger, kLocalClient, "hello");
  EXPECT_EQ(error_of(stranger), ECONNREFUSED);
  EXPECT_TRUE(requests().empty());
}

}  // namespace
}  // namespace cordon::gateway
