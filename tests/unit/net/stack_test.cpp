// What the conformance tests cannot see: time, memory, scale and the uplink.
#include "netstack/endpoints/uplink.h"
#include "tests/unit/net/stack_fixture.h"

namespace cordon::net {
namespace {

constexpr TransportAddress kServer{kLoopback4, 80};
constexpr TransportAddress kRemote{IpAddress::v4(0xc0000201), 443};
constexpr IpAddress kOwn = IpAddress::v4(0x0a000002);

std::string pattern(size_t size) {
  std::string text(size, '\0');
  for (size_t index = 0; index < size; ++index) text[index] = static_cast<char>(index % 251);
  return text;
}

TEST_F(StackTest, CarriesBothWaysOverBothKindsOfAddress) {
  for (const IpAddress ip : {kLoopback4, IpAddress::v4(0x7f123456), kLoopback6}) {
    const TcpRef listener = listening({ip, 80});
    const TcpRef client = calling({ip, 80});
    const TcpRef server = accept(listener);
    EXPECT_EQ(server->remote(), client->local());
    write(*client, "question");
    client->end_sending();
    EXPECT_EQ(read(*server), "question");
    EXPECT_EQ(server->state(), TcpState::kCloseWait);
    write(*server, "answer");
    server->end_sending();
    EXPECT_EQ(read(*client), "answer");
    EXPECT_EQ(client->state(), TcpState::kClosed);
    EXPECT_TRUE(client->take_error().ok() && server->take_error().ok());
  }
}

// There is no timer to recover from a stall, so this tries many ways to fill and open a window.
TEST_F(StackTest, RandomReadsAndWritesNeverStall) {
  const std::string data = pattern(4 << 20);
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): each run is the same.
  const TcpRef listener = listening(kServer);
  for (const uint32_t buffer : {1U, 70'001U, 1U << 20}) {
    const TcpRef caller = tcp();
    for (const TcpRef& end : {caller, listener}) {
      end->configure({.send_buffer = buffer, .receive_buffer = buffer});
    }
    caller->connect(kServer).take();
    const std::array ends{caller, accept(listener)};
    std::array<size_t, 2> sent{};
    std::array<std::string, 2> got;
    while (got[0].size() < data.size() || got[1].size() < data.size()) {
      const size_t side = random() % 2;
      const size_t size = 1 + random() % (size_t{1} << random() % 20);
      if (random() % 200 == 0) {
        ends[side]->configure(
            {.send_buffer = buffer, .receive_buffer = static_cast<uint32_t>(size)});
      } else if (random() % 2 == 0) {
        sent[side] += write(*ends[side], std::string_view(data).substr(sent[side], size));
      } else {
        got[side] += read(*ends[side], size);
      }
      ASSERT_TRUE(ends[side]->unsent() == 0 || !ends[1 - side]->received().empty());
    }
    EXPECT_TRUE(got[0] == data && got[1] == data);
  }
}

TEST_F(StackTest, FullInBothDirectionsIsBoundedAndQuiet) {
  const TcpRef listener = listening(kServer);
  const TcpRef client = calling(kServer);
  const TcpRef server = accept(listener);
  const std::string data = pattern(2 << 20);
  const size_t taken = write(*client, data);
  write(*server, data);
  EXPECT_LE(taken, 512U << 10);
  EXPECT_LE(environment.memory().used(), (1U << 20) + 4096);
  EXPECT_EQ(environment.next_deadline(), Duration::forever());

  Changes changes = 0;
  client->observe([&](Changes more) { changes |= more; });
  client->end_sending();
  std::string got;
  while (!server->received().empty()) got += read(*server);
  EXPECT_TRUE(got == data.substr(0, taken));
  EXPECT_TRUE(server->has_peer_ended());
  EXPECT_NE(changes & kRoom, 0);
}

TEST_F(StackTest, PortsAndMemoryComeBackAtOnce) {
  const TcpRef listener = listening(kServer);
  const uint64_t before = environment.memory().used();
  for (int cycle = 0; cycle < 30'000; ++cycle) {
    const TcpRef client = calling(kServer);
    const TcpRef server = accept(listener);
    close(cycle % 2 == 0 ? client : server);
    close(cycle % 2 == 0 ? server : client);
  }
  EXPECT_EQ(environment.memory().used(), before);
}

TEST_F(StackTest, CallerWaitsForTheBacklogAndThenTimesOut) {
  const TcpRef listener = listening(kServer, 0);
  const std::array callers{calling(kServer), calling(kServer), calling(kServer), calling(kServer)};
  EXPECT_EQ(callers[1]->state(), TcpState::kSynSent);
  close(callers[1]);
  accept(listener);
  EXPECT_EQ(callers[2]->state(), TcpState::kEstablished);

  environment.advance(Duration::seconds(126));
  EXPECT_EQ(callers[3]->state(), TcpState::kSynSent);
  environment.advance(Duration::seconds(1));
  EXPECT_TRUE(callers[3]->take_error().failed_with(ETIMEDOUT));
  EXPECT_EQ(environment.next_deadline(), Duration::forever());
}

TEST_F(StackTest, ClosingAListenerTellsEveryCaller) {
  const TcpRef listener = listening(kServer, 0);
  const TcpRef answered = calling(kServer);
  const TcpRef waiting = calling(kServer);
  close(listener);
  EXPECT_TRUE(answered->take_error().failed_with(ECONNRESET));
  EXPECT_TRUE(waiting->take_error().failed_with(ECONNREFUSED));
}

TEST_F(StackTest, TwoStacksShareNothing) {
  listening(kServer);
  FakeEnvironment elsewhere;
  const auto other = Stack::create(elsewhere);
  const TcpRef caller = other->open_tcp(kAny4).take();
  caller->connect(kServer).take();
  EXPECT_TRUE(caller->take_error().failed_with(ECONNREFUSED));
  caller->close();
  EXPECT_EQ(calling(kServer)->state(), TcpState::kEstablished);
}

TEST_F(StackTest, NotesWhatWantedTheOutside) {
  EXPECT_TRUE(udp()->connect(kRemote).failed_with(ENETUNREACH));
  EXPECT_TRUE(tcp()->connect(kRemote).failed_with(ENETUNREACH));
  udp()->send({kLoopback4, 53}, {}, {}).take();
  EXPECT_EQ(environment.unreachable, (std::vector{kRemote, TransportAddress{kLoopback4, 53}}));
}

TEST_F(StackTest, CarriesTheLargestDatagramsAndEchoes) {
  for (const IpAddress ip : {kLoopback4, kLoopback6}) {
    const DatagramRef echo = ping(kAny6);
    std::string message = pattern(ip.is_v4() ? 65'515 : 65'495);
    message[0] = static_cast<char>(ip.is_v4() ? 8 : 128);
    message[1] = 0;
    echo->send({ip}, text_bytes(message), {}).take();
    ASSERT_NE(echo->next(), nullptr);
    EXPECT_TRUE(as_text(echo->next()->payload).substr(6) == message.substr(6));

    const DatagramRef self = udp(kAny6);
    self->bind({ip}).take();
    EXPECT_TRUE(
        self->send(self->local(), text_bytes(message).subspan(7), {}).failed_with(EMSGSIZE));
    self->send(self->local(), text_bytes(message).subspan(8), {}).take();
    ASSERT_NE(self->next(), nullptr);
    EXPECT_TRUE(as_text(self->next()->payload) == message.substr(8));
  }
}

class SmallStackTest : public StackTest {
 protected:
  static constexpr uint64_t kLimit = 2 << 20;
  SmallStackTest() : StackTest(kLimit) {}
};

TEST_F(SmallStackTest, RunningOutOfMemoryLosesNothing) {
  const TcpRef listener = listening(kServer);
  const std::string data = pattern(1 << 20);
  std::vector<std::array<TcpRef, 2>> pairs;
  std::vector<size_t> taken;
  while (pairs.size() < 32) pairs.push_back({calling(kServer), accept(listener)});
  taken.reserve(pairs.size());
  for (const auto& [client, server] : pairs) taken.push_back(write(*client, data));
  EXPECT_EQ(taken.back(), 0U);
  EXPECT_LE(environment.memory().used(), kLimit + (256 << 10));
  for (size_t index = 0; index < pairs.size(); ++index) {
    std::string got;
    while (!pairs[index][1]->received().empty()) got += read(*pairs[index][1]);
    EXPECT_TRUE(got == data.substr(0, taken[index]));
  }
}

TEST_F(SmallStackTest, SmallWritesCannotPassTheLimitEither) {
  const TcpRef listener = listening(kServer);
  const std::string page = pattern(4096);
  std::vector<TcpRef> clients;
  while (clients.size() < 64) {
    clients.push_back(calling(kServer));
    accept(listener);
    ASSERT_EQ(write(*clients.back(), page), page.size());
  }
  for (const TcpRef& client : clients) {
    while (write(*client, page) != 0) {
    }
  }
  EXPECT_LE(environment.memory().used(), kLimit + (256 << 10));
}

class UplinkTest : public StackTest, public Uplink {
 protected:
  ~UplinkTest() override {
    for (const FarEndRef& far_end : far_ends) far_end->endpoint().close();
    far_ends.clear();
  }

