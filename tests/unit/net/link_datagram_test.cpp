#include "netstack/gateway/link/datagram_flow.h"
#include "tests/unit/net/link_fixture.h"

namespace cordon::gateway {
namespace {

using net::DatagramRef;
using net::Protocol;

class LinkDatagram : public LinkTest {
 protected:
  using LinkTest::LinkTest;

  DatagramRef connected() {
    DatagramRef guest = udp();
    guest->connect(kServer).take();
    return guest;
  }
  static net::TransportAddress numbered(size_t number) {
    return {kServer.ip, static_cast<uint16_t>(1 + number)};
  }
};

TEST_F(LinkDatagram, EachSourceAndDestinationIsOneFlow) {
  const DatagramRef guest = udp();
  send_to(guest, kServer, "one");
  send_to(guest, kServer, "");
  const auto open = only_request<Open>();
  EXPECT_EQ(open.protocol, Protocol::kUdp);
  EXPECT_EQ(open.destination, kServer);
  const End end = tell_with_socket(Opened{open.id});
  send_to(guest, kServer, "three");
  EXPECT_EQ(drain(end).sizes, (std::vector<size_t>{3, 0, 5}));

  put(end, Frame::kData, "answer");
  const net::Datagram answer = take_datagram(guest);
  EXPECT_EQ(as_text(answer.payload), "answer");
  EXPECT_EQ(answer.envelope.source, kServer);

  send_to(guest, kResolver, "other destination");
  send_to(udp(), kServer, "other source");
  EXPECT_EQ(requests().size(), 2U);
}

TEST_F(LinkDatagram, OnlySoManyWaitForTheSocket) {
  const DatagramRef guest = udp();
  for (size_t count = 0; count < 2 * DatagramFlow::kMaxQueued; ++count)
    send_to(guest, kServer, "x");
  EXPECT_EQ(drain(grant()).sizes.size(), DatagramFlow::kMaxQueued);

  for (int count = 0; count < 20; ++count) send_to(guest, kResolver, std::string(60'000, 'x'));
  EXPECT_EQ(drain(grant()).sizes.size(), DatagramFlow::kMaxQueuedBytes / 60'000);
}

TEST_F(LinkDatagram, ABurstWaitsForRoomInOrder) {
  const DatagramRef guest = udp();
  send_to(guest, kServer, "");
  const End end = grant();
  std::string all;
  for (char letter = 'a'; letter <= 'g'; ++letter) {
    const std::string text(60'000, letter);
    send_to(guest, kServer, text);
    all += text;
  }
  EXPECT_TRUE(drain(end).data == all);
}

TEST_F(LinkDatagram, ErrorsComeBack) {
  const DatagramRef guest = connected();
  send_to(guest, kServer, "refused");
  tell(Failed{only_request<Open>().id, ECONNREFUSED});
  EXPECT_EQ(error_of(guest), ECONNREFUSED);

  send_to(guest, kServer, "again");
  const End end = grant();
  const int32_t code = EHOSTUNREACH;
  put(end, Frame::kError, as_text(bytes_of(code)));
  EXPECT_EQ(error_of(guest), EHOSTUNREACH);

  hang_up(control);
  EXPECT_EQ(error_of(guest), ENETUNREACH);
  send_to(guest, kServer, "too late");
  EXPECT_EQ(error_of(guest), ENETUNREACH);
}

TEST_F(LinkDatagram, AFlowThatTheGatewayHasJustClosedIsOpenedAgain) {
  const DatagramRef guest = connected();
  send_to(guest, kServer, "one");
  grant().reset();
  send_to(guest, kServer, "two");
  EXPECT_EQ(drain(grant()).data, "two");
  EXPECT_EQ(error_of(guest), 0);
}

TEST_F(LinkDatagram, APingsAnswerGetsItsIdentifierBack) {
  const DatagramRef guest = ping();
  guest->bind({net::kAny4, 0x1234}).take();
  send_to(guest, {kServer.ip, 7}, std::string_view("\x08\0\0\0\0\0\0\x01hello", 13));
  const auto open = only_request<Open>();
  EXPECT_EQ(open.protocol, Protocol::kPing);
  EXPECT_EQ(open.destination, net::TransportAddress{kServer.ip});

  const End end = tell_with_socket(Opened{open.id});
  EXPECT_TRUE(drain(end).data.ends_with("hello"));
  put(end, Frame::kData, std::string_view("\0\0\0\0\x77\x77\0\x01hello", 13));
  const net::Datagram answer = take_datagram(guest);
  EXPECT_EQ(as_text(answer.payload).substr(4), std::string_view("\x12\x34\0\x01hello", 9));
}

TEST_F(LinkDatagram, IdleFlowsGoAndLeaveNoTimer) {
  const DatagramRef guest = udp();
  send_to(guest, kServer, "");
  const End idle = grant();
  send_to(guest, kResolver, "");
  const End busy = grant();

  environment.advance(Duration::seconds(100));
  put(busy, Frame::kData, "still here");
  EXPECT_FALSE(drain(idle).closed);
  environment.advance(Duration::seconds(100));
  EXPECT_TRUE(drain(idle).closed);
  EXPECT_FALSE(drain(busy).closed);
  environment.advance(Duration::seconds(100));
  EXPECT_TRUE(drain(busy).closed);
  EXPECT_EQ(environment.next_deadline(), Duration::forever());
}

TEST_F(LinkDatagram, TheLeastRecentlyUsedMakesRoom) {
  const DatagramRef guest = udp();
  for (size_t count = 0; count < DatagramTable::kCapacity; ++count) {
    send_to(guest, numbered(count), "");
  }
  const std::vector<Request> opens = requests();
  ASSERT_EQ(opens.size(), DatagramTable::kCapacity);
  send_to(guest, numbered(0), "");
  send_to(guest, kResolver, "");

  const std::vector<Request> next = requests();
  ASSERT_EQ(next.size(), 2U);
  EXPECT_EQ(std::get<Cancel>(next[0]).id, std::get<Open>(opens[1]).id);
  EXPECT_EQ(std::get<Open>(next[1]).destination, kResolver);
}

TEST_F(LinkDatagram, TheyNeverCrowdOutTcp) {
  const DatagramRef guest = connected();
  for (size_t count = 0; count < kMaxFlows; ++count) send_to(guest, numbered(count), "");
  for (size_t count = 0; count < kMaxFlows; ++count) {
    ASSERT_EQ(calling(kServer)->state(), net::TcpState::kSynSent) << count;
  }
  send_to(guest, kServer, "");
  EXPECT_EQ(error_of(guest), ENOBUFS);
}

TEST_F(LinkDatagram, FinishWaitsForOneThatIsOpening) {
  const DatagramRef guest = udp();
  send_to(guest, kServer, "last words");
  close(guest);
  const FlowId id = only_request<Open>().id;
  tell(Finish{});
  EXPECT_TRUE(requests().empty());
  const End end = tell_with_socket(Opened{id});
  only_request<Finished>();
  EXPECT_EQ(drain(end).data, "last words");
}

class LinkDatagramWithFewDescriptors : public LinkDatagram {
 protected:
  LinkDatagramWithFewDescriptors() : LinkDatagram(1 << 30, 64) {}
};

TEST_F(LinkDatagramWithFewDescriptors, TheyLeaveMostToOthers) {
  const DatagramRef guest = udp();
  std::vector<End> ends;
  while (ends.size() < 20) {
    send_to(guest, numbered(ends.size()), "");
    ends.push_back(grant());
  }
  const auto is_open = [this](const End& end) { return !drain(end).closed; };
  EXPECT_EQ(std::count_if(ends.begin(), ends.end(), is_open), 8);
}

}  // namespace
}  // namespace cordon::gateway
