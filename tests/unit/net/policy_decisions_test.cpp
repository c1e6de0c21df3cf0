// These are pure functions: no address here is ever sent anything.
#include <gmock/gmock.h>

#include "netstack/gateway/policy/decisions.h"

namespace cordon::gateway {
namespace {

using Reason = Refusal::Reason;
using Texts = std::initializer_list<const char*>;

constexpr auto kAllowed = std::nullopt;

constexpr std::array kLinkLocal{
    "169.254.0.0", "169.254.169.254", "169.254.170.2", "169.254.255.255", "fe80::1", "febf::1",
    // Metadata services elsewhere.
    "100.100.100.200", "168.63.129.16", "192.0.0.192", "fd00:ec2::254", "fd00:ec2::23",
    "fd20:ce::254", "fd00:c1::a9fe:a9fe", "fd00:a9fe:a9fe::1", "fd00:42::42",
    // Mapped, compatible, translated, NAT64, 6to4, and Teredo's server and client.
    "::ffff:169.254.169.254", "::169.254.169.254", "::ffff:0:169.254.169.254",
    "64:ff9b::169.254.169.254", "64:ff9b:1::169.254.169.254", "64:ff9b::168.63.129.16",
    "2002:a9fe:a9fe::1", "2002:6464:64c8::", "2001:0:a9fe:a9fe::3fff:fdfe",
    "2001:0:c000:201::5601:5601"};

constexpr std::array kPrivate{
    "127.0.0.1", "127.255.255.255", "10.0.0.0", "10.255.255.255", "172.16.0.0", "172.31.255.255",
    "192.168.0.0", "192.168.255.255", "100.64.0.0", "100.127.255.255", "198.18.0.0",
    "198.19.255.255", "192.0.0.1", "240.0.0.1", "255.255.255.254", "::1", "fc00::1", "fdff::1",
    "fec0::1", "100::1", "4000::1", "2001:2::1",
    // Embedded.
    "::ffff:127.0.0.1", "::127.0.0.1", "64:ff9b::10.0.0.1", "64:ff9b:1::192.0.2.1",
    "2002:7f00:1::1", "2002:c0a8:101::1", "2001:0:c000:201::80ff:fffe"};

constexpr std::array kUnusable{
    "0.0.0.0", "0.255.255.255", "224.0.0.1",      "239.255.255.255",    "255.255.255.255",
    "::",      "ff02::1",       "::ffff:0.0.0.0", "64:ff9b::224.0.0.1", "2002::1"};

constexpr std::array kPublic{
    "192.0.2.1", "198.51.100.1", "203.0.113.1", "2001:db8::1",
    // Next to protected blocks.
    "1.0.0.0", "9.255.255.255", "11.0.0.0", "100.63.255.255", "100.128.0.0", "126.255.255.255",
    "128.0.0.0", "169.253.255.255", "169.255.0.0", "172.15.255.255", "172.32.0.0", "192.0.1.0",
    "192.167.255.255", "192.169.0.0", "198.17.255.255", "198.20.0.0", "223.255.255.255",
    // Embedded.
    "::ffff:192.0.2.1", "64:ff9b::192.0.2.1", "2002:c000:201::1", "2001:0:c000:201::3fff:fdfe"};

net::IpAddress ip(const char* text) { return net::IpAddress::parse(text).value(); }

Policy allowing(Texts rules, Texts private_rules = {}) {
  Policy policy;
  for (const char* rule : rules) policy.allow(rule).take();
  for (const char* rule : private_rules) policy.allow_private(rule).take();
  return policy;
}

std::optional<Reason> reason(const Verdict& verdict) {
  return verdict.ok() ? std::nullopt : std::optional(verdict.error());
}

std::optional<Reason> by_address(const Policy& policy, const char* address, uint16_t port = 443) {
  return reason(check_by_address(policy, {ip(address), port}));
}

std::optional<Reason> by_name(const Policy& policy, const char* name, const char* address,
                              uint16_t port = 443) {
  return reason(check_by_name(policy, name, {ip(address), port}));
}

std::optional<Reason> answer(const Policy& policy, const char* name, const char* address) {
  return reason(check_answer(policy, name, ip(address)));
}

TEST(PolicyDecisions, ClassesAddresses) {
  for (const char* text : kPublic) EXPECT_EQ(classify(ip(text)), AddressClass::kPublic) << text;
  for (const char* text : kPrivate) EXPECT_EQ(classify(ip(text)), AddressClass::kPrivate) << text;
  for (const char* text : kLinkLocal)
    EXPECT_EQ(classify(ip(text)), AddressClass::kLinkLocal) << text;
  for (const char* text : kUnusable) EXPECT_EQ(classify(ip(text)), AddressClass::kUnusable) << text;
}

TEST(PolicyDecisions, TheDefaultAllowsNothing) {
  const Policy policy;
  EXPECT_TRUE(policy.is_closed());
  EXPECT_FALSE(may_look_up(policy, "example.com"));
  EXPECT_EQ(by_address(policy, "192.0.2.1"), Reason::kAddress);
  EXPECT_EQ(by_name(policy, "example.com", "192.0.2.1"), Reason::kName);
  EXPECT_EQ(answer(policy, "example.com", "192.0.2.1"), Reason::kName);
}

TEST(PolicyDecisions, NamesMatchByWholeLabels) {
  const Policy policy = allowing({"*.example.com", "exact.test"});
  for (const char* name : {"a.example.com", "a.b.example.com", "exact.test"}) {
    EXPECT_TRUE(may_look_up(policy, name)) << name;
  }
  for (const char* name : {"example.com", "badexample.com", "a.example.com.test", "com",
                           "a.exact.test", "inexact.test", "exact.test.test"}) {
    EXPECT_FALSE(may_look_up(policy, name)) << name;
  }
}

TEST(PolicyDecisions, APortNarrowsARuleAndShutsOutPing) {
  const Policy policy = allowing({"a.test:443", "a.test:22", "b.test", "192.0.2.0/24:53"});
  EXPECT_EQ(reason(check_name(policy, "a.test", 22)), kAllowed);
  EXPECT_EQ(reason(check_name(policy, "a.test", 80)), Reason::kPort);
  EXPECT_EQ(reason(check_name(policy, "a.test", 0)), Reason::kPort);
  EXPECT_EQ(reason(check_name(policy, "b.test", 0)), kAllowed);
  EXPECT_EQ(reason(check_name(policy, "c.test", 443)), Reason::kName);
  EXPECT_EQ(by_address(policy, "192.0.2.9", 53), kAllowed);
  EXPECT_EQ(by_address(policy, "192.0.2.9", 54), Reason::kAddress);
  EXPECT_EQ(by_address(policy, "192.0.2.9", 0), Reason::kAddress);
  EXPECT_EQ(by_address(policy, "192.0.3.9", 53), Reason::kAddress);
}

TEST(PolicyDecisions, WideRulesReachPublicAddressesAlone) {
  const auto expect = [](const auto& addresses, std::optional<Reason> expected) {
    for (const Policy& policy :
         {Policy{.is_open = true}, allowing({"a.test", "0.0.0.0/0", "::/0"})}) {
      for (const char* address : addresses) {
        EXPECT_EQ(by_address(policy, address), expected) << address;
        EXPECT_EQ(by_name(policy, "a.test", address), expected) << address;
        EXPECT_EQ(answer(policy, "a.test", address), expected) << address;
      }
    }
  };
  expect(kPublic, kAllowed);
  expect(kPrivate, Reason::kPrivate);
  expect(kLinkLocal, Reason::kLinkLocal);
  expect(kUnusable, Reason::kUnusable);
}

TEST(PolicyDecisions, ARangeOpensOnlyTheBlockThatItLiesIn) {
  EXPECT_EQ(by_address(allowing({"10.0.0.0/8"}), "10.1.2.3"), kAllowed);
  EXPECT_EQ(by_address(allowing({"10.1.0.0/16"}), "10.2.0.1"), Reason::kPrivate);
  EXPECT_EQ(by_address(allowing({"10.0.0.0/7"}), "10.1.2.3"), Reason::kPrivate);
  EXPECT_EQ(by_address(allowing({"10.0.0.0/7"}), "11.1.2.3"), kAllowed);
  EXPECT_EQ(by_address(allowing({"fd00::/8"}), "fd12::1"), kAllowed);
  EXPECT_EQ(by_address(allowing({"8000::/1"}), "fd12::1"), Reason::kPrivate);
  EXPECT_EQ(by_address(allowing({"64:ff9b::/96"}), "64:ff9b::10.0.0.1"), Reason::kPrivate);
  EXPECT_EQ(by_address(allowing({"64:ff9b::10.0.0.0/104"}), "64:ff9b::10.0.0.1"), kAllowed);
  EXPECT_EQ(by_address(allowing({"169.254.0.0/16"}), "169.254.169.254"), kAllowed);
}

TEST(PolicyDecisions, MetadataNeedsARuleOfItsOwn) {
  const Policy around = allowing({"100.64.0.0/10", "192.0.0.0/24", "168.63.0.0/16", "fc00::/7",
                                  "::/3", "64:ff9b::/96", "2002::/16", "2001::/32"},
                                 {"a.test"});
  for (const char* address : kLinkLocal) {
    EXPECT_EQ(by_address(around, address), Reason::kLinkLocal) << address;
    EXPECT_EQ(by_name(around, "a.test", address), Reason::kLinkLocal) << address;
    EXPECT_EQ(answer(around, "a.test", address), Reason::kLinkLocal) << address;
    EXPECT_EQ(by_address(allowing({address}), address), kAllowed) << address;
  }
}

TEST(PolicyDecisions, APrivateRuleIsForItsOwnNameAndPort) {
  const Policy policy = allowing({"*.test"}, {"db.test:5432"});
  for (const char* address : kPrivate) {
    EXPECT_EQ(answer(policy, "db.test", address), kAllowed) << address;
    EXPECT_EQ(by_name(policy, "db.test", address, 5432), kAllowed) << address;
    EXPECT_EQ(by_name(policy, "db.test", address, 22), Reason::kPrivate) << address;
    EXPECT_EQ(by_name(policy, "a.db.test", address, 5432), Reason::kPrivate) << address;
    EXPECT_EQ(by_address(policy, address, 5432), Reason::kPrivate) << address;
  }
  EXPECT_EQ(by_name(policy, "db.test", "192.0.2.1", 5432), kAllowed);
  EXPECT_EQ(by_name(policy, "db.test", "0.0.0.0", 5432), Reason::kUnusable);
}

TEST(PolicyDecisions, AnAnswerMayHoldWhatARangeOpens) {
  const Policy policy = allowing({"a.test", "10.1.0.0/16:443"});
  EXPECT_EQ(answer(policy, "a.test", "10.1.0.1"), kAllowed);
  EXPECT_EQ(answer(policy, "a.test", "10.2.0.1"), Reason::kPrivate);
  EXPECT_EQ(answer(policy, "b.test", "10.1.0.1"), Reason::kName);
  EXPECT_EQ(by_name(policy, "a.test", "10.1.0.1", 22), Reason::kPrivate);
}

TEST(PolicyDecisions, OnlyAnOpenPolicyLooksUpAddresses) {
  EXPECT_TRUE(may_look_up(Policy{.is_open = true}, ip("192.0.2.1")));
  EXPECT_FALSE(may_look_up(Policy{.is_open = true}, ip("10.0.0.1")));
  EXPECT_FALSE(may_look_up(allowing({"2001:db8::/32"}), ip("2001:db8::1")));
}

TEST(PolicyDecisions, AHostPortIsOnePortOfTheLoopback) {
  Policy policy = allowing({"0.0.0.0/0", "126.0.0.0/7", "::/0", "127.0.1.0/24"});
  policy.allow_host_port(5432);
  EXPECT_EQ(by_address(policy, "127.0.0.1", 5432), kAllowed);
  EXPECT_EQ(by_address(policy, "::1", 5432), kAllowed);
  EXPECT_EQ(by_address(policy, "127.0.0.1", 5433), Reason::kPrivate);
  EXPECT_EQ(by_address(policy, "127.0.0.2", 5432), Reason::kPrivate);

  std::vector<std::string> ranges;
  for (const Destinations& rule : policy.loopback_ranges()) ranges.push_back(rule.range.text());
  EXPECT_THAT(ranges, testing::ElementsAre("127.0.1.0/24", "127.0.0.1/32", "::1/128"));
}

Policy narrowed(Policy policy, Texts denied, Texts excepted = {}) {
  for (const char* rule : denied) policy.narrowing.deny(rule).take();
  for (const char* rule : excepted) policy.narrowing.except(rule).take();
  return policy;
}

TEST(PolicyDecisions, ANarrowingTakesAwayAddressesAndTheNamesThatLeadThere) {
  const Policy policy = narrowed({.is_open = true}, {"192.0.2.0/24"}, {"192.0.2.7", "kept.test"});
  EXPECT_NE(by_address(policy, "192.0.2.1"), kAllowed);
  EXPECT_NE(by_name(policy, "site.test", "192.0.2.1"), kAllowed);
  EXPECT_EQ(by_address(policy, "192.0.2.7"), kAllowed);
  EXPECT_EQ(by_name(policy, "kept.test", "192.0.2.1"), kAllowed);
  EXPECT_EQ(by_name(policy, "site.test", "198.51.100.1"), kAllowed);
}

TEST(PolicyDecisions, DenyingAllCoversIpv6AndLookups) {
  const Policy policy = narrowed({.is_open = true}, {"0.0.0.0/0"}, {"*.kept.test"});
  for (const char* text : kPublic) EXPECT_NE(by_address(policy, text), kAllowed) << text;
  EXPECT_FALSE(may_look_up(policy, "site.test"));
  EXPECT_FALSE(may_look_up(policy, ip("192.0.2.1")));
  EXPECT_TRUE(may_look_up(policy, "a.kept.test"));
}

TEST(PolicyDecisions, AnExceptionAllowsNothingThatThePolicyDoesNot) {
  const Texts all{"0.0.0.0/0", "::/0", "*.test"};
  const Policy some = narrowed(allowing({"site.test:443"}), {"0.0.0.0/0"}, all);
  EXPECT_EQ(by_name(some, "site.test", "192.0.2.1"), kAllowed);
  EXPECT_NE(by_name(some, "site.test", "192.0.2.1", 80), kAllowed);
  EXPECT_NE(by_address(some, "192.0.2.1"), kAllowed);
  EXPECT_FALSE(may_look_up(some, "other.test"));

  const Policy open = narrowed({.is_open = true}, {"0.0.0.0/0"}, all);
  for (const char* text : kPrivate) EXPECT_NE(by_address(open, text), kAllowed) << text;
  for (const char* text : kLinkLocal) EXPECT_NE(by_name(open, "site.test", text), kAllowed) << text;
}

}  // namespace
}  // namespace cordon::gateway
