// What people type after --allow-net and --allow-private, and put in HTTPS_PROXY and NO_PROXY.
#include <gmock/gmock.h>

#include "netstack/gateway/policy/decisions.h"
#include "netstack/gateway/policy/rule_syntax.h"

namespace cordon::gateway {
namespace {

using testing::HasSubstr;
using testing::Not;
using Cases = std::vector<std::pair<std::string, std::string>>;

std::string with_port(const std::string& text, uint16_t port) {
  return port == 0 ? text : text + " port " + std::to_string(port);
}

// The one rule that `text` makes, or the error.
std::string rule_of(std::string_view text, decltype(&Policy::allow) option = &Policy::allow) {
  Policy policy;
  const auto outcome = (policy.*option)(text);
  EXPECT_EQ(policy.names.size() + policy.ranges.size(), outcome.ok() ? 1 : 0) << text;
  if (!outcome.ok()) return "error: " + outcome.error().message;
  if (policy.names.empty()) return with_port(policy.ranges[0].range.text(), policy.ranges[0].port);
  const NameRule& rule = policy.names[0];
  const std::string kind = rule.may_be_private ? "private " : rule.is_suffix ? "below " : "";
  return with_port(kind + rule.name, rule.port);
}

void expect_rules(const Cases& cases) {
  for (const auto& [text, rule] : cases) EXPECT_EQ(rule_of(text), rule) << text;
}

void expect_errors(const Cases& cases) {
  for (const auto& [text, reason] : cases) {
    EXPECT_THAT(rule_of(text), testing::AllOf(testing::StartsWith("error: "), HasSubstr(reason)))
        << text;
  }
}

TEST(PolicyRules, TakesNamesHoweverTheyAreTyped) {
  expect_rules({
      {"example.com", "example.com"},
      {"Example.COM.", "example.com"},
      {" \texample.com\r\n", "example.com"},
      {"example.com.:443", "example.com port 443"},
      {"*.Example.com:65535", "below example.com port 65535"},
      {"registry", "registry"},
      {"_ldap._tcp.a-b.example", "_ldap._tcp.a-b.example"},
      {"xn--bcher-kva.example", "xn--bcher-kva.example"},
      {"1.2.3.example", "1.2.3.example"},
      {"0x7f.cafe", "0x7f.cafe"},
  });
}

TEST(PolicyRules, TellsACommaInAPathFromAList) {
  expect_rules({
      {"https://site.test/combine/a.js,b.js", "site.test"},
      {"https://site.test/w_1,h_2/https://other.test/a,b", "site.test"},
  });
  expect_errors({
      {"https://site.test/a,b,https://other.test/c,d", "a list"},
      {"https://site.test,other.test", "a list"},
      {"192.0.2.0/24,198.51.100.0/24", "a list"},
  });
}

TEST(PolicyRules, TakesTheHostAndTheExplicitPortOfAUrl) {
  expect_rules({
      {"https://example.com", "example.com"},
      {"HTTPS://Example.com./a/b?c=d,e#f", "example.com"},
      {"https://example.com?next=https://other.example/", "example.com"},
      {"https://example.com/@scope/name", "example.com"},
      {"https://example.com#@other.example", "example.com"},
      {"https://example.com/2024", "example.com"},
      {"https://*.example.com/*", "below example.com"},
      {"git+ssh://git@example.com:2222/a.git", "example.com port 2222"},
      {"postgres://ada:p@s,s:w@db.example:5432/main", "db.example port 5432"},
      {"http://192.0.2.1:8080/24", "192.0.2.1/32 port 8080"},
      {"http://ada@[2001:db8::1]:8080/a", "2001:db8::1/128 port 8080"},
      {"example.com/simple/", "example.com"},
      {"example.com:8443/v2", "example.com port 8443"},
      {"example.com/go?to=https://other.example", "example.com"},
      {"192.0.2.1/index.html", "192.0.2.1/32"},
      {"git@example.com:team/project.git", "example.com"},
  });
}

TEST(PolicyRules, TakesAddressesAndRanges) {
  expect_rules({
      {"192.0.2.1", "192.0.2.1/32"},
      {"192.0.2.1.", "192.0.2.1/32"},
      {"192.0.2.1:53", "192.0.2.1/32 port 53"},
      {"10.0.0.0/8", "10.0.0.0/8"},
      {"10.0.0.0/8:443", "10.0.0.0/8 port 443"},
      {"0.0.0.0/0", "0.0.0.0/0"},
      {"::/0", "::/0"},
      {"::1", "::1/128"},
      {"2001:DB8::1:443", "2001:db8::1:443/128"},
      {"[2001:db8::1]", "2001:db8::1/128"},
      {"[2001:db8::1]:443", "2001:db8::1/128 port 443"},
      {"2001:db8::/32", "2001:db8::/32"},
      {"2001:db8::/32:443", "2001:db8::/32 port 443"},
      {"[2001:db8::]/32:443", "2001:db8::/32 port 443"},
      {"[2001:db8::/32]:443", "2001:db8::/32 port 443"},
      {"::ffff:192.0.2.1", "192.0.2.1/32"},
      {"::ffff:10.0.0.0/104", "10.0.0.0/8"},
  });
}

TEST(PolicyRules, RefusesOtherPatternsWithTheCure) {
  expect_errors({
      {"*", "--network open"},
      {"*:443", "--network open"},
      {"*example.com", "whole first label"},
      {"a.*.example.com", "whole first label"},
      {"*.*.example.com", "whole first label"},
      {"192.168.1.*", "write a range"},
      {".Example.com", "write '*.example.com'"},
      {"a.example,b.example", "repeat the option"},
      {"a.example, b.example", "repeat the option"},
      {"10.0.0.0/8,192.168.0.0/16", "repeat the option"},
      {"https://a.example/x,https://b.example/y", "repeat the option"},
      {"https://a.example/ https://b.example/", "repeat the option"},
      {"a.example\nb.example", "repeat the option"},
      {"localhost", "--host-port PORT"},
      {"http://LocalHost.:5432/", "--host-port 5432"},
  });
}

TEST(PolicyRules, RefusesWhatIsNoName) {
  const std::string label(63, 'a');
  const std::string longest = label + "." + label + "." + label + "." + label.substr(2);
  expect_rules({{longest, longest}, {longest + ".", longest}});
  expect_errors({
      {longest + "a", "253"},
      {label + "a.example", "63"},
      {"", "no name"},
      {".", "no name"},
      {"*.", "no name"},
      {":443", "no name"},
      {"file:///etc/passwd", "no name"},
      {"a..example", "empty label"},
      {"example.com..", "empty label"},
      {"*..example.com", "empty label"},
      {"bücher.example", "punycode"},
      {"a;b.example", "only letters"},
      {"ex%61mple.com", "only letters"},
      {std::string("a.example\0b", 11), "only letters"},
      {"--strace", "hyphen"},
      {"https://a.example\\@b.example", "backslash"},
  });
}

TEST(PolicyRules, RefusesNumbersThatProgramsReadDifferently) {
  for (const char* text : {"0x7f.1", "0X7F000001", "2130706433", "010.0.0.1", "127.1", "1.2.3.256",
                           "1.2.3.4.5", "*.192.0.2.1", "10/8", "http://0177.0.0.1/", "443"}) {
    EXPECT_THAT(rule_of(text), HasSubstr("four decimal numbers")) << text;
  }
}

TEST(PolicyRules, RefusesBadAddressesRangesAndPorts) {
  expect_errors({
      {"10.1.2.3/8", "write 10.0.0.0/8 for the range, or 10.1.2.3 for the address"},
      {"2001:db8::1/32", "write 2001:db8::/32"},
      {"10.0.0.0/33", "from 0 to 32"},
      {"10.0.0.0/255.0.0.0", "from 0 to 32"},
      {"2001:db8::/129", "from 0 to 128"},
      {"::ffff:10.0.0.0/8", "from 96 to 128"},
      {"10.0.0.0:443/8", "port last"},
      {"example.com/24", "only an address"},
      {"fe80::1%eth0", "zone"},
      {"http://[fe80::1%25eth0]:80/", "zone"},
      {"[2001:db8::1", "[ADDRESS]:PORT"},
      {"[2001:db8::1]443", "[ADDRESS]:PORT"},
      {"[192.0.2.1]", "IPv6"},
      {"[example.com]", "IPv6"},
      {"example.com:80:443", "HOST:PORT"},
      {"0.0.0.0", "--network open"},
      {"[::]:80", "--host-port"},
      {"224.0.0.251", "multicast"},
      {"ff00::/8", "multicast"},
      {"255.255.255.255", "broadcast"},
  });
  for (const std::string port : {"0", "65536", "4294967376", "", "-1", "+80", "https", "80-90"}) {
    expect_errors({{"example.com:" + port, "from 1 to 65535"}});
  }
}

TEST(PolicyRules, APrivateRuleIsForOneName) {
  const auto private_rule = [](const char* text) { return rule_of(text, &Policy::allow_private); };
  EXPECT_EQ(private_rule("Registry.Example."), "private registry.example");
  EXPECT_EQ(private_rule("https://registry.example:5000/v2/"),
            "private registry.example port 5000");
  EXPECT_THAT(private_rule("*.example.com"), HasSubstr("one exact name"));
  EXPECT_THAT(private_rule("10.0.0.1"), HasSubstr("--allow-net"));
  EXPECT_THAT(private_rule("localhost:80"), HasSubstr("--host-port 80"));
}

TEST(PolicyRules, NoMessageHoldsAPasswordOrAToken) {
  for (const char* text :
       {"https://ada:hunter2@example.com:0/", "https://ada:hunter2/x@example.com",
        "https://ada:x?hunter2@example.com", "ada:hunter2@*", "https://*/?token=hunter2",
        "https://*/?user=a@b&token=hunter2", "https://a@b:hunter2@*/#hunter2"}) {
    EXPECT_THAT(rule_of(text), testing::AllOf(HasSubstr("error"), Not(HasSubstr("hunter2"))));
    EXPECT_THAT(without_secrets(text), Not(HasSubstr("hunter2")));
  }
  EXPECT_EQ(without_secrets("https://ada:pw@example.com:0/a?b"), "https://...@example.com:0/a...");
  EXPECT_EQ(without_secrets("example.com:0"), "example.com:0");
}

// "HOST PORT AUTHORIZATION", or the error.
std::string proxy_of(std::string_view url) {
  const auto proxy = Proxy::parse(url, "");
  if (!proxy.ok()) return proxy.error().message;
  return proxy->host + " " + std::to_string(proxy->port) + " " + proxy->authorization;
}

TEST(PolicyProxy, TakesAUrlWithOrWithoutItsScheme) {
  EXPECT_EQ(proxy_of("http://proxy.example:3128"), "proxy.example 3128 ");
  EXPECT_EQ(proxy_of(" HTTP://Proxy.Example:3128/ "), "proxy.example 3128 ");
  EXPECT_EQ(proxy_of("localhost:8080"), "localhost 8080 ");
  EXPECT_EQ(proxy_of("http://10.0.0.1"), "10.0.0.1 80 ");
  EXPECT_EQ(proxy_of("[::1]:3128"), "::1 3128 ");
}

TEST(PolicyProxy, DecodesCredentials) {
  EXPECT_EQ(proxy_of("http://ada:pw@p:1"), "p 1 Basic YWRhOnB3");
  EXPECT_EQ(proxy_of("ada@p:1"), "p 1 Basic YWRhOg==");
  EXPECT_EQ(proxy_of("http://@p:1"), "p 1 ");
  EXPECT_EQ(proxy_of("ada:p%40%2f%23@p:1"), "p 1 Basic YWRhOnBALyM=");
  EXPECT_EQ(proxy_of("ada:p@/#@p:1"), "p 1 Basic YWRhOnBALyM=");
  EXPECT_EQ(proxy_of("a:%zz%4@p:1"), "p 1 Basic YTolenolNA==");
  EXPECT_EQ(proxy_of("a:%0d%0a%ff@p:1"), "p 1 Basic YToNCv8=");
}

TEST(PolicyProxy, RefusesWhatItCannotSpeakWithoutQuotingIt) {
  const Cases cases{{"https://ada:hunter2@proxy.example", "reached by TLS"},
                    {"socks5h://ada:hunter2@proxy.example", "SOCKS"},
                    {"hunter2://proxy.example", "only an http://"},
                    {"http://ada:hunter2", "HOST[:PORT]"},
                    {"http://ada:hunter2@", "HOST[:PORT]"},
                    {"http://*.example", "HOST[:PORT]"},
                    {"proxy.example:0", "HOST[:PORT]"}};
  for (const auto& [url, reason] : cases) {
    EXPECT_THAT(proxy_of(url), testing::AllOf(HasSubstr(reason), Not(HasSubstr("hunter2")))) << url;
  }
}

bool excepts(std::string_view list, std::string_view host, uint16_t port = 443) {
  const Proxy proxy = Proxy::parse("proxy.example", list).take();
  const auto address = net::IpAddress::parse(host);
  return address ? is_excepted(proxy, {*address, port}) : is_excepted(proxy, host, port);
}

TEST(PolicyProxy, AnExceptedNameCoversThoseBelowIt) {
  for (const char* list : {"example.com", ".example.com", "a.test, Example.COM. ,b.test",
                           "a.test example.com", ",,<local>,10.*,example.com,"}) {
    EXPECT_TRUE(excepts(list, "example.com")) << list;
    EXPECT_TRUE(excepts(list, "a.b.example.com")) << list;
    EXPECT_FALSE(excepts(list, "badexample.com")) << list;
    EXPECT_FALSE(excepts(list, "example.com.test")) << list;
  }
  EXPECT_TRUE(excepts("*.example.com", "a.example.com"));
  EXPECT_FALSE(excepts("*.example.com", "example.com"));
  EXPECT_FALSE(excepts("", "example.com"));
}

TEST(PolicyProxy, AStarExceptsAllOnlyOnItsOwn) {
  EXPECT_TRUE(excepts(" * ", "example.com"));
  EXPECT_TRUE(excepts("*", "192.0.2.1"));
  EXPECT_FALSE(excepts("a.test,*", "example.com"));
}

TEST(PolicyProxy, ExceptsAddressesRangesAndPorts) {
  const char* list = "192.0.2.1,198.51.100.7/24,2001:db8::/48,[2001:db8:1::1],example.com:8443";
  for (const char* host : {"192.0.2.1", "198.51.100.200", "2001:db8::5", "2001:db8:1::1"}) {
    EXPECT_TRUE(excepts(list, host)) << host;
  }
  for (const char* host : {"192.0.2.10", "198.51.101.7", "2001:db8:1::2", "example.com"}) {
    EXPECT_FALSE(excepts(list, host)) << host;
  }
  EXPECT_TRUE(excepts(list, "example.com", 8443));
  EXPECT_FALSE(excepts(list, "example.com", 0));
}

}  // namespace
}  // namespace cordon::gateway
