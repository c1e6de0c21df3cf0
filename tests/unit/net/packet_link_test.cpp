#include <netinet/ip_icmp.h>

#include "netstack/packet/discovery.h"
#include "netstack/packet/neighbours.h"
#include "tests/unit/net/packet_fixture.h"

namespace cordon::packet {
namespace {

using net::DatagramRef;

class PacketLinkTest : public PacketTest {
 protected:
  void send(const DatagramRef& from, std::string_view address, uint16_t port,
            std::string_view text) {
    from->send({ip(address), port}, text_bytes(text), {}).take();
    run(ms(10));
  }
  // Each datagram that waits, with a full stop after it.
  static std::string drain(const DatagramRef& endpoint) {
    std::string text;
    for (; endpoint->next() != nullptr; endpoint->drop_next()) {
      text.append(as_text(endpoint->next()->payload)) += '.';
    }
    return text;
  }
  void inject_all(const std::vector<FrameBytes>& frames) {
    for (const FrameBytes& frame : frames) inject(near, frame);
  }
  size_t answers_to(const FrameBytes& frame) {
    records = true;
    near.sent.clear();
    inject(near, frame);
    run(ms(1));
    return near.sent.size();
  }

  const net::Envelope stranger_to_53{{ip("10.0.0.9"), 999}, {ip("10.0.0.1"), 53}};
};

TEST(Checksum, MatchesTheExampleOfRfc1071) {
  const std::array<uint8_t, 8> bytes{0x00, 0x01, 0xf2, 0x03, 0xf4, 0xf5, 0xf6, 0xf7};
  EXPECT_EQ(Checksum().add(bytes_of(bytes)).sum(), 0xddf2);
  EXPECT_EQ(Checksum().add(bytes_of(bytes).first(3)).sum(), 0xf201);
}

TEST_F(PacketLinkTest, RefusesAnInterfaceThatCannotBe) {
  const auto error_with = [&](void (*change)(net::Interface&)) {
    net::Interface interface = describe(3);
    interface.name = "eth1";
    change(interface);
    return Link::attach(environment, *stack, interface, UniqueFd()).error().code;
  };
  EXPECT_EQ(error_with([](net::Interface& link) { link.name = "eth0"; }), EEXIST);
  EXPECT_EQ(error_with([](net::Interface& link) { link.name = "a/b"; }), EINVAL);
  EXPECT_EQ(error_with([](net::Interface& link) { link.mtu = 1000; }), EINVAL);
  EXPECT_EQ(error_with([](net::Interface& link) { link.hardware_address = {}; }), EINVAL);
  EXPECT_EQ(error_with([](net::Interface& link) { link.addresses[0].prefix = 33; }), EINVAL);
}

TEST_F(PacketLinkTest, DatagramsOfAnySizeArriveWhole) {
  const DatagramRef sender = udp_at(near, 999);
  const DatagramRef receiver = udp_at(far, 53);
  reordering = 300;
  for (const char* address : {"10.0.0.2", "fd00::2"}) {
    for (const size_t size : {0, 1, 1452, 1453, 1472, 1473, 65487}) {
      send(sender, address, 53, pattern(size));
      EXPECT_TRUE(drain(receiver) == pattern(size) + '.') << address << ' ' << size;
    }
  }
  run(seconds(31));
  EXPECT_EQ(environment.next_deadline(), Duration::forever());
}

TEST_F(PacketLinkTest, PingIsAnswered) {
  for (const auto& [address, request, reply] :
       {std::tuple("10.0.0.2", '\x08', '\0'), {"fd00::2", '\x80', '\x81'}}) {
    const DatagramRef pinger = ping(ip(address).is_v4() ? net::kAny4 : net::kAny6);
    const std::string rest = "\x01\x02" + pattern(3001);
    send(pinger, address, 0, request + std::string(5, '\0') + rest);
    const std::string answer = drain(pinger);
    ASSERT_GT(answer.size(), 6U);
    EXPECT_EQ(answer[0], reply);
    EXPECT_TRUE(answer.substr(6) == rest + '.');
  }
}

TEST_F(PacketLinkTest, ClosedPortRefusesADatagram) {
  for (const char* address : {"10.0.0.2", "fd00::2"}) {
    for (const size_t size : {1, 5000}) {
      const DatagramRef asker = udp(net::kAny6);
      asker->connect({ip(address), 53}).take();
      send(asker, address, 53, pattern(size));
      EXPECT_TRUE(asker->take_error().failed_with(ECONNREFUSED)) << address << ' ' << size;
    }
  }
}

TEST_F(PacketLinkTest, RefusalsAreRationed) {
  records = true;
  for (int count = 0; count < 100; ++count) inject_all(forge_udp(stranger_to_53, "x"));
  run(ms(1));
  EXPECT_EQ(near.sent.size(), 50U);
}

TEST_F(PacketLinkTest, SilentNeighbourIsReportedOnlyToWhoeverKeepsFaults) {
  const DatagramRef plain = udp();
  const DatagramRef curious = udp();
  plain->connect({ip("10.0.0.3"), 53}).take();
  curious->configure({.keeps_faults = true});
  send(plain, "10.0.0.3", 53, "x");
  send(curious, "10.0.0.3", 53, "lost");
  bool is_delivered = false;
  stack->await_delivery([&] { is_delivered = true; });
  EXPECT_GT(time_until([&] { return is_delivered; }), seconds(2));
  EXPECT_TRUE(plain->take_error().ok());
  EXPECT_TRUE(curious->take_error().failed_with(EHOSTUNREACH));
  EXPECT_EQ(as_text(curious->take_fault().value().datagram.payload), "lost");
}

TEST_F(PacketLinkTest, DatagramsAreCutToThePathsMtu) {
  const DatagramRef sender = udp();
  const DatagramRef receiver = udp_at(far, 53);
  records = true;
  send(sender, "10.0.0.2", 53, "x");
  inject(near, forge_error(near.sent.back(), ICMP_DEST_UNREACH, ICMP_FRAG_NEEDED, 68));
  EXPECT_EQ(stack->route(ip("10.0.0.2"))->mtu, net::kSmallestMtu);
  near.sent.clear();
  send(sender, "10.0.0.2", 53, pattern(1400));
  EXPECT_EQ(near.sent.size(), 3U);
  EXPECT_EQ(drain(receiver), "x." + pattern(1400) + '.');
}

TEST_F(PacketLinkTest, BroadcastNeedsLeaveAndReachesBothEnds) {
  const DatagramRef sender = udp();
  const std::array receivers{udp_at(near, 67), udp_at(far, 67)};
  EXPECT_TRUE(sender->send({ip("10.0.0.255"), 67}, {}, {}).failed_with(EACCES));
  EXPECT_TRUE(tcp()->connect({ip("10.0.0.255"), 80}).failed_with(ENETUNREACH));
  sender->configure({.broadcast = true});
  send(sender, "10.0.0.255", 67, "one");
  send(sender, "255.255.255.255", 67, "two");
  for (const DatagramRef& receiver : receivers) EXPECT_EQ(drain(receiver), "one.two.");
}

TEST_F(PacketLinkTest, FrameOfSeveralDatagramsIsCutUp) {
  const DatagramRef receiver = udp_at(near, 53);
  FrameBytes frame = forge_udp(stranger_to_53, "onetwo3").front();
  copy_bytes(frame, bytes_of(Offload{Offload::kNeedsChecksum, Offload::kCutUdp, 0, 3}));
  inject(near, frame);
  EXPECT_EQ(drain(receiver), "one.two.3.");
}

TEST_F(PacketLinkTest, HostsPortsAreLeftAloneUnlessAGuestHasThem) {
  const auto to = [&](uint16_t port) {
    return net::Envelope{stranger_to_53.source, {ip("10.0.0.1"), port}};
  };
  const auto answers_at = [&](uint16_t port) {
    return answers_to(forge_udp(to(port), "x").front()) +
           answers_to(forge(Segment{to(port), 1, 1, Segment::kSyn | Segment::kAck}));
  };
  EXPECT_EQ(answers_at(60999), 2U);
  EXPECT_EQ(answers_at(61000), 0U);
  EXPECT_EQ(answers_at(65535), 0U);
  const DatagramRef receiver = udp_at(near, 61000);
  listen_at(near, 61000);
  EXPECT_EQ(answers_at(61000), 1U);
  EXPECT_EQ(drain(receiver), "x.");
}

TEST_F(PacketLinkTest, RouterNeedNotLieInAnyNetwork) {
  near.interface.addresses = {{ip("10.5.5.5"), 32}};
  near.interface.routes = {{{ip("169.254.1.1"), 32}}, {{net::kAny4, 0}, ip("169.254.1.1")}};
  far.interface.addresses.push_back({ip("169.254.1.1"), 32});
  far.interface.routes.push_back({{ip("10.5.5.5"), 32}});
  plug_in(near);
  plug_in(far);
  const auto [client, server] = connect();
  EXPECT_EQ(server->remote().ip, ip("10.5.5.5"));
  EXPECT_EQ(stack->neighbours(stack->interfaces()[1]).at(0).address, ip("169.254.1.1"));
}

TEST_F(PacketLinkTest, EachInterfaceCarriesItsOwnNetwork) {
  Station second{stack.get(),
                 {"eth1",
                  1500,
                  {2, 0, 0, 0, 1, 1},
                  {{ip("10.1.0.1"), 24}},
                  {{{ip("10.1.0.0"), 24}}},
                  {{ip("10.1.0.2"), kStranger}}}};
  plug_in(second);
  const DatagramRef sender = udp();
  const DatagramRef receiver = udp_at(far, 53);
  send(sender, "10.1.0.2", 53, "second");
  send(sender, "10.0.0.2", 53, "first");
  EXPECT_EQ(drain(receiver), "first.");

  FrameBytes frame(100);
  host::read(second.socket.get(), frame).take();  // The announcement.
  frame.resize(host::read(second.socket.get(), frame).take());
  EXPECT_EQ(Frame::parse(frame)->destination, kStranger);
  EXPECT_EQ(packet_in(frame).value().envelope.source.ip, ip("10.1.0.1"));
  EXPECT_EQ(stack->interfaces()[2].sent.packets, 2U);
}

TEST_F(PacketLinkTest, NeighbourThatChangesItsAddressIsFoundAgain) {
  const DatagramRef sender = udp_at(near, 999);
  const DatagramRef receiver = udp_at(far, 53);
  const auto send_both = [&] {
    send(sender, "10.0.0.2", 53, "4");
    send(sender, "fd00::2", 53, "6");
    return drain(receiver);
  };
  EXPECT_EQ(send_both(), "4.6.");
  far.interface.hardware_address[4] = 1;
  plug_in(far);
  run(ms(10));
  EXPECT_EQ(send_both(), "4.6.");

  // This time its announcement is lost.
  far.interface.hardware_address[4] = 2;
  loss = 1000;
  plug_in(far);
  run(seconds(30));
  loss = 0;
  EXPECT_EQ(send_both(), "");
  EXPECT_EQ(send_both(), "4.6.");
}

TEST_F(PacketLinkTest, LostQuestionIsAskedAgain) {
  const DatagramRef receiver = udp_at(far, 53);
  loss = 1000;
  send(udp(), "10.0.0.2", 53, "x");
  loss = 0;
  run(seconds(1));
  EXPECT_EQ(drain(receiver), "x.");
}

TEST_F(PacketLinkTest, NeighboursAndWhatWaitsForThemAreBounded) {
  const DatagramRef sender = udp(net::kAny6);
  const uint64_t before = environment.memory().used();
  const std::string text = pattern(1400);
  for (size_t host = 10; host < 10 + 2 * Neighbours::kCapacity; ++host) {
    const IpAddress address =
        IpAddress::v6({0xfd00, 0, 0, 0, 0, 0, 0, static_cast<uint16_t>(host)});
    Discovery{true, {address, kStranger}, ip("fd00::1")}.write(
        {}, [&](Bytes frame) { inject(near, frame); });
  }
  EXPECT_EQ(stack->neighbours(stack->interfaces()[1]).size(), Neighbours::kCapacity);
  run(ms(10));
  for (uint16_t count = 0; count < 1000; ++count) {
    sender
        ->send({IpAddress::v6({0xfd00, 0, 0, 0, 0, 0, 1, static_cast<uint16_t>(count % 10)}), 53},
               text_bytes(text), {})
        .take();
  }
  EXPECT_LT(environment.memory().used() - before, 1300U << 10);
  run(seconds(4));
  const DatagramRef receiver = udp_at(far, 53);
  send(sender, "fd00::2", 53, "x");
  EXPECT_EQ(drain(receiver), "x.");
}

TEST_F(PacketLinkTest, FragmentsThatOverlapSpoilTheirPacketAndRepeatsDoNot) {
  const DatagramRef receiver = udp_at(near, 53);
  const std::string text = pattern(4000);
  const std::vector<FrameBytes> parts = forge_udp(stranger_to_53, text);
  inject_all({parts[2], parts[0], parts[0], parts[1]});
  EXPECT_TRUE(drain(receiver) == text + '.');

  const FrameBytes shorter_end = forge_udp(stranger_to_53, pattern(2000)).back();
  inject_all({parts[0], parts[2], shorter_end, parts[1]});
  EXPECT_EQ(drain(receiver), "");
}

TEST_F(PacketLinkTest, UnfinishedPacketsAreBoundedAndExpire) {
  const uint64_t before = environment.memory().used();
  for (uint32_t identifier = 0; identifier < 200; ++identifier) {
    inject(near, forge_udp(stranger_to_53, pattern(2000), identifier).back());
  }
  EXPECT_GT(environment.memory().used(), before);
  EXPECT_LT(environment.memory().used() - before, 5U << 20);
  run(seconds(30));
  EXPECT_EQ(environment.memory().used(), before);
}

TEST_F(PacketLinkTest, DropsWhatIsDamagedOrCannotHaveComeFromOutside) {
  const DatagramRef receiver = udp_at(near, 53);
  const FrameBytes good = forge_udp(stranger_to_53, "x").front();
  for (size_t index = sizeof(Offload) + 12; index < good.size(); ++index) {
    FrameBytes damaged = good;
    damaged[index] ^= std::byte{0x10};
    inject_all({damaged, FrameBytes(good.begin(), good.begin() + static_cast<ptrdiff_t>(index))});
  }
  for (const char* source : {"127.0.0.1", "10.0.0.1", "0.0.0.0", "224.0.0.1", "10.0.0.255"}) {
    inject_all(forge_udp({{ip(source), 999}, stranger_to_53.destination}, "x"));
  }
  inject_all(forge_udp({stranger_to_53.source, {net::kLoopback4, 53}}, "x"));
  inject_all(forge_udp({{ip("fd00::9"), 999}, {net::kLoopback6, 53}}, "x"));
  FrameBytes anothers = good;
  set_destination(anothers, far.interface.hardware_address);
  inject(near, anothers);
  EXPECT_EQ(drain(receiver), "");
  inject(near, good);
  EXPECT_EQ(drain(receiver), "x.");
}

// Real conversations, of which some frames are changed at random and vouched for, so that the
// changes get past the checksums.
class PacketMutationTest : public PacketTest {
 protected:
  static constexpr uint64_t kMemory = 8 << 20;

