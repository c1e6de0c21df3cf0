#include "tests/unit/net/sites_flow.h"

namespace cordon::gateway {
namespace {

using namespace std::string_literals;

std::string request(const std::string& line, const std::string& fields = "") {
  return line + " HTTP/1.1\r\nHost: good.test\r\n" + fields + "\r\n";
}

std::string get_from(const std::string& host) {
  return "GET / HTTP/1.1\r\nHost: " + host + "\r\n\r\n";
}

std::string length_of(const std::string& body) {
  return "Content-Length: " + std::to_string(body.size()) + "\r\n";
}

std::string response(const std::string& body) {
  return "HTTP/1.1 200 OK\r\n" + length_of(body) + "\r\n" + body;
}

std::string upgrade_to(const std::string& protocol) {
  return request("GET /", "Connection: Upgrade\r\nUpgrade: " + protocol + "\r\n");
}

std::string switch_to(const std::string& protocol) {
  return "HTTP/1.1 101 Switching Protocols\r\nUpgrade: " + protocol + "\r\n\r\n";
}

const std::string kGood = get_from("good.test");
const std::string kEvil = get_from("evil.test");
const std::string kChunked = request("POST /", "Transfer-Encoding: chunked\r\n");
const std::string kPreface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const std::string kFrame = "\x81\x82mask\x05\x08";

using HttpSites = SiteFlow;
INSTANTIATE_TEST_SUITE_P(InPieces, HttpSites, kPieceSizes);

TEST_P(HttpSites, NoneOfARefusedRequestPasses) { EXPECT_TRUE(is_refused(kEvil, "evil.test")); }

TEST_P(HttpSites, HostMayBeSpelledInManyWays) {
  for (const char* host :
       {"good.test", "GOOD.Test", "good.test.", "good.test:8080", "good.test.:80",
        "good.test:", "\t good.test ", "[2001:DB8:0::1]:80", ""}) {
    EXPECT_TRUE(passes(get_from(host))) << host;
  }
  EXPECT_TRUE(passes("GET / HTTP/1.0\r\n\r\n"));
  EXPECT_TRUE(is_refused("GET / HTTP/1.0\r\nhOST:192.0.2.1:80\r\n\r\n", "192.0.2.1"));
}

TEST_P(HttpSites, HostThatIsNotPlainlyOneSiteIsRefused) {
  for (const char* host : {"good.test:80@evil.test", "good.test, evil.test", "good.test evil.test",
                           "good.test:80:80", "[good.test]", "2001:db8::1", "good%2etest", ":80"}) {
    reconnect();
    EXPECT_TRUE(is_refused(get_from(host), "")) << host;
  }
}

TEST_P(HttpSites, SecondHostIsRefused) {
  EXPECT_TRUE(is_refused(request("GET /", "Host: evil.test\r\n"), "evil.test"));
  reconnect();
  EXPECT_TRUE(is_refused(request("GET /", "Host: good.test\r\n"), ""));
}

TEST_P(HttpSites, TargetIsChecked) {
  for (const char* line : {"GET http://GOOD.test:80/a@b", "GET http://good.test?q", "OPTIONS *",
                           "GET /?next=http://evil.test/"}) {
    EXPECT_TRUE(passes(request(line))) << line;
  }
  for (const auto& [line, site] : std::map<std::string, std::string>{
           {"GET http://evil.test/", "evil.test"},
           {"GET ftp://evil.test", "evil.test"},
           {"CONNECT evil.test:443", "evil.test"},
           {"GET http://good.test@evil.test/", ""},
           {"GET http://good.test?@evil.test/", ""},
           {"GET http://good.test\\.evil.test/", ""},
           {"GET http:/evil.test/", ""},
           {"GET evil.test", ""},
           {"CONNECT /", ""},
       }) {
    reconnect();
    EXPECT_TRUE(is_refused(request(line), site)) << line;
  }
}

TEST_P(HttpSites, EveryRequestOfAConnectionIsChecked) {
  EXPECT_TRUE(passes(kGood));
  server_sends(response("one"));
  guest_sends(kGood + kGood + kEvil + kGood);
  EXPECT_EQ(refused_, "evil.test");
  EXPECT_EQ(delivered_, kGood + kGood + kGood);
}

TEST_P(HttpSites, EmptyLinesHideNothing) {
  EXPECT_TRUE(passes("\r\n\n" + kGood + "\r\n"));
  EXPECT_TRUE(is_refused(kEvil, "evil.test"));
  reconnect();
  EXPECT_TRUE(passes("\r\n\r\n \t"));
  EXPECT_TRUE(is_refused(kEvil, "evil.test"));
}

TEST_P(HttpSites, NothingElseMayFollowARequest) {
  EXPECT_TRUE(passes(kGood));
  EXPECT_TRUE(is_refused("SSH-2.0-client\r\n", ""));
}

TEST_P(HttpSites, BodyStreamsAndIsNotTakenForARequest) {
  const std::string body = kEvil + std::string(2 * SiteCheck::kMaxHeld, 'b');
  EXPECT_TRUE(passes(request("POST /", length_of(body)) + body.substr(0, 10)));
  EXPECT_TRUE(passes(body.substr(10)));
  EXPECT_TRUE(is_refused(kEvil, "evil.test"));
}

TEST_P(HttpSites, BodyMayBeHuge) {
  EXPECT_TRUE(passes(request("PUT /", "Content-Length: 99999999999\r\n") + kEvil));
}

TEST_P(HttpSites, EachChunkPassesAsItComes) {
  EXPECT_TRUE(passes(kChunked));
  EXPECT_TRUE(passes("5\r\nhel"));
  EXPECT_TRUE(passes("lo\r\n"));
  ASSERT_EQ(kEvil.size(), 0x23);
  EXPECT_TRUE(passes("23;note=\"a\"\r\n" + kEvil + "\r\n"));
  for (size_t count = 0; count < SiteCheck::kMaxHeld / 4; ++count)
    ASSERT_TRUE(passes("1\r\nx\r\n"));
  EXPECT_TRUE(passes("0\r\nChecksum: 1\r\n\r\n"));
  EXPECT_TRUE(passes(kChunked + "0\r\n\r\n"));
  EXPECT_TRUE(is_refused(kEvil, "evil.test"));
}

TEST_P(HttpSites, DoubtfulChunksAreRefused) {
  for (const char* rest :
       {"xx\r\n", "\n", "\r\n1\nx\r\n", "\r\n1;a\nb\r\n", "\r\n\r\n", "\r\n-1\r\n",
        "\r\n10000000000000001\r\n", "\r\n0\r\nHost: evil.test\r\n\r\n"}) {
    reconnect();
    EXPECT_TRUE(passes(kChunked + "1\r\nx"));
    guest_sends(rest);
    EXPECT_EQ(refused_, "") << testing::PrintToString(rest);
  }
}

TEST_P(HttpSites, DoubtfulHeadsAreRefused) {
  for (const std::string& bytes : {
           request("POST /", "Content-Length: 1\r\nContent-Length: 2\r\n"),
           request("POST /", "Content-Length: +1\r\n"),
           request("POST /", "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n"),
           request("POST /", "Transfer-Encoding: chunked\r\nContent-Length: 1\r\n"),
           request("POST /", "Transfer-Encoding: identity\r\nContent-Length: 1\r\n"),
           request("POST /", "Transfer-Encoding: chunked, identity\r\n"),
           "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n"s,
           request("GET /", "A: b\r\n Host: evil.test\r\n"),
           request("GET /", "A: b\nContent-Length: 9\r\n"),
           request("GET /", "A: b\rHost: evil.test\r\n"),
           "GET / HTTP/1.1\r\nHost : evil.test\r\n\r\n"s,
           "GET / HTTP/1.1\r\nHost:\r\n evil.test\r\n\r\n"s,
           "GET  /  HTTP/1.1\r\nHost: evil.test\r\n\r\n"s,
           "GET\t/\tHTTP/1.1\r\nHost: evil.test\r\n\r\n"s,
           "GET /\xa0HTTP/1.1\r\nHost: evil.test\r\n\r\n"s,
           "GET /a b HTTP/1.1\r\nHost: evil.test\r\n\r\n"s,
           "GET /\0 HTTP/1.1\r\nHost: evil.test\r\n\r\n"s,
           "GET / http/1.1\r\nHost: evil.test\r\n\r\n"s,
           "GET / HTTP/1.2\r\nHost: evil.test\r\n\r\n"s,
           "GET / HTTP/01.1\r\nHost: evil.test\r\n\r\n"s,
           kPreface,
       }) {
    reconnect();
    EXPECT_TRUE(is_refused(bytes, "")) << testing::PrintToString(bytes);
  }
}

TEST_P(HttpSites, HeadWithBareLineFeedsIsChecked) {
  EXPECT_TRUE(passes("GET / HTTP/1.1\nHost: good.test\n\n"));
  EXPECT_TRUE(is_refused("GET / HTTP/1.1\nHost: evil.test\n\n", "evil.test"));
}

TEST_P(HttpSites, AnyMethodIsChecked) {
  for (const std::string method : {"get", "Post", "PROPFIND", "M-SEARCH"}) {
    reconnect();
    EXPECT_TRUE(passes(request(method + " /")));
    reconnect();
    guest_sends(method + " / HTTP/1.1\r\nHost: evil.test\r\n\r\n");
    EXPECT_EQ(refused_, "evil.test");
    EXPECT_TRUE((method + " / HTTP").starts_with(delivered_)) << delivered_;
    reconnect();
    guest_sends(request(method + " http://evil.test/"));
    EXPECT_EQ(refused_, "evil.test");
  }
}

TEST_P(HttpSites, RequestWithNoVersionIsChecked) {
  EXPECT_TRUE(is_refused("GET http://evil.test/\r\n", "evil.test"));
  for (const char* front :
       {"GET /\r\n", "get key\nAccept: */*\n", "GET / RTSP/1.0\r\nCSeq: 1\r\n"}) {
    reconnect();
    EXPECT_TRUE(passes(front));
    EXPECT_TRUE(is_refused("Host: evil.test\r\n", "evil.test")) << front;
  }
  reconnect();
  EXPECT_TRUE(passes("POST / RTSP/1.0\r\nContent-Length: 3\r\n\r\n{}\n"));
  EXPECT_TRUE(is_refused(kEvil, ""));
}

TEST_P(HttpSites, OddFirstLineDoesNotEndTheCheck) {
  for (const std::string& front : {
           "PROPFIND /a\r\n"s,
           "PROPFIND *\r\n"s,
           "SOURCE /a ICE/1.0\r\n"s,
           "DESCRIBE rtsp://good.test/a RTSP/1.0\r\n"s,
           "GET /b\r\n x\r\n"s,
           "GET b\r\n x\r\n"s,
           "GET b\r\nA(: b\r\n"s,
           "GET {b\r\n"s,
           "GET /b\r\nA: b\r"s,
           std::string(100, 'M') + " /a\r\n",
           "ODD" + std::string(SiteCheck::kMaxHeld, ' ') + "/a\r\n",
       }) {
    reconnect();
    EXPECT_TRUE(passes(front));
    EXPECT_TRUE(is_refused("Host: evil.test\r\n", "evil.test")) << front.substr(0, 40);
  }
  reconnect();
  guest_sends("DESCRIBE rtsp://evil.test/a RTSP/1.0\r\n");
  EXPECT_EQ(refused_, "evil.test");
}

// The server may take the second request's head for a body, and its body for a request.
TEST_P(HttpSites, NoRequestMayFollowOneWithNoVersion) {
  EXPECT_TRUE(passes("PROPFIND /a\r\nConnection: keep-alive\r\nHost: good.test\r\n\r\n"));
  EXPECT_TRUE(is_refused(request("POST /", length_of(kEvil)) + kEvil, ""));
}

TEST_P(HttpSites, ProxyHeaderIsRefused) {
  for (const std::string& header : {"PROXY UNKNOWN\r\n"s, "\r\n\r\n\0\r\nQUIT\n\x20\0\0\0"s}) {
    reconnect();
    guest_sends(header + kEvil);
    EXPECT_EQ(refused_, "");
    EXPECT_LT(delivered_.size(), header.size());
  }
}

TEST_P(HttpSites, UnfinishedHeadIsRefusedAtTheEnd) {
  guest_sends("GET / HTTP/1.1\r\nHost: evil.test\r\n");
  guest_ends();
  EXPECT_EQ(refused_, "");
  EXPECT_EQ(delivered_, "");
}

TEST_P(HttpSites, HeadIsBounded) {
  const std::string most(SiteCheck::kMaxHeld - request("GET /", "A: \r\n").size(), 'a');
  EXPECT_TRUE(passes(request("GET /", "A: " + most + "\r\n")));
  EXPECT_TRUE(is_refused(request("GET /", "A: " + most + "a\r\n"), ""));
  reconnect();
  EXPECT_TRUE(is_refused(request("GET /" + most + most), ""));
  reconnect();
  guest_sends(request("ODD /" + most + most));
  EXPECT_EQ(refused_, "");
}

TEST_P(HttpSites, HeadDoesNotWaitForItsBody) {
  EXPECT_TRUE(passes(request("PUT /", "Expect: 100-continue\r\nContent-Length: 4\r\n")));
  server_sends("HTTP/1.1 100 Continue\r\n\r\n");
  EXPECT_TRUE(passes("body" + upgrade_to("websocket")));
  server_sends(response("") + switch_to("websocket"));
  EXPECT_TRUE(check_.is_over());
}

TEST_P(HttpSites, UpgradeEndsTheCheckOnceTheServerAgrees) {
  EXPECT_TRUE(passes(upgrade_to("websocket")));
  guest_sends(kFrame);
  guest_ends();
  EXPECT_EQ(held_, kFrame);
  server_sends(switch_to("websocket") + "\x81\x02hi");
  EXPECT_EQ(held_, "");
  EXPECT_EQ(refused_, std::nullopt);
  EXPECT_TRUE(check_.is_over());
}

TEST_P(HttpSites, DeclinedUpgradeChangesNothing) {
  guest_sends(upgrade_to("websocket") + kEvil);
  server_sends(response(switch_to("websocket")));
  EXPECT_EQ(refused_, "evil.test");
  EXPECT_EQ(delivered_, upgrade_to("websocket"));
}

TEST_P(HttpSites, EarlierResponsesAreNotTakenForAgreement) {
  const std::string forged = switch_to("websocket");
  ASSERT_EQ(forged.size(), 0x38);
  EXPECT_TRUE(passes(kGood + kGood + request("HEAD /") + upgrade_to("websocket")));
  server_sends(response(forged));
  server_sends("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n38\r\n" + forged +
               "\r\n0\r\n\r\n");
  server_sends("HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\n");
  EXPECT_FALSE(check_.is_over());
  server_sends(forged);
  EXPECT_TRUE(check_.is_over());
}

TEST_P(HttpSites, UpgradeThatWouldHideSitesIsRefused) {
  for (const auto& [offered, chosen] : std::multimap<std::string, std::string>{
           {"h2c", "h2c"},
           {"websocket, H2C", "websocket"},
           {"websocket", "h2c"},
           {"TLS/1.2", "TLS/1.2"},
       }) {
    reconnect();
    EXPECT_TRUE(passes(upgrade_to(offered)));
    server_sends(switch_to(chosen));
    EXPECT_TRUE(is_refused(kFrame, "")) << offered;
  }
}

TEST_P(HttpSites, OfferOfHttp2MayBeDeclined) {
  EXPECT_TRUE(passes(upgrade_to("h2c")));
  server_sends(response("plain"));
  EXPECT_TRUE(passes(kGood));
}

TEST_P(HttpSites, UnaskedSwitchDoesNotEndTheCheck) {
  EXPECT_TRUE(passes(kGood));
  server_sends(switch_to("websocket"));
  EXPECT_TRUE(is_refused(kEvil, ""));
}

TEST_P(HttpSites, UnreadableResponseNeitherStallsNorEndsTheCheck) {
  EXPECT_TRUE(passes(upgrade_to("websocket")));
  server_sends("ICY 200 OK\r\n\r\n" + switch_to("websocket"));
  EXPECT_TRUE(passes(kGood));
  EXPECT_TRUE(is_refused(kEvil, "evil.test"));
}

TEST_P(HttpSites, TunnelToTheSameSiteIsCheckedAfresh) {
  EXPECT_TRUE(passes(request("CONNECT good.test:22")));
  server_sends("HTTP/1.1 200 Connection established\r\n\r\n");
  EXPECT_TRUE(passes("SSH-2.0-client\r\n"));
  reconnect();
  EXPECT_TRUE(passes(request("CONNECT good.test:80")));
  server_sends("HTTP/1.1 200 Connection established\r\n\r\n");
  EXPECT_TRUE(is_refused(kEvil, "evil.test"));
}

}  // namespace
}  // namespace cordon::gateway
