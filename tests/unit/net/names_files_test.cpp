#include <gmock/gmock.h>

#include "netstack/gateway/names/host_files.h"
#include "tests/unit/net/names_wire.h"

namespace cordon::gateway {
namespace {

using dns_wire::ip;
using testing::ElementsAre;
using testing::Pair;

Nameserver server(const char* address, const char* zone = "") { return {ip(address), zone}; }

HostSettings with_resolv_conf(std::string_view text, std::string_view hostname = "host") {
  HostSettings settings;
  settings.parse_resolv_conf(text, hostname);
  return settings;
}

TEST(HostsFile, HasAliasesCommentsAndMistakes) {
  HostSettings settings;
  settings.parse_hosts(
      "# 192.0.2.9 a.test\n"
      "192.0.2.1\tA.test  a # b\r\n"
      "nonsense c.test\n"
      "192.0.2.7\n"
      "192.0.2.1 a.test. b@d\n"
      "  2001:db8::1 a.test");
  EXPECT_THAT(settings.hosts,
              ElementsAre(Pair("a", ElementsAre(ip("192.0.2.1"))),
                          Pair("a.test", ElementsAre(ip("192.0.2.1"), ip("2001:db8::1")))));
}

TEST(ResolvConf, HasUpToThreeNameservers) {
  EXPECT_THAT(with_resolv_conf("; nameserver 192.0.2.9\nnameserver 127.0.0.53\nnameserver what\n"
                               "nameserver\nnameserver ::1\nnameserver 192.0.2.1\n"
                               "nameserver 192.0.2.2\n")
                  .nameservers,
              ElementsAre(server("127.0.0.53"), server("::1"), server("192.0.2.1")));
  EXPECT_THAT(with_resolv_conf("").nameservers, ElementsAre(server("127.0.0.1")));
}

TEST(ResolvConf, NameserverMayHaveAZone) {
  HostSettings settings = with_resolv_conf("nameserver fe80::1%eth0\nnameserver ::1%lo\n");
  EXPECT_THAT(settings.nameservers, ElementsAre(server("fe80::1", "eth0"), server("::1")));
  EXPECT_THAT(settings.skip_zoned_nameservers(), ElementsAre(testing::HasSubstr("fe80::1%eth0")));
  EXPECT_THAT(settings.nameservers, ElementsAre(server("::1")));
}

TEST(ResolvConf, OptionsAreClamped) {
  const HostSettings settings =
      with_resolv_conf("options edns0 ndots:99 timeout:0\noptions attempts:4 rotate use-vc ndots:");
  EXPECT_EQ(settings.ndots, 15);
  EXPECT_EQ(settings.timeout_seconds, 1);
  EXPECT_EQ(settings.attempts, 4);
  EXPECT_TRUE(settings.rotates);
  EXPECT_TRUE(settings.uses_tcp);
}

TEST(ResolvConf, DotsDecideTheOrderOfTheSearch) {
  const HostSettings settings =
      with_resolv_conf("domain old.test\nsearch x.test Y.test.\noptions ndots:2");
  EXPECT_THAT(settings.search_names("a.b"), ElementsAre("a.b.x.test", "a.b.y.test", "a.b"));
  EXPECT_THAT(settings.search_names("a.b.c"), ElementsAre("a.b.c", "a.b.c.x.test", "a.b.c.y.test"));
}

TEST(ResolvConf, HostsOwnDomainIsTheDefaultSearch) {
  EXPECT_THAT(with_resolv_conf("", "host.corp.test").search, ElementsAre("corp.test"));
  EXPECT_THAT(with_resolv_conf("search .", "host.corp.test").search, ElementsAre());
}

TEST(HostFiles, MayBeMissingButNotUnreadable) {
  const std::string missing = testing::TempDir() + "no-such-directory/file";
  EXPECT_TRUE(HostSettings::read({missing, missing}).ok());
  EXPECT_EQ(HostSettings::read({missing, testing::TempDir()}).error().message,
            "cannot read " + testing::TempDir() + ": Is a directory");
}

}  // namespace
}  // namespace cordon::gateway