  PacketMutationTest() : PacketTest(kMemory) {}

  void mutate(FrameBytes& frame) {
    for (uint32_t count = 1 + random() % 3; count != 0; --count) {
      std::byte& byte = frame[random() % std::min<size_t>(frame.size(), 110)];
      byte = random() % 2 == 0 ? byte ^ std::byte{1} << random() % 8
                               : static_cast<std::byte>(random());
    }
    frame[0] = std::byte{Offload::kChecksumIsValid};
    const MutableBytes packet = std::span(frame).subspan(sizeof(Offload) + kEthernetHeaderSize);
    if (packet[0] == std::byte{0x45}) {
      Writer(packet.subspan(10)).u16(0);
      Writer(packet.subspan(10)).u16(Checksum().add(packet.first(20)).complement());
    }
    if (random() % 16 == 0) frame.resize(1 + random() % frame.size());
  }

  void converse(const char* address) {
    const TcpRef listener = listen_at(far, static_cast<uint16_t>(1 + random() % 60000));
    std::vector<TcpRef> ends{calling({ip(address), listener->local().port})};
    const auto datagrams = udp(net::kAny6);
    const auto pinger = ping(net::kAny6);
    datagrams->configure({.keeps_faults = true});
    const std::string text = (ip(address).is_v4() ? "\x08" : "\x80") + pattern(8000);
    for (int step = 0; step < 30; ++step) {
      if (listener->statistics().waiting_connections != 0) ends.push_back(accept(listener));
      const TcpRef& end = ends[random() % ends.size()];
      const std::string_view part = std::string_view(text).substr(0, 8 + random() % 7000);
      write(*end, part);
      read(*end);
      if (random() % 24 == 0) end->end_sending();
      if (step % 8 == 0)
        ignore(
            (step % 16 == 0 ? datagrams : pinger)->send({ip(address), 53}, text_bytes(part), {}));
      run(ms(random() % 8 == 0 ? 500 : 1));
    }
    close_all();
  }
};

TEST_F(PacketMutationTest, NothingAbortsOrIsKeptAndTheLinkStillWorks) {
  const uint64_t before = environment.memory().used();
  filter = [&](Station& from, FrameBytes& frame) {
    if (&from == &near && packet_in(frame) && random() % 32 == 0) {
      FrameBytes error = forge_error(frame, 1 + random() % 3, random() % 6, random() % 2000);
      if (random() % 2 == 0) mutate(error);
      inject(near, error);
    }
    if (random() % 4 == 0) mutate(frame);
    return true;
  };
  repetition = reordering = 100;
  for (int round = 0; round < 24; ++round) converse(round % 2 == 0 ? "10.0.0.2" : "fd00::2");
  filter = nullptr;
  run(seconds(1000));
  EXPECT_EQ(environment.next_deadline(), Duration::forever());
  EXPECT_LT(environment.memory().peak(), kMemory);
  EXPECT_LT(environment.memory().used() - before, 64U << 10);
  const auto [client, server] = connect();
  EXPECT_EQ(transfer(client, server, "still here"), "still here");
}

}  // namespace
}  // namespace cordon::packet
