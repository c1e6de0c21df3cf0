#include "tests/unit/net/link_fixture.h"

namespace cordon::gateway {
namespace {

using net::TcpRef;
using net::TcpState;

// No part of it can be mistaken for another.
std::string pattern(size_t size) {
  std::string text;
  for (int number = 0; text.size() < size; ++number) {
    text += std::to_string(number);
    text.append(200, static_cast<char>('a' + number % 26));
  }
  text.resize(size);
  return text;
}

class LinkStream : public LinkTest {
 protected:
  using LinkTest::LinkTest;

  // Sends until the link takes no more, and says how much it took.
  size_t flood(const End& end, std::string_view text) {
    size_t sent = 0;
    while (sent < text.size()) {
      const std::string_view body = text.substr(sent, kMaxFrameBody);
      if (!end->send(Frame::kData, text_bytes(body)).ok()) break;
      sent += body.size();
      environment.run_ready();
    }
    return sent;
  }
  std::string read_all(const TcpRef& guest) {
    std::string text;
    for (; !guest->received().empty(); environment.run_ready()) text += read(*guest);
    return text;
  }

  const std::string much = pattern(3 << 20);
};

TEST_F(LinkStream, AddsEth0) {
  ASSERT_EQ(stack->interfaces().size(), 2U);
  EXPECT_EQ(stack->interfaces()[1].name, "eth0");
  EXPECT_EQ(stack->interfaces()[1].mtu, 1500U);
  EXPECT_EQ(stack->route(kServer.ip)->source, kGuest4.address);
  EXPECT_EQ(stack->route(*net::IpAddress::parse("2001:db8::1"))->router, kRouter6);
}

TEST_F(LinkStream, ConnectsOnlyWhenTheGatewayHas) {
  const TcpRef guest = calling(kServer);
  const auto open = only_request<Open>();
  EXPECT_EQ(open.protocol, net::Protocol::kTcp);
  EXPECT_EQ(open.destination, kServer);
  EXPECT_EQ(guest->state(), TcpState::kSynSent);

  const End end = tell_with_socket(Opened{open.id});
  EXPECT_EQ(guest->state(), TcpState::kEstablished);
  write(*guest, "question");
  EXPECT_EQ(drain(end).data, "question");
  put(end, Frame::kData, "answer");
  EXPECT_EQ(read(*guest), "answer");
  EXPECT_EQ(environment.next_deadline(), Duration::forever());
}

TEST_F(LinkStream, GivesTheGatewaysErrorIfItIsOne) {
  for (const auto& [sent, seen] : {std::pair(EHOSTUNREACH, EHOSTUNREACH),
                                   {0, ENETUNREACH},
                                   {512, ENETUNREACH},
                                   {EINPROGRESS, ENETUNREACH}}) {
    const TcpRef guest = calling(kServer);
    tell(Failed{only_request<Open>().id, sent});
    EXPECT_EQ(error_of(guest), seen);
  }
  EXPECT_TRUE(requests().empty());
}

TEST_F(LinkStream, FailsIfTheSocketDoesNotCome) {
  const TcpRef guest = calling(kServer);
  tell(Opened{only_request<Open>().id});
  EXPECT_EQ(error_of(guest), ENOBUFS);
}

TEST_F(LinkStream, CancelsWhenTheCallerGivesUp) {
  const TcpRef guest = calling(kServer);
  const FlowId id = only_request<Open>().id;
  close(guest);
  EXPECT_EQ(only_request<Cancel>().id, id);
  EXPECT_TRUE(drain(tell_with_socket(Opened{id})).closed);
}

TEST_F(LinkStream, OnlyTheGivenPartOfLoopbackLeadsOut) {
  EXPECT_EQ(error_of(calling({net::kLoopback4, 5433})), ECONNREFUSED);
  calling(kHostService);
  EXPECT_EQ(only_request<Open>().destination, kHostService);
}

TEST_F(LinkStream, EachSideCanEndFirst) {
  const TcpRef first = calling(kServer);
  End end = grant();
  first->end_sending();
  EXPECT_TRUE(drain(end).ended);
  put(end, Frame::kData, "late");
  put(end, Frame::kEnd);
  EXPECT_EQ(read(*first), "late");
  EXPECT_TRUE(first->has_peer_ended());
  EXPECT_EQ(error_of(first), 0);
  EXPECT_TRUE(drain(end).closed);

  const TcpRef second = calling(kServer);
  end = grant();
  put(end, Frame::kEnd);
  EXPECT_EQ(second->state(), TcpState::kCloseWait);
  write(*second, "late");
  close(second);
  const Output output = drain(end);
  EXPECT_EQ(output.data, "late");
  EXPECT_TRUE(output.ended && output.closed);
}

TEST_F(LinkStream, ASlowGatewayHoldsTheWriterBackAndGetsFullFrames) {
  const TcpRef guest = calling(kServer);
  const End end = grant();
  size_t written = write(*guest, much);
  EXPECT_LT(written, 1U << 20);
  EXPECT_EQ(guest->room(), 0U);

  Output all;
  while (all.data.size() < much.size()) {
    const Output output = drain(end);
    ASSERT_FALSE(output.data.empty());
    all.data += output.data;
    all.sizes.insert(all.sizes.end(), output.sizes.begin(), output.sizes.end());
    written += write(*guest, std::string_view(much).substr(written));
  }
  EXPECT_TRUE(all.data == much);
  EXPECT_GT(all.data.size() / all.sizes.size(), kMaxFrameBody * 3 / 4);
}

TEST_F(LinkStream, ASlowReaderHoldsTheGatewayBack) {
  const TcpRef guest = calling(kServer);
  const End end = grant();
  const uint64_t idle = environment.memory().used();
  size_t sent = flood(end, much);
  EXPECT_LT(sent, 1U << 20);
  EXPECT_LT(environment.memory().used(), idle + (1 << 20));

  std::string text;
  while (text.size() < much.size()) {
    ASSERT_FALSE(guest->received().empty());
    text += read(*guest, 50'000);
    environment.run_ready();
    sent += flood(end, std::string_view(much).substr(sent));
  }
  EXPECT_TRUE(text == much);
  EXPECT_LT(environment.memory().used(), idle + kMaxFrameBody / 4);
}

TEST_F(LinkStream, AResetComesAfterTheDataBeforeIt) {
  const TcpRef guest = calling(kServer);
  End end = grant();
  const size_t sent = flood(end, much);
  hang_up(end);
  write(*guest, "unheard");
  EXPECT_TRUE(read_all(guest) == much.substr(0, sent));
  EXPECT_EQ(error_of(guest), ECONNRESET);
}

TEST_F(LinkStream, AResetReachesAGuestThatOnlyWrites) {
  const TcpRef guest = calling(kServer);
  End end = grant();
  flood(end, much);
  write(*guest, much);
  hang_up(end);
  EXPECT_EQ(error_of(guest), ECONNRESET);
  EXPECT_FALSE(guest->received().empty());
}

TEST_F(LinkStream, WritingToAServerThatHasClosedGivesEpipe) {
  const TcpRef guest = calling(kServer);
  End end = grant();
  put(end, Frame::kEnd);
  hang_up(end);
  EXPECT_EQ(error_of(guest), 0);
  write(*guest, "unheard");
  EXPECT_EQ(error_of(guest), EPIPE);
}

TEST_F(LinkStream, TheGuestsResetComesAfterItsDataToo) {
  const TcpRef guest = calling(kServer);
  const End end = grant();
  const size_t written = write(*guest, much);
  const size_t acknowledged = written - guest->unsent();
  guest->disconnect();
  // A server that echoes would otherwise never read the rest.
  EXPECT_EQ(flood(end, much), much.size());
  const Output output = drain(end);
  EXPECT_TRUE(output.data == much.substr(0, acknowledged));
  EXPECT_TRUE(output.closed && !output.ended);
}

TEST_F(LinkStream, WhatTheGuestLeftIsGivenUpIfNobodyTakesIt) {
  for (const bool resets : {true, false}) {
    const TcpRef guest = calling(kServer);
    const End end = grant();
    write(*guest, much);
    if (resets) guest->disconnect();
    close(guest);
    if (!resets) environment.advance(Duration::seconds(60));
    EXPECT_GT(environment.memory().used(), 256U << 10);
    environment.advance(Duration::seconds(1));
    EXPECT_LT(environment.memory().used(), 256U << 10);
    const Output output = drain(end);
    EXPECT_TRUE(output.closed && !output.ended);
  }
}

TEST_F(LinkStream, AFrameThatMakesNoSenseResets) {
  for (const Frame frame : {Frame::kKeepAlive, Frame{200}}) {
    const TcpRef guest = calling(kServer);
    put(grant(), frame);
    EXPECT_EQ(error_of(guest), ECONNRESET);
  }
}

TEST_F(LinkStream, PassesKeepAliveOn) {
  const auto bodies = [](const KeepAliveBody& body) {
    return std::vector{std::string(as_text(bytes_of(body)))};
  };
  const TcpRef guest = calling(kServer);
  guest->configure({.keep_alive = {1, 30, 5, 3}});
  const End end = grant();
  EXPECT_EQ(drain(end).keep_alives, bodies({1, 30, 5, 3}));
  guest->configure({.keep_alive = {0, 30, 5, 3}});
  EXPECT_EQ(drain(end).keep_alives, bodies({0, 30, 5, 3}));
  guest->disconnect();
  EXPECT_TRUE(drain(end).keep_alives.empty());
}

TEST_F(LinkStream, EverythingFailsWhenTheGatewayDies) {
  const TcpRef connected = calling(kServer);
  const End end = grant();
  const TcpRef connecting = calling(kServer);
  hang_up(control);
  EXPECT_EQ(error_of(connected), ECONNRESET);
  EXPECT_EQ(error_of(connecting), ENETUNREACH);
  EXPECT_EQ(error_of(calling(kServer)), ENETUNREACH);

  listening({net::kLoopback4, 80});
  EXPECT_EQ(calling({net::kLoopback4, 80})->state(), TcpState::kEstablished);
}

TEST_F(LinkStream, RequestsWaitInOrderUpToTheLimitOfFlows) {
  std::vector<TcpRef> guests;
  while (guests.size() < kMaxFlows) guests.push_back(calling(kServer));
  EXPECT_EQ(error_of(calling(kServer)), ENOBUFS);

  const std::vector<Request> all = requests();
  ASSERT_EQ(all.size(), kMaxFlows);
  EXPECT_TRUE(std::is_sorted(all.begin(), all.end(), [](const auto& one, const auto& other) {
    return std::get<Open>(one).id < std::get<Open>(other).id;
  }));
  close(guests.back());
  EXPECT_EQ(calling(kServer)->state(), TcpState::kSynSent);
}

TEST_F(LinkStream, CallsThatAreGivenUpDoNotPileUp) {
  for (size_t count = 0; count < 3 * kMaxFlows; ++count) close(calling(kServer));
  EXPECT_LT(requests().size(), 2 * kMaxFlows);
}

TEST_F(LinkStream, FinishesAtOnceIfNothingIsOwed) {
  calling(kServer);
  const End end = grant();
  tell(Finish{});
  only_request<Finished>();
  EXPECT_EQ(error_of(calling(kServer)), ENETUNREACH);
}

TEST_F(LinkStream, AGatewayThatHasFinishedLeavesUnnoticed) {
  const TcpRef guest = calling(kServer);
  End end = grant();
  tell(Finish{});
  only_request<Finished>();
  hang_up(end);
  hang_up(control);
  write(*guest, "unheard");
  EXPECT_EQ(guest->state(), TcpState::kEstablished);
}

TEST_F(LinkStream, FinishesWhenAllThatWasWrittenIsInTheSocket) {
  const TcpRef guest = calling(kServer);
  const End end = grant();
  const size_t written = write(*guest, much);
  close(guest);
  tell(Finish{});
  EXPECT_TRUE(requests().empty());

  const Output output = drain(end);
  EXPECT_TRUE(output.data == much.substr(0, written));
  EXPECT_TRUE(output.ended);
  only_request<Finished>();
}

TEST_F(LinkStream, FinishesEvenIfAWriterNeverStops) {
  const TcpRef guest = calling(kServer);
  const End end = grant();
  const size_t written = write(*guest, much);
  guest->observe([&](net::Changes) { write(*guest, much); });
  tell(Finish{});

  std::vector<std::byte> buffer(kMaxFrameBody);
  size_t taken = 0;
  while (requests().empty()) {
    taken += end->receive(buffer)->body.size();
    ASSERT_LT(taken, 2 * written);
  }
  guest->observe(nullptr);
  for (auto rest = end->receive(buffer); rest.ok(); rest = end->receive(buffer)) {
    taken += rest->body.size();
  }
  EXPECT_GE(taken, written);
}

class LinkStreamWithLittleMemory : public LinkStream {
 protected:
  LinkStreamWithLittleMemory() : LinkStream(400 << 10) {}
};

TEST_F(LinkStreamWithLittleMemory, ADownloadArrivesWhole) {
  const TcpRef guest = calling(kServer);
  const End end = grant();
  std::string text;
  for (size_t sent = 0; text.size() < much.size();) {
    sent += flood(end, std::string_view(much).substr(sent));
    ASSERT_FALSE(guest->received().empty());
    text += read_all(guest);
  }
  EXPECT_TRUE(text == much);
}

TEST_F(LinkStreamWithLittleMemory, InputThatCannotBeHeldResets) {
  const TcpRef guest = calling(kServer);
  const End end = grant();
  const Charge all = Charge::of(environment.memory(), environment.memory().left()).take();
  put(end, Frame::kData, "no room");
  EXPECT_EQ(error_of(guest), ECONNRESET);
}

}  // namespace
}  // namespace cordon::gateway
