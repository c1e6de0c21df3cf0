// The link of a container: the host's ports that it asks for, and their clients.
#include <gmock/gmock.h>

#include "tests/unit/net/link_fixture.h"

namespace cordon::gateway {
namespace {

using namespace net;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr uint16_t kPort = 6379;
constexpr IpAddress kOwn = IpAddress::v4(0xc0000202);                  // 192.0.2.2
constexpr TransportAddress kClient{IpAddress::v4(0xcb007109), 40000};  // 203.0.113.9

HostPort tcp_port(IpAddress ip) { return {Protocol::kTcp, {ip, kPort}}; }

class LinkMirror : public LinkTest {
 protected:
  void attach(Scope scope) {
    link.reset();
    auto [near, far] = PacketSocket::create_pair().take();
    control.emplace(std::move(far));
    Link::Options options{.scope = scope, .on_mirrored = [this] { ++answers; }};
    if (scope == Scope::kNamespace) {
      options.interfaces = {
          {.name = "wan", .mtu = 1500, .addresses = {{kOwn, 24}}, .routes = {{{kAny4, 0}}}}};
    }
    link = Link::attach(environment, *stack, std::move(near), std::move(options)).take();
  }
  std::vector<HostPort> asked() {
    std::vector<HostPort> ports;
    for (const Request& request : requests()) ports.push_back(std::get<Mirror>(request).port);
    return ports;
  }

  int answers = 0;
};

TEST_F(LinkMirror, IsNotAskedForUnderAPolicy) {
  listening({kAny4, kPort});
  EXPECT_THAT(requests(), IsEmpty());
}

TEST_F(LinkMirror, BesidePacketLinksIsForTcpOnLoopback) {
  attach(Scope::kLoopback);
  udp()->bind({kAny4, kPort}).take();
  listening({kAny6, kPort});
  EXPECT_THAT(asked(), ElementsAre(tcp_port(kLoopback6), tcp_port(kLoopback4)));
}

TEST_F(LinkMirror, BesidePacketLinksOnlyTheResolverLeadsOut) {
  attach(Scope::kLoopback);
  EXPECT_EQ(error_of(calling({kLoopback4, 53})), ECONNREFUSED);
  calling(kEngineResolver);
  EXPECT_EQ(only_request<Open>().destination, kEngineResolver);
}

TEST_F(LinkMirror, LastsUntilTheLastOfItsServicesStops) {
  attach(Scope::kNamespace);
  const Service wide{Protocol::kTcp, {kAny4, kPort}};
  const Service narrow{Protocol::kTcp, {kOwn, kPort}};
  const TcpRef listener = listening(wide.address);
  link->reserve(wide);
  link->reserve(narrow);
  const auto mirror = only_request<Mirror>();
  EXPECT_EQ(mirror.port, tcp_port(kAny4));
  close(listener);
  link->release(wide);
  EXPECT_THAT(requests(), IsEmpty());
  link->release(narrow);
  EXPECT_EQ(only_request<Cancel>().id, mirror.id);
}

TEST_F(LinkMirror, FailsTheGuestOnlyAsTheHostWould) {
  const Service service{Protocol::kTcp, {kLoopback4, kPort}};
  const auto outcome = [&](Scope scope, int error) {
    attach(scope);
    link->reserve(service);
    EXPECT_TRUE(link->status(service).failed_with(EAGAIN));
    tell(Mirrored{only_request<Mirror>().id, error});
    return link->status(service);
  };
  EXPECT_TRUE(outcome(Scope::kNamespace, 0).ok());
  EXPECT_TRUE(outcome(Scope::kNamespace, EADDRINUSE).failed_with(EADDRINUSE));
  EXPECT_TRUE(outcome(Scope::kNamespace, EAFNOSUPPORT).ok());
  EXPECT_TRUE(outcome(Scope::kLoopback, EADDRINUSE).ok());
  EXPECT_EQ(answers, 4);
}

TEST_F(LinkMirror, IsNotWaitedForOnceTheGatewayHasGone) {
  attach(Scope::kNamespace);
  const Service service{Protocol::kUdp, {kAny4, kPort}};
  link->reserve(service);
  hang_up(control);
  EXPECT_EQ(answers, 1);
  EXPECT_TRUE(link->status(service).ok());
}

TEST_F(LinkMirror, ShowsAClientAsItIs) {
  attach(Scope::kNamespace);
  const TcpRef listener = listening({kAny4, kPort});
  // The second is an address that the host has gained since.
  for (const IpAddress& called : {kOwn, IpAddress::v4(0x0a000001)}) {
    const End end = tell_with_socket(Arrived{Protocol::kTcp, kClient, kPort, called});
    const TcpRef served = accept(listener);
    EXPECT_EQ(served->remote(), kClient);
    EXPECT_EQ(served->local().ip, kOwn);
    served->disconnect();
  }
}

TEST_F(LinkMirror, BringsNoOtherAddressToLoopback) {
  attach(Scope::kNamespace);
  const TcpRef listener = listening({kLoopback4, kPort});
  for (const IpAddress& called : {kOwn, IpAddress::v4(0x0a000001)}) {
    EXPECT_TRUE(drain(tell_with_socket(Arrived{Protocol::kTcp, kClient, kPort, called})).closed);
  }
  EXPECT_TRUE(listener->accept().failed_with(EAGAIN));
}

TEST_F(LinkMirror, InANamespaceTheGuestsOwnListenerComesFirst) {
  attach(Scope::kNamespace);
  for (const IpAddress& ip : {kOwn, kLoopback4}) {
    calling({ip, kPort});
    EXPECT_EQ(only_request<Open>().destination, (TransportAddress{ip, kPort}));
    listening({ip, kPort});
    EXPECT_EQ(calling({ip, kPort})->state(), TcpState::kEstablished);
    EXPECT_THAT(asked(), ElementsAre(tcp_port(ip)));
  }
}

}  // namespace
}  // namespace cordon::gateway
