#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "tests/unit/net/packet_fixture.h"

namespace cordon::packet {
namespace {

class PacketTcpTest : public PacketTest {
 protected:
  // The first `count` segments from `station` that have all of `flags`.
  void drop(Station& station, uint8_t flags, int count) {
    filter = [&station, flags, count](Station& from, FrameBytes& frame) mutable {
      const auto segment = segment_in(frame);
      return &from != &station || !segment || (segment->flags & flags) != flags || count-- <= 0;
    };
  }
  void cut_wire() { loss = 1000; }
  Duration time_until_closed(const TcpRef& endpoint) {
    return time_until([&] { return endpoint->state() == TcpState::kClosed; });
  }
  // As a peer would that has neither selective ACKs nor window scaling.
  void strip_options() {
    filter = [&](Station& /*from*/, FrameBytes& frame) {
      const auto segment = segment_in(frame);
      if (!segment || !segment->has(Segment::kSyn)) return true;
      Segment plain = *segment;
      plain.takes_blocks = false;
      plain.window_scale.reset();
      const net::MacAddress destination = Frame::parse(frame)->destination;
      frame = forge(plain);
      set_destination(frame, destination);
      return true;
    };
  }
};

TEST_F(PacketTcpTest, CarriesBothWaysInBothVersionsAndThenNeedsNoTimer) {
  const std::string text = pattern(300'000);
  for (const auto& [address, segment_size] : {std::pair("10.0.0.2", 1460U), {"fd00::2", 1440U}}) {
    const auto [client, server] = connect(address);
    EXPECT_EQ(client->statistics().segment_size, segment_size);
    EXPECT_EQ(server->remote(), client->local());
    EXPECT_TRUE(transfer(client, server, text) == text);
    is_virtual = !is_virtual;
    EXPECT_TRUE(transfer(server, client, text) == text);
  }
  run(seconds(2));
  EXPECT_EQ(environment.next_deadline(), Duration::forever());
}

TEST_F(PacketTcpTest, OnePercentLossCostsNoTimeouts) {
  const auto [client, server] = connect();
  const std::string text = pattern(1 << 20);
  loss = 10;
  const Duration start = environment.now();
  EXPECT_TRUE(transfer(client, server, text) == text);
  // Reno keeps about 12 segments on their way, so this takes 60 round trips of 2 ms.
  EXPECT_LT(environment.now() - start, ms(200));
}

TEST_F(PacketTcpTest, SurvivesAWireThatLosesRepeatsAndReorders) {
  const std::string text = pattern(100'000);
  for (uint32_t round = 1; round <= 6; ++round) {
    loss = repetition = reordering = 50;
    is_virtual = round == 5;
    if (round == 6) strip_options();
    const auto [client, server] = connect(round % 2 == 0 ? "10.0.0.2" : "fd00::2");
    ASSERT_EQ(write(*server, text), text.size());
    server->end_sending();
    ASSERT_TRUE(transfer(client, server, text) == text) << round;
    client->end_sending();
    std::string answer;
    run_until([&, &client = client] { return (answer += read(*client)).size() >= text.size(); });
    EXPECT_LT(time_until_closed(client) + time_until_closed(server), seconds(30)) << round;
    EXPECT_TRUE(answer == text) << round;
    EXPECT_TRUE(client->take_error().ok() && server->take_error().ok()) << round;
  }
}

TEST_F(PacketTcpTest, RepeatedAcksRepairALossForAPeerWithNoOptions) {
  strip_options();
  const auto [client, server] = connect();
  EXPECT_EQ(client->statistics().send_scale, 0);
  drop(near, Segment::kAck, 1);
  const std::string text = pattern(14'000);
  const Duration start = environment.now();
  EXPECT_TRUE(transfer(client, server, text) == text);
  EXPECT_EQ(environment.now() - start, delay * 3);
}

TEST_F(PacketTcpTest, BurstThatIsLostWholeIsProbedFor) {
  const auto [client, server] = connect();
  drop(near, Segment::kAck, 4);
  const Duration start = environment.now();
  EXPECT_EQ(transfer(client, server, pattern(5000)), pattern(5000));
  EXPECT_LT(environment.now() - start, ms(30));
}

TEST_F(PacketTcpTest, TimeoutStartsAt200MillisecondsAndDoubles) {
  const auto [client, server] = connect();
  drop(near, Segment::kPush, 2);
  const Duration start = environment.now();
  EXPECT_EQ(transfer(client, server, "x"), "x");
  EXPECT_GT(environment.now() - start, ms(600));
  EXPECT_LT(environment.now() - start, ms(620));
}

TEST_F(PacketTcpTest, HandshakeSurvivesTheLossOfEachSegment) {
  for (const auto& [station, flags] :
       {std::pair(&near, Segment::kSyn), {&far, Segment::kSyn}, {&near, Segment::kAck}}) {
    drop(*station, flags, 1);
    const Duration start = environment.now();
    const auto [client, server] = connect();
    EXPECT_GE(environment.now() - start, seconds(1));
    EXPECT_LT(environment.now() - start, ms(1100));
    EXPECT_EQ(transfer(client, server, "hello"), "hello");
  }
}

TEST_F(PacketTcpTest, CallFailsAsOnLinux) {
  const TcpRef refused = calling({ip("10.0.0.2"), 81});
  EXPECT_LT(time_until_closed(refused), ms(10));
  EXPECT_TRUE(refused->take_error().failed_with(ECONNREFUSED));
  for (const char* address : {"10.0.0.3", "fd00::3"}) {
    const TcpRef unheard = calling({ip(address), 80});
    EXPECT_EQ(time_until_closed(unheard), seconds(3));
    EXPECT_TRUE(unheard->take_error().failed_with(EHOSTUNREACH));
  }
  const TcpRef ignored = calling({ip("192.0.2.1"), 80});
  EXPECT_EQ(time_until_closed(ignored), seconds(127));
  EXPECT_TRUE(ignored->take_error().failed_with(ETIMEDOUT));
}

TEST_F(PacketTcpTest, CallIsNotAcceptedBeforeTheHandshakeIsOver) {
  const TcpRef listener = listen_at(far, 80);
  const uint64_t before = environment.memory().used();
  drop(near, Segment::kAck, 1000);
  const TcpRef client = calling({ip("10.0.0.2"), 80});
  run(seconds(10));
  EXPECT_EQ(client->state(), TcpState::kEstablished);
  EXPECT_TRUE(listener->accept().failed_with(EAGAIN));
  client->disconnect();
  run(seconds(54));
  EXPECT_LT(environment.memory().used(), before + 2048);
}

TEST_F(PacketTcpTest, CallersBeyondTheBacklogGetInLater) {
  const TcpRef listener = listen_at(far, 80, 1);
  for (int count = 0; count < 5; ++count) calling({ip("10.0.0.2"), 80});
  run(ms(500));
  EXPECT_EQ(listener->statistics().waiting_connections, 2U);
  int accepted = 0;
  EXPECT_TRUE(run_until([&] {
    while (listener->statistics().waiting_connections != 0) accepted += accept(listener) ? 1 : 0;
    return accepted == 5;
  }));
}

TEST_F(PacketTcpTest, CallsThatAreNeverFinishedAreBoundedAndMakeWay) {
  const TcpRef listener = listen_at(near, 80);
  const auto call_from = [&](uint16_t first, uint16_t count) {
    for (uint16_t port = first; port < first + count; ++port) {
      inject(near,
             forge(Segment{{{ip("10.0.0.9"), port}, {ip("10.0.0.1"), 80}}, 1, 0, Segment::kSyn}));
    }
  };
  call_from(1, 1024);
  const uint64_t full = environment.memory().used();
  call_from(2000, 100);
  EXPECT_EQ(environment.memory().used(), full);
  keep(far_stack->open_tcp(net::kAny4).take())->connect({ip("10.0.0.1"), 80}).take();
  EXPECT_TRUE(run_until([&] { return listener->statistics().waiting_connections == 1; }, ms(2500)));
}

TEST_F(PacketTcpTest, LostFinAndLostLastAckAreMadeUpFor) {
  const auto [client, server] = connect();
  drop(near, Segment::kFin, 1);
  client->end_sending();
  EXPECT_TRUE(run_until([&, &server = server] { return server->has_peer_ended(); }));
  run(ms(10));
  drop(near, Segment::kAck, 1);
  server->end_sending();
  EXPECT_LT(time_until_closed(client), ms(10));
  EXPECT_GT(time_until_closed(server), ms(190));
  EXPECT_TRUE(server->take_error().ok());
}

TEST_F(PacketTcpTest, NewCallReplacesAConnectionThatHasEnded) {
  const TcpRef listener = listen_at(far, 80);
  for (int round = 0; round < 2; ++round) {
    const TcpRef client = tcp();
    client->bind({net::kAny4, 5000}).take();
    client->connect({ip("10.0.0.2"), 80}).take();
    run(ms(10));
    close(accept(listener));
    run(ms(10));
    EXPECT_TRUE(client->has_peer_ended());
    close(client);
    run(ms(10));
  }
}

TEST_F(PacketTcpTest, CallGetsPastAPeerThatRemembersAnEarlierOne) {
  const auto [client, server] = connect();
  const TransportAddress own = client->local();
  drop(near, Segment::kReset, 1);
  client->disconnect();
  run(ms(10));
  client->bind(own).take();
  client->connect({ip("10.0.0.2"), 80}).take();
  EXPECT_LT(time_until_closed(client), ms(10));
  EXPECT_TRUE(client->take_error().failed_with(ECONNREFUSED));
  EXPECT_TRUE(server->take_error().failed_with(ECONNRESET));
}

TEST_F(PacketTcpTest, ClosedWindowHoldsTheWriterAndIsProbed) {
  is_virtual = true;
  const auto [client, server] = connect();
  const std::string text = pattern(1 << 20);
  std::string_view rest = text;
  const auto keep_writing = [&, &client = client] {
    rest.remove_prefix(write(*client, rest));
    return false;
  };
  client->configure({.send_buffer = 64 << 10});
  run_until(keep_writing, seconds(3600));
  EXPECT_EQ(client->state(), TcpState::kEstablished);
  EXPECT_EQ(client->room(), 0U);
  EXPECT_LE(server->received().size(), 256U << 10);

  drop(far, Segment::kAck, 1);
  std::string arrived = read(*server);
  EXPECT_LT(time_until([&, &server = server] { return !server->received().empty(); }),
            seconds(121));
  run_until([&, &server = server] {
    arrived += read(*server);
    return keep_writing() || arrived.size() == text.size();
  });
  EXPECT_TRUE(arrived == text);
}

TEST_F(PacketTcpTest, BuffersGrowToFillALongPath) {
  is_virtual = true;
  delay = ms(25);
  const auto [client, server] = connect();
  client->configure({.send_buffer_grows = true});
  const std::string text(8 << 20, 'x');
  const Duration start = environment.now();
  EXPECT_EQ(transfer(client, server, text).size(), text.size());
  // A window of 256 KiB would need 32 round trips.
  EXPECT_LT(environment.now() - start, delay * 2 * 20);
}

TEST_F(PacketTcpTest, FullPacketSocketHoldsDataBackAndLosesNone) {
  is_virtual = true;
  const auto [client, server] = connect();
  const std::string text = pattern(250'000);
  for (int count = 0; count < 4; ++count) transfer(client, server, text);
  run(ms(10));
  const uint32_t window = client->statistics().congestion_window;
  near.is_jammed = true;
  const net::DatagramRef filler = udp();
  for (int count = 0; count < 600; ++count)
    filler->send({ip("10.0.0.2"), 9}, text_bytes(pattern(1400)), {}).take();
  ASSERT_EQ(write(*client, text), text.size());
  run(seconds(5));
  EXPECT_EQ(client->statistics().retransmissions, 0);
  EXPECT_EQ(client->statistics().congestion_window, window);
  near.is_jammed = false;
  run(ms(50));
  EXPECT_TRUE(read(*server) == text);
}

TEST_F(PacketTcpTest, PeerThatIsGoneIsGivenUpAfterLinuxsTimes) {
  near.interface.neighbours = {{ip("10.0.0.2"), far.interface.hardware_address}};
  plug_in(near);
  const TcpRef writer = connect().near;
  const TcpRef orphan = connect().near;
  const TcpRef watcher = connect().near;
  watcher->configure({.keep_alive = {.enabled = 1, .idle = 20, .interval = 5, .count = 3}});
  run(seconds(100));
  ASSERT_EQ(watcher->state(), TcpState::kEstablished);

  cut_wire();
  const Duration start = environment.now();
  const auto closes_at = [&](const TcpRef& endpoint) {
    time_until_closed(endpoint);
    return (environment.now() - start).in_seconds();
  };
  write(*writer, "x");
  close(orphan);
  EXPECT_NEAR(closes_at(watcher), 25, 10);
  EXPECT_TRUE(watcher->take_error().failed_with(ETIMEDOUT));
  EXPECT_NEAR(closes_at(orphan), 103, 3);
  EXPECT_NEAR(closes_at(writer), 925, 5);
  EXPECT_TRUE(writer->take_error().failed_with(ETIMEDOUT));
}

TEST_F(PacketTcpTest, OrphanWaitsAMinuteForAFinAndNotForEverForRoom) {
  const TcpRef waiting = connect().near;
  close(waiting);
  EXPECT_EQ(time_until_closed(waiting).in_seconds(), 60);

  is_virtual = true;
  const TcpRef shut_out = connect().near;
  shut_out->configure({.send_buffer = 1 << 20});
  write(*shut_out, std::string(1 << 20, 'x'));
  close(shut_out);
  EXPECT_NEAR(time_until_closed(shut_out).in_seconds(), 103, 3);
}

TEST_F(PacketTcpTest, SegmentsShrinkToThePathsMtu) {
  filter = [&](Station& from, FrameBytes& frame) {
    const Frame parsed = Frame::parse(frame).value();
    if (&from != &near || parsed.payload.size() <= 1300) return true;
    inject(near, parsed.type == kIp4Frame
                     ? forge_error(frame, ICMP_DEST_UNREACH, ICMP_FRAG_NEEDED, 1300)
                     : forge_error(frame, ICMP6_PACKET_TOO_BIG, 0, 1300));
    return false;
  };
  const std::string text = pattern(50'000);
  for (const auto& [address, segment_size] : {std::pair("10.0.0.2", 1260U), {"fd00::2", 1240U}}) {
    const auto [client, server] = connect(address);
    const Duration start = environment.now();
    EXPECT_TRUE(transfer(client, server, text) == text);
    EXPECT_LT(environment.now() - start, ms(50));
    EXPECT_EQ(client->statistics().segment_size, segment_size);
    EXPECT_EQ(connect(address).near->statistics().segment_size, segment_size);
  }
  run(seconds(600));
  EXPECT_EQ(stack->route(ip("10.0.0.2"))->mtu, 1500U);
}

TEST_F(PacketTcpTest, SegmentsWithTheWrongNumbersChangeNothing) {
  const auto [client, server] = connect();
  records = true;
  transfer(server, client, "x");
  Segment next = segment_in(far.sent.back()).value();
  next.sequence += 1;
  next.data = text_bytes("forged");
  const auto try_with = [&](uint8_t flags, uint32_t sequence, uint32_t acknowledgement) {
    inject(near, forge(Segment{next.envelope, next.sequence + sequence,
                               next.acknowledgement + acknowledgement, flags, 0, next.data}));
  };
  try_with(Segment::kReset, 1, 0);
  try_with(Segment::kSyn, 0, 0);
  try_with(Segment::kAck, 0, 1);
  try_with(Segment::kAck, 0, 1U << 31);
  try_with(Segment::kAck | Segment::kFin, 1 << 20, 0);
  try_with(Segment::kFin, 0, 0);
  EXPECT_EQ(transfer(server, client, "true"), "true");
  EXPECT_EQ(transfer(client, server, "too"), "too");
  try_with(Segment::kReset, 4, 0);
  EXPECT_TRUE(client->take_error().failed_with(ECONNRESET));
}

TEST_F(PacketTcpTest, IcmpErrorEndsOnlyTheCallThatItQuotes) {
  records = true;
  const TcpRef caller = calling({ip("192.0.2.1"), 80});
  run(ms(10));
  Segment guess = segment_in(near.sent.back()).value();
  guess.sequence += 1000;
  inject(near, forge_error(forge(guess), ICMP_DEST_UNREACH, ICMP_NET_UNREACH));
  EXPECT_EQ(caller->state(), TcpState::kSynSent);
  inject(near, forge_error(near.sent.back(), ICMP_DEST_UNREACH, ICMP_NET_UNREACH));
  EXPECT_TRUE(caller->take_error().failed_with(ENETUNREACH));
}

TEST_F(PacketTcpTest, DeliveryWaitsForDataAndFinButNotForLaterWrites) {
  const auto [closed, reader] = connect();
  const TcpRef open = connect().near;
  write(*closed, "last words");
  drop(near, Segment::kFin, 1);
  run(ms(10));
  close(closed);
  int calls = 0;
  stack->await_delivery([&] { ++calls; });
  open->configure({.send_buffer = 400 << 10});
  write(*open, std::string(400 << 10, 'x'));
  EXPECT_GT(time_until([&] { return calls != 0; }), ms(190));
  EXPECT_TRUE(reader->has_peer_ended());
  EXPECT_NE(open->unsent(), 0U);
  run(seconds(1));
  EXPECT_EQ(calls, 1);
}

TEST_F(PacketTcpTest, ConnectionsEndWithTheirLink) {
  const TcpRef client = connect().near;
  write(*client, "x");
  stack->await_delivery([&] { near.link.reset(); });
  run(ms(10));
  EXPECT_TRUE(client->take_error().failed_with(ENETUNREACH));
  EXPECT_EQ(stack->interfaces().size(), 1U);
}

}  // namespace
}  // namespace cordon::packet
