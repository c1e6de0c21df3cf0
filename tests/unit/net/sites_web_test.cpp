#include "tests/unit/net/sites_flow.h"

namespace cordon::gateway {
namespace {

using namespace std::string_literals;

const std::string kGood = "GET / HTTP/1.1\r\nHost: good.test\r\n\r\n";
const std::string kEvil = "GET / HTTP/1.1\r\nHost: evil.test\r\n\r\n";
const std::string kBanner = "SSH-2.0-OpenSSH_9.2p1 Debian-2\r\n";
const std::string kKeys = "\0\0\5\xdc\4\x14"s;

class WebPorts : public SiteFlow {
 protected:
  WebPorts() : SiteFlow(443) {}
};
INSTANTIATE_TEST_SUITE_P(InPieces, WebPorts, kPieceSizes);

TEST_P(WebPorts, RequestsAreChecked) {
  EXPECT_TRUE(passes("M-SEARCH * HTTP/1.1\r\n\r\n" + kGood));
  EXPECT_TRUE(is_refused(kEvil, "evil.test"));
}

TEST_P(WebPorts, AnyOtherOpeningIsRefusedAtOnce) {
  for (const uint16_t port : {80, 443, 8080, 8443}) {
    port_ = port;
    for (const std::string& bytes :
         {"\x14\3\0\0\0"s, "\x80\x2e\1\3\1"s, kKeys, "\r\n"s, " "s, "PING\r\n"s, "GET /\r\n"s,
          "PROPFIND /a\r\n"s, "SOURCE /a ICE/1.0\r\n"s, "DESCRIBE /a RTSP/1.0\r\n"s,
          "PROXY UNKNOWN\r\n"s, "PRI * HTTP/2.0\r\n"s, std::string(100, 'a'), "ssh-2.0-a\r\n"s}) {
      reconnect();
      EXPECT_TRUE(is_refused(bytes, "")) << port << testing::PrintToString(bytes);
    }
  }
}

TEST_P(WebPorts, SshWaitsForTheServersBanner) {
  guest_sends(kBanner + kKeys);
  EXPECT_EQ(delivered_, kBanner);
  server_sends("SSH-2.0-server\r\n");
  EXPECT_EQ(delivered_, kBanner + kKeys);
  EXPECT_TRUE(check_.is_over());
}

TEST_P(WebPorts, SshServerMaySpeakFirst) {
  server_sends("SSH-2.0-server\r\n");
  EXPECT_FALSE(check_.is_over());
  EXPECT_TRUE(passes(kBanner + kKeys));
  EXPECT_TRUE(check_.is_over());
}

TEST_P(WebPorts, BannerOpensNoWayToAWebServer) {
  guest_sends(kBanner + kEvil);
  server_sends("HTTP/1.1 400 Bad Request\r\n\r\n" + kBanner);
  EXPECT_EQ(refused_, "");
  EXPECT_EQ(delivered_, kBanner);
  for (const std::string& banner : {"SSH-2.0 http://evil.test/\r\n"s, "SSH-2.0 /\rHost: a\r\n"s,
                                    "SSH-2.0-" + std::string(255, 'a')}) {
    reconnect();
    EXPECT_TRUE(is_refused(banner, "")) << banner;
  }
}

TEST_P(WebPorts, TunnelFromOrToOneIsHeldToTheSameRule) {
  for (const auto& [port, target] : std::map<uint16_t, std::string>{
           {80, "good.test:5000"}, {3128, "good.test:443"}, {5000, "good.test"}}) {
    port_ = port;
    reconnect();
    EXPECT_TRUE(passes("CONNECT " + target + " HTTP/1.1\r\n\r\n"));
    server_sends("HTTP/1.1 200 Connection established\r\n\r\n");
    EXPECT_TRUE(is_refused(kKeys, "")) << target;
  }
}

}  // namespace
}  // namespace cordon::gateway
