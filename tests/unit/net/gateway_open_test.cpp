// How flows are opened: requests, the policy, names, sites and the proxy.

#include <sys/socket.h>

#include <gmock/gmock.h>

#include "tests/unit/net/gateway_fixture.h"

namespace cordon::gateway::test {
namespace {

using Reason = Refusal::Reason;
using testing::HasSubstr;

constexpr bool kReset = true;

std::string get(std::string_view site) {
  return "GET / HTTP/1.1\r\nHost: " + std::string(site) + "\r\n\r\n";
}

// A listener whose queue is full, so that a connection to it stays pending.
struct Stalled {
  explicit Stalled(const TransportAddress& address = {net::kLoopback4})
      : listener(Peer::bound(Protocol::kTcp, address)) {
    listen(listener.fd(), 0);
    first = Peer::connected(Protocol::kTcp, listener.address());
  }

  Peer listener;
  Peer first;
};

using GatewayRequests = GatewayTest;

TEST_F(GatewayRequests, ARefusalReachesNoServerAndIsReportedOnce) {
  const Peer server = Peer::bound(Protocol::kTcp);
  allow("127.0.0.2");
  start();
  for (const Protocol protocol : {Protocol::kTcp, Protocol::kTcp, Protocol::kUdp}) {
    EXPECT_TRUE(try_open(protocol, server.address()).failed_with(ECONNREFUSED));
  }
  EXPECT_FALSE(server.is_readable());
  const Refusal refusal = only_refusal();
  EXPECT_EQ(refusal.reason, Reason::kPrivate);
  EXPECT_EQ(refusal.destination, server.address());
}

TEST_F(GatewayRequests, TheHostsOwnErrorIsPassedOnWithoutAReport) {
  const Peer server = Peer::bound(Protocol::kTcp);
  const Peer not_listening = Peer::connected(Protocol::kTcp, server.address());
  start();
  EXPECT_TRUE(try_open(Protocol::kTcp, not_listening.address()).failed_with(ECONNREFUSED));
  EXPECT_TRUE(reports().empty());
}

TEST_F(GatewayRequests, MalformedOnesAreAnsweredOrSkipped) {
  const Peer server = Peer::bound(Protocol::kTcp);
  config_.policy.allow_host_port(server.address().port);
  start();
  EXPECT_TRUE(try_open(Protocol{9}, server.address()).failed_with(EPROTONOSUPPORT));
  EXPECT_TRUE(try_open(Protocol::kPing, server.address()).failed_with(EINVAL));
  EXPECT_TRUE(try_open(Protocol::kTcp, {net::kLoopback4}).failed_with(ECONNREFUSED));
  for (const std::string& junk : {pattern(0), pattern(3), pattern(5000)}) {
    ASSERT_TRUE(control_.send(Frame::kData, text_bytes(junk)).ok());
  }
  request(Cancel{FlowId{12345}});
  EXPECT_TRUE(try_open(Protocol::kTcp, server.address()).ok());
  EXPECT_THAT(only_trouble(), HasSubstr("malformed"));
}

TEST_F(GatewayRequests, DescriptorsFromTheSentryAreNotKept) {
  start();
  ASSERT_TRUE(falls_idle());
  const size_t before = descriptor_count();
  ASSERT_TRUE(control_.send_message(Request(Cancel{}), STDERR_FILENO).ok());
  ASSERT_TRUE(falls_idle());
  EXPECT_EQ(descriptor_count(), before);
}

TEST_F(GatewayRequests, APendingOpenHoldsItsIdAndItsPlaceUntilItIsCancelled) {
  const Stalled server;
  limits_.flows = 1;
  start();
  const Open pending{FlowId{1000}, Protocol::kTcp, server.listener.address()};
  request(pending);
  request(pending);
  EXPECT_EQ(std::get<Failed>(notice().body).error, EEXIST);
  EXPECT_TRUE(try_open(Protocol::kUdp, kResolver).failed_with(ENOBUFS));
  request(Cancel{pending.id});
  EXPECT_TRUE(try_open(Protocol::kUdp, kResolver).ok());
}

TEST_F(GatewayRequests, ASentryThatNeverReadsIsNotHeardAndLosesNoAnswer) {
  const Peer server = Peer::bound(Protocol::kTcp);
  limits_.flows = 8;
  start();
  const auto [guest, peer] = connect(server);
  uint64_t sent = 0;
  do {
    while (control_.send_message(Request(Open{FlowId{sent}, Protocol{9}})).ok()) {
      ASSERT_LT(++sent, 1'000'000U);
    }
    ASSERT_TRUE(falls_idle());
  } while (control_.send_message(Request(Cancel{})).ok());

  guest.write("flows go on");
  EXPECT_EQ(peer.read(11), "flows go on");
  for (uint64_t id = 0; id < sent; ++id) ASSERT_EQ(std::get<Failed>(notice().body).id, FlowId{id});
}

TEST_F(GatewayRequests, OpensAreServedBetweenFinishAndFinished) {
  const Peer server = Peer::bound(Protocol::kUdp);
  start();
  ASSERT_TRUE(launcher_.send({}).ok());
  ASSERT_TRUE(std::holds_alternative<Finish>(notice().body));
  const GuestEnd guest = open(Protocol::kUdp, server.address());
  guest.write("last words");
  request(Finished{});
  EXPECT_EQ(wait_for_exit(), 0);
  EXPECT_EQ(server.take_datagram(), "last words");
}

using GatewayNames = GatewayTest;

TEST_F(GatewayNames, ReportsAreNotRepeatedAndTheLastSaysThatMoreWereLeftOut) {
  start();
  const GuestEnd flow = open(Protocol::kUdp, kResolver);
  const std::string parent = "." + std::string(63, 'a') + "." + std::string(63, 'b') + ".test";
  for (size_t index = 0; index < 2 * kMaxReports; ++index) {
    for (const uint8_t type : {1, 28}) {
      flow.write(dns_query(std::to_string(index) + parent, type));
      EXPECT_EQ(flow.take_datagram().at(3) & 0xf, 3);  // NXDOMAIN
    }
  }
  const std::vector<Report> all = reports();
  ASSERT_EQ(all.size(), kMaxReports);
  for (size_t index = 0; index + 1 < all.size(); ++index) {
    EXPECT_EQ(std::get<Refusal>(all[index]).name, std::to_string(index) + parent);
  }
  EXPECT_THAT(std::get<Trouble>(all.back()).text, HasSubstr("not shown"));
}

TEST_F(GatewayNames, QueriesOverTcpMayBeSplitAndJoined) {
  hosts_ = "192.0.2.1 one.test\n192.0.2.2 two.test\n";
  allow("one.test");
  allow("two.test");
  start();
  const auto framed = [](const std::string& message) {
    return std::string{0, static_cast<char>(message.size())} + message;
  };
  const std::string queries = framed(dns_query("one.test")) + framed(dns_query("two.test"));
  const GuestEnd flow = open(Protocol::kTcp, kResolver);
  flow.write(queries.substr(0, 1));
  flow.write(queries.substr(1, 5));
  flow.write(queries.substr(6));
  flow.send(Frame::kEnd);
  const Stream answers = flow.read_all();
  EXPECT_FALSE(answers.is_reset);
  const size_t size = 2 + answers.data.at(1);
  ASSERT_EQ(answers.data.size(), 2 * size);
  EXPECT_EQ(answers.data.substr(size - 4, 4), as_text(ip("192.0.2.1").bytes()));
  EXPECT_EQ(answers.data.substr(2 * size - 4), as_text(ip("192.0.2.2").bytes()));

  const GuestEnd junk = open(Protocol::kTcp, kResolver);
  junk.write(framed("?"));
  EXPECT_EQ(junk.read_all(), (Stream{"", kReset}));
}

TEST_F(GatewayNames, AnAnswerMayOutliveItsFlow) {
  in_own_network([&] {
    config_.proxy = Proxy{"127.0.0.1", 1};  // With one, a lookup is soon given up.
    allow("*.test");
    start();
    const std::string query = dns_query("slow.test");
    {
      const GuestEnd datagrams = open(Protocol::kUdp, kResolver);
      const GuestEnd stream = open(Protocol::kTcp, kResolver);
      datagrams.write(query);
      stream.write(std::string{0, static_cast<char>(query.size())} + query);
      ASSERT_TRUE(falls_idle());
    }
    EXPECT_TRUE(kStandIns.contains(look_up("slow.test")));
  });
}

TEST_F(GatewayNames, ANameOpensItsOwnAddressesAndPorts) {
  in_own_network([&] {
    const Peer server = Peer::bound(Protocol::kTcp, {ip("192.0.2.1"), 80});
    hosts_ = "192.0.2.1 site.test\n";
    allow("site.test:80");
    allow("site.test:443");
    start();
    const auto reason = [&](Protocol protocol, const char* address, uint16_t port) {
      EXPECT_TRUE(try_open(protocol, {ip(address), port}).failed_with(ECONNREFUSED));
      return only_refusal().reason;
    };
    EXPECT_EQ(reason(Protocol::kTcp, "192.0.2.1", 80), Reason::kAddress);
    EXPECT_EQ(look_up("site.test"), ip("192.0.2.1"));
    EXPECT_EQ(reason(Protocol::kTcp, "192.0.2.2", 80), Reason::kAddress);
    EXPECT_EQ(reason(Protocol::kTcp, "192.0.2.1", 81), Reason::kPort);
    EXPECT_EQ(reason(Protocol::kPing, "192.0.2.1", 0), Reason::kPort);
    EXPECT_EQ(reason(Protocol::kUdp, "192.0.2.1", 443), Reason::kUnchecked);
    EXPECT_FALSE(server.is_readable());
    EXPECT_TRUE(try_open(Protocol::kTcp, server.address()).ok());
  });
}

TEST_F(GatewayNames, AConnectionMayAskOnlyForSitesThatLedToItsAddress) {
  in_own_network([&] {
    const Peer server = Peer::bound(Protocol::kTcp, {ip("192.0.2.1"), 80});
    hosts_ = "192.0.2.1 a.test b.test\n192.0.2.2 elsewhere.test\n";
    allow("*.test");
    start();
    for (const char* name : {"a.test", "b.test", "elsewhere.test"}) look_up(name);
    const auto [guest, peer] = connect(server);
    for (const std::string& request : {get("a.test"), get("b.test")}) {
      for (const char byte : request) guest.write({&byte, 1});
      EXPECT_EQ(peer.read_header(), request);
    }
    guest.write(get("elsewhere.test").substr(0, 20));
    guest.write(get("elsewhere.test").substr(20));
    EXPECT_EQ(peer.read_all(), (Stream{"", kReset}));
    EXPECT_EQ(guest.read_all(), (Stream{"", kReset}));
    const Refusal refusal = only_refusal();
    EXPECT_EQ(refusal.reason, Reason::kOtherSite);
    EXPECT_EQ(refusal.site, "elsewhere.test");
    EXPECT_EQ(refusal.destination, server.address());
  });
}

TEST_F(GatewayNames, ARuleByAddressChecksNoSite) {
  in_own_network([&] {
    const Peer server = Peer::bound(Protocol::kTcp, {ip("192.0.2.1"), 80});
    hosts_ = "192.0.2.1 site.test\n";
    allow("site.test");
    allow("192.0.2.1");
    start();
    look_up("site.test");
    const auto [guest, peer] = connect(server);
    guest.write(get("other.test"));
    EXPECT_EQ(peer.read_header(), get("other.test"));
  });
}

TEST_F(GatewayNames, AStandInLeadsToEachOfItsAddressesInTurn) {
  in_own_network([&] {
    const Stalled stalled({ip("127.0.0.2"), 80});
    const Peer server = Peer::bound(Protocol::kTcp, {ip("127.0.0.3"), 80});
    hosts_ = "127.0.0.1 db.test\n127.0.0.2 db.test\n127.0.0.3 db.test\n";
    limits_.connect = Duration::milliseconds(50);
    ASSERT_TRUE(config_.policy.allow_private("db.test:80").ok());
    start();
    const net::IpAddress stand_in = look_up("db.test");
    const GuestEnd guest = open(Protocol::kTcp, {stand_in, 80});
    const Peer peer = server.accept();

    // A body far larger than the check may hold, and than the peer takes at once.
    const std::string header =
        "PUT / HTTP/1.1\r\nHost: db.test\r\nContent-Length: 99999999\r\n\r\n";
    guest.write(header);
    const std::string body = guest.fill();
    EXPECT_EQ(Stream{peer.read(header.size() + body.size())}, Stream{header + body});

    EXPECT_TRUE(try_open(Protocol::kTcp, {stand_in, 81}).failed_with(ECONNREFUSED));
    EXPECT_EQ(only_refusal().reason, Reason::kPort);
  });
}

class GatewayProxy : public GatewayTest {
 protected:
  static constexpr const char* kCredentials = "Basic c2VjcmV0";