  [[nodiscard]] bool serves_loopback(TransportAddress address) const override {
    return address == kServer || address == TransportAddress{kOwn, 22};
  }
  void offer(FarEndRef far_end) override { far_ends.push_back(std::move(far_end)); }
  void forward(Protocol /*protocol*/, Datagram datagram) override {
    forwarded.push_back(std::move(datagram));
  }
  void note_started(const Service& service) override { services.push_back(service); }
  void note_stopped(const Service& service) override {
    EXPECT_EQ(std::erase(services, service), 1U);
  }

  std::vector<Service> services;
  std::vector<FarEndRef> far_ends;
  std::vector<Datagram> forwarded;
  std::unique_ptr<Door> door = stack->attach(
      {.addresses = {{kOwn, 24}}, .routes = {{{kAny4, 0}, IpAddress::v4(0x0a000001)}}}, *this);
};

TEST_F(UplinkTest, CallWaitsForTheUplinksWord) {
  const std::array callers{calling(kRemote), calling(kRemote), calling(kRemote)};
  ASSERT_EQ(far_ends.size(), 3U);
  EXPECT_EQ(callers[0]->state(), TcpState::kSynSent);
  EXPECT_EQ(far_ends[0]->endpoint().local(), kRemote);

  far_ends[0]->answer();
  write(*callers[0], "hello");
  EXPECT_EQ(read(far_ends[0]->endpoint()), "hello");

  far_ends[1]->refuse(Errno{EHOSTUNREACH});
  EXPECT_TRUE(callers[1]->take_error().failed_with(EHOSTUNREACH));

  close(callers[2]);
  far_ends[2]->answer();
  EXPECT_EQ(far_ends[2]->endpoint().state(), TcpState::kClosed);
}

TEST_F(UplinkTest, ListenerOnAnyAddressTakesNoCallToTheOutside) {
  const TcpRef listener = listening({kAny4, kRemote.port});
  calling(kRemote);
  EXPECT_TRUE(listener->accept().failed_with(EAGAIN));
  EXPECT_EQ(far_ends.size(), 1U);
}

TEST_F(UplinkTest, GuestsOwnLoopbackServerComesFirst) {
  calling(kServer);
  listening(kServer);
  EXPECT_EQ(calling(kServer)->state(), TcpState::kEstablished);
  EXPECT_TRUE(calling({kLoopback4, 81})->take_error().failed_with(ECONNREFUSED));
  EXPECT_EQ(far_ends.size(), 1U);
}

TEST_F(UplinkTest, CallFromOutsideNeverLeadsOutAgain) {
  const FarEndRef far_end = door->call({kLoopback4}, kServer).take();
  EXPECT_TRUE(far_end->endpoint().take_error().failed_with(ECONNREFUSED));
  EXPECT_TRUE(far_ends.empty());
  far_end->endpoint().close();
}

TEST_F(UplinkTest, RemoteHostThatNeverClosesIsGivenUp) {
  const TcpRef caller = calling(kRemote);
  far_ends[0]->answer();
  write(*caller, "last words");
  close(caller);
  environment.advance(Duration::seconds(60));
  EXPECT_EQ(far_ends[0]->endpoint().state(), TcpState::kClosed);
  EXPECT_EQ(read(far_ends[0]->endpoint()), "last words");
}

TEST_F(UplinkTest, HearsOfListenersAndOfBoundDatagramEndpoints) {
  const TcpRef listener = listening({kAny6, 80});
  const DatagramRef bound = udp();
  bound->bind({kLoopback4, 53}).take();
  udp()->connect(kRemote).take();
  ping()->bind({kAny4, 7}).take();
  EXPECT_EQ(services, (std::vector<Service>{{Protocol::kTcp, {kAny6, 80}},
                                            {Protocol::kUdp, {kLoopback4, 53}}}));
  listener->disconnect();
  close(bound);
  EXPECT_TRUE(services.empty());
}

TEST_F(UplinkTest, WithNoInterfaceItServesOnlyLoopback) {
  door.reset();
  door = stack->attach_to_loopback(*this);
  EXPECT_EQ(stack->interfaces().size(), 1U);
  EXPECT_TRUE(tcp()->connect(kRemote).failed_with(ENETUNREACH));
  calling(kServer);
  EXPECT_EQ(far_ends.size(), 1U);
}

TEST_F(UplinkTest, ServesAnAddressOfItsInterface) {
  EXPECT_TRUE(calling({kOwn, 23})->take_error().failed_with(ECONNREFUSED));
  calling({kOwn, 22});
  ASSERT_EQ(far_ends.size(), 1U);
  far_ends[0]->answer();
  EXPECT_EQ(far_ends[0]->endpoint().state(), TcpState::kEstablished);
}

TEST_F(UplinkTest, LongestPrefixWinsAndThenLowestMetric) {
  const auto ip = [](std::string_view text) { return IpAddress::parse(text).value(); };
  door->add_interface({.addresses = {{ip("10.8.0.2"), 24}, {ip("10.9.0.2"), 24}},
                       .routes = {{{ip("10.9.0.0"), 24}},
                                  {.destination = {kAny4, 0}, .metric = 5},
                                  {{ip("10.7.0.0"), 16}, ip("169.254.1.1")}}});
  EXPECT_EQ(stack->route(ip("10.9.0.9"))->source, ip("10.9.0.2"));
  EXPECT_EQ(stack->route(ip("10.7.0.9"))->source, ip("10.8.0.2"));
  EXPECT_EQ(stack->route(ip("10.7.0.9"))->router, ip("169.254.1.1"));
  // Its network has no route of its own.
  EXPECT_EQ(stack->route(ip("10.8.0.9"))->source, kOwn);
  EXPECT_TRUE(stack->route(ip("2001:db8::1")).failed_with(ENETUNREACH));
}

TEST_F(StackTest, FreePortsComeFromTheRangeThatIsSet) {
  const auto bind = [&] {
    const DatagramRef endpoint = udp();
    endpoint->configure({.first_port = 5000, .last_port = 5001});
    return endpoint->bind({kAny4}).ok() ? endpoint->local().port : 0;
  };
  EXPECT_EQ(bind() + bind(), 10001);
  EXPECT_EQ(bind(), 0);
}

TEST_F(UplinkTest, DatagramsGoOutAndComeBack) {
  const DatagramRef asker = udp();
  asker->connect(kRemote).take();
  asker->send(kRemote, text_bytes("ask"), {}).take();
  ASSERT_EQ(forwarded.size(), 1U);
  EXPECT_EQ(forwarded[0].envelope.source, asker->local());

  door->deliver(Protocol::kUdp, {kRemote, asker->local()}, text_bytes("reply"));
  ASSERT_NE(asker->next(), nullptr);
  EXPECT_EQ(as_text(asker->next()->payload), "reply");

  door->report(Protocol::kUdp, {Errno{ECONNREFUSED}, forwarded[0]});
  EXPECT_TRUE(asker->take_error().failed_with(ECONNREFUSED));

  door.reset();
  EXPECT_TRUE(asker->send(kRemote, {}, {}).failed_with(ENETUNREACH));
}

}  // namespace
}  // namespace cordon::net