  void start_with_proxy(std::string_view exceptions = "") {
    proxy_ = Peer::bound(Protocol::kTcp);
    hosts_ = "127.0.0.1 proxy.test\n192.0.2.1 site.test\n";
    const std::string url = "http://proxy.test:" + std::to_string(proxy_.address().port);
    config_.proxy = Proxy::parse(url, exceptions).take();
    config_.proxy->authorization = kCredentials;
    allow("site.test");
    allow("192.0.2.2");
    allow("127.0.0.1");
    start();
  }

  // The proxy's end, once it has been asked.
  Peer ask(const TransportAddress& destination, const std::string& target) {
    request(Open{FlowId{}, Protocol::kTcp, destination});
    Peer tunnel = proxy_.accept();
    EXPECT_EQ(tunnel.read_header(), "CONNECT " + target + " HTTP/1.1\r\nHost: " + target +
                                        "\r\nProxy-Authorization: " + kCredentials + "\r\n\r\n");
    return tunnel;
  }

  Peer proxy_;
};

TEST_F(GatewayProxy, TheGuestGetsWhatFollowsTheAnswerAndItsSitesAreChecked) {
  in_own_network([&] {
    start_with_proxy();
    const Peer tunnel = ask({look_up("site.test"), 443}, "site.test:443");
    tunnel.write("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.0 200 OK\r\nVia: " + std::string(3000, 'x'));
    ASSERT_TRUE(falls_idle());
    tunnel.write("\r\n\r\nbanner\r\n\r\n");
    const GuestEnd guest(notice().fd);
    EXPECT_EQ(guest.read(10), "banner\r\n\r\n");
    guest.write(get("other.test"));
    EXPECT_EQ(tunnel.read_all(), (Stream{"", kReset}));
    EXPECT_EQ(only_refusal().site, "other.test");
  });
}

TEST_F(GatewayProxy, EveryOtherAnswerIsARefusalThatQuotesNothing) {
  in_own_network([&] {
    start_with_proxy();
    const std::pair<std::string, const char*> cases[] = {
        {"HTTP/1.1 407 c2VjcmV0\r\n\r\n", "credentials in HTTPS_PROXY"},
        {"HTTP/1.1 403 c2VjcmV0\r\n\r\n", "192.0.2.2:22 (status 403)"},
        {"HTTP/1.1 2000 c2VjcmV0\r\n\r\n", "does not answer in HTTP"},
        {"HTTP/1.1 200 OK\r\n" + std::string(20'000, 'x'), "too long"},
        {"HTTP/1.1 200 OK\r\n", "hung up"}};
    for (const auto& [answer, expected] : cases) {
      ask({ip("192.0.2.2"), 22}, "192.0.2.2:22").write(answer);
      EXPECT_EQ(std::get<Failed>(notice().body).error, ECONNREFUSED);
      EXPECT_THAT(only_trouble(), AllOf(HasSubstr(expected), Not(HasSubstr("c2VjcmV0"))));
    }
    proxy_ = {};
    EXPECT_TRUE(try_open(Protocol::kTcp, {ip("192.0.2.2"), 22}).failed_with(ECONNREFUSED));
    EXPECT_THAT(only_trouble(), HasSubstr("cannot be reached"));
  });
}

TEST_F(GatewayProxy, ASilentOneIsGivenUp) {
  in_own_network([&] {
    limits_.proxy = Duration::milliseconds(10);
    start_with_proxy();
    EXPECT_TRUE(try_open(Protocol::kTcp, {ip("192.0.2.2"), 22}).failed_with(ETIMEDOUT));
    EXPECT_THAT(only_trouble(), HasSubstr("in time"));
  });
}

TEST_F(GatewayProxy, ExceptedAndPrivateDestinationsAreCalledDirectly) {
  in_own_network([&] {
    start_with_proxy("site.test,192.0.2.2");
    for (const net::IpAddress& address : {look_up("site.test"), ip("192.0.2.2"), net::kLoopback4}) {
      const auto [guest, peer] = connect(Peer::bound(Protocol::kTcp, {address}));
      guest.write(get("site.test"));
      EXPECT_EQ(peer.read_header(), get("site.test"));
    }
    EXPECT_FALSE(proxy_.is_readable());
  });
}

}  // namespace
}  // namespace cordon::gateway::test
