// The network's options, its part of the plan, and the lines about its refusals.
#include <gmock/gmock.h>

#include "netstack/gateway/policy/decisions.h"
#include "tests/unit/cli/fake_host.h"
#include "tools/cordon/cli/command_line.h"
#include "tools/cordon/cli/network_advice.h"
#include "tools/cordon/cli/plan.h"

namespace cordon::cli {
namespace {

using gateway::Refusal;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;
using Reason = Refusal::Reason;
using Words = std::vector<std::string>;

// `words` follow "cordon do".
Outcome<Plan> try_plan(Words words, const FakeHost& host) {
  words.insert(words.begin(), "do");
  words.emplace_back("true");
  const auto command = std::get<DoCommand>(TRY(parse_command_line(words, host)));
  return make_plan(command.options, command.arguments, host);
}

Plan plan(const Words& words, const FakeHost& host = FakeHost()) {
  return try_plan(words, host).take();
}

std::string error_of(const Words& words, const FakeHost& host = FakeHost()) {
  const auto outcome = try_plan(words, host);
  return outcome.ok() ? "no error" : outcome.error().message;
}

gateway::Config config(const Words& words, const FakeHost& host = FakeHost()) {
  return plan(words, host).gateway.value();
}

FakeHost host_with(Environment environment) {
  return FakeHost("/home/ada/project", std::move(environment));
}

// The files that Cordon supplies at or beneath `path`, by path.
std::map<std::string, std::string> supplied(const Plan& plan, std::string_view path) {
  std::map<std::string, std::string> files;
  for (const control::Mount& mount : plan.layout.container("").mounts) {
    const auto* file = std::get_if<control::TextFile>(&mount.source);
    if (file != nullptr && is_within(mount.path, path)) files[mount.path] = file->text;
  }
  return files;
}

std::string text_at(const Plan& plan, const std::string& path) {
  return supplied(plan, path)[path];
}

std::string variable(const Plan& plan, const std::string& name) {
  for (const std::string& entry : plan.command.environment) {
    if (entry.starts_with(name + "=")) return entry.substr(name.size() + 1);
  }
  return "unset";
}

net::TransportAddress at(const char* address, uint16_t port) {
  return {net::IpAddress::parse(address).value(), port};
}

TEST(NetworkOptions, ThereIsAGatewayOnlyIfSomethingIsAskedFor) {
  EXPECT_FALSE(plan({}).gateway);
  EXPECT_FALSE(plan({"--network", "open", "--net=none"}).gateway);
  EXPECT_TRUE(config({"--network", "open"}).policy.is_open);
  EXPECT_TRUE(config({"--network", "none", "-p", "80:80"}).policy.is_closed());
  EXPECT_EQ(config({"--allow-net", "a.test", "--allow-private", "b.test"}).policy.names.size(), 2);
  EXPECT_EQ(config({"--host-port", "5432"}).policy.loopback_ranges().at(0).port, 5432);
  EXPECT_EQ(config({"--network=open", "--hostname", "Box"}).hostname, "box");
}

TEST(NetworkOptions, NoneContradictsEachWayOutInEitherOrder) {
  for (const char* option : {"--allow-net=a.test", "--allow-private=a.test", "--host-port=80"}) {
    EXPECT_THAT(error_of({"--network=none", option}), HasSubstr("contradicts"));
    EXPECT_THAT(error_of({option, "--network=none"}), HasSubstr("contradicts"));
  }
}

TEST(NetworkOptions, ErrorsNameTheOptionAndTheCureButNoPassword) {
  EXPECT_THAT(error_of({"--network", "host"}), HasSubstr("--host-port PORT"));
  EXPECT_THAT(error_of({"--network", "bridge"}), HasSubstr("use --network open"));
  EXPECT_THAT(error_of({"--network", "a.test"}), HasSubstr("expected none or open"));
  EXPECT_THAT(error_of({"--host-port", "0"}), StartsWith("--host-port '0': the port must"));
  EXPECT_THAT(error_of({"--host-port", "80,443"}), HasSubstr("repeat the option"));
  EXPECT_THAT(error_of({"-P"}), HasSubstr("-p HOSTPORT:PORT"));
  for (const std::string option : {"--allow-net", "--allow-private", "--host-port"}) {
    EXPECT_THAT(
        error_of({option, "https://ada:hunter2@a.test:0/?key=hunter2"}),
        AllOf(StartsWith(option + " 'https://...@a.test:0/...'"), Not(HasSubstr("hunter2"))));
  }
}

TEST(NetworkOptions, PublishesOnLoopbackUnlessToldOtherwise) {
  Words published;
  for (const auto& [protocol, host, port] :
       config({"-p", "8080:80", "-p8080:53/UDP", "--publish=0.0.0.0:81:82/tcp", "-p",
               "[::1]:8080:80", "-p", ":::83:84", "-p", " 127.0.0.2:8080:80 "})
           .publications) {
    published.push_back(host.text() + (protocol == net::Protocol::kUdp ? " udp " : " tcp ") +
                        std::to_string(port));
  }
  EXPECT_THAT(published,
              ElementsAre("127.0.0.1:8080 tcp 80", "127.0.0.1:8080 udp 53", "0.0.0.0:81 tcp 82",
                          "[::1]:8080 tcp 80", "[::]:83 tcp 84", "127.0.0.2:8080 tcp 80"));
}

TEST(NetworkOptions, RefusesPublicationsThatItLacks) {
  const std::map<std::string, std::string> cases{{"80", "-p 80:80"},
                                                 {"0:80", "-p 80:80"},
                                                 {"127.0.0.1::80", "-p 80:80"},
                                                 {"127.0.0.1:80", "two ports"},
                                                 {"[::1]:80", "two ports"},
                                                 {"8000-8010:8000-8010", "ranges of ports"},
                                                 {"80:80,81:81", "repeat"},
                                                 {"80:80/sctp", "tcp or udp"},
                                                 {"80:0", "1 to 65535"},
                                                 {"65536:80", "1 to 65535"},
                                                 {"", "1 to 65535"},
                                                 {"localhost:80:80", "such as 127.0.0.1"},
                                                 {":80:80", "0.0.0.0"},
                                                 {"224.0.0.1:80:80", "address of this host"}};
  for (const auto& [text, reason] : cases) {
    EXPECT_THAT(error_of({"-p", text}), HasSubstr(reason)) << text;
  }
  for (const char* second : {"80:81", "0.0.0.0:80:80"}) {
    EXPECT_THAT(error_of({"-p", "80:80", "-p", second}), HasSubstr("has taken 127.0.0.1:80"));
  }
}

TEST(NetworkPlan, TheHostsResolverSettingsAreNeverShown) {
  FakeHost host;
  host.file("/run/resolve/stub.conf", "nameserver 127.0.0.53\nsearch corp.test\n");
  host.link("/etc/resolv.conf", "../run/resolve/stub.conf");
  host.directory("/image");
  for (const char* root : {"--workspace=cow", "--rootfs=/image"}) {
    EXPECT_EQ(text_at(plan({root, "--allow-net=a.test"}, host), "/etc/resolv.conf"),
              "nameserver 198.19.255.1\n");
    EXPECT_THAT(text_at(plan({root}, host), "/etc/resolv.conf"),
                AllOf(HasSubstr("no network"), Not(HasSubstr("nameserver"))));
  }
}

TEST(NetworkPlan, NamesComeFromFilesAndDnsAndOtherDatabasesStay) {
  FakeHost host;
  host.file("/etc/nsswitch.conf", "passwd: files sss\n hosts :\tmdns4 [NOTFOUND=return]\nrpc: db");
  host.directory("/image");
  EXPECT_EQ(text_at(plan({"--network=open"}, host), "/etc/nsswitch.conf"),
            "passwd: files sss\nrpc: db\nhosts: files dns\n");
  EXPECT_EQ(text_at(plan({"--network=open", "--rootfs=/image"}, host), "/etc/nsswitch.conf"),
            "hosts: files dns\n");
}

TEST(NetworkPlan, TheProxyGoesToTheGatewayAndNotToTheGuest) {
  const FakeHost host = host_with({{"HTTPS_PROXY", "http://ada:pw@upper.test:1"},
                                   {"https_proxy", "lower.test:2"},
                                   {"NO_PROXY", ""},
                                   {"no_proxy", "a.test"}});
  const gateway::Proxy proxy = config({"--network=open"}, host).proxy.value();
  EXPECT_EQ(proxy.host, "upper.test");
  EXPECT_TRUE(is_excepted(proxy, "a.test", 443));
  EXPECT_THAT(plan({"--network=open"}, host).command.environment,
              Not(Contains(testing::ContainsRegex("PROXY|proxy"))));
  EXPECT_EQ(variable(plan({"--network=open", "-e", "https_proxy"}, host), "https_proxy"),
            "lower.test:2");
  EXPECT_EQ(config({"--network=open"}, host_with({{"https_proxy", "p:2"}})).proxy.value().port, 2);
}

TEST(NetworkPlan, ABadProxyMattersOnlyWhereItWouldBeUsed) {
  const FakeHost host = host_with({{"https_proxy", "socks5://ada:hunter2@proxy.test"}});
  EXPECT_THAT(error_of({"--allow-net=192.0.2.1"}, host),
              AllOf(StartsWith("https_proxy: a SOCKS"), Not(HasSubstr("hunter2"))));
  EXPECT_EQ(error_of({}, host), "no error");
  EXPECT_FALSE(config({"-p", "80:80", "--host-port", "81"}, host).proxy);
  EXPECT_FALSE(
      config({"--network=open"}, host_with({{"https_proxy", "socks5://p"}, {"NO_PROXY", "*"}}))
          .proxy);
}

std::string pem(const std::string& label, const std::string& body) {
  return "-----BEGIN " + label + "-----\n" + body + "\n-----END " + label + "-----\n";
}

TEST(Certificates, ArePassedAsReadOnlyCopiesWhenThereIsAWayOut) {
  FakeHost host = host_with({{"SSL_CERT_FILE", "/home/ada/ca.pem"}, {"PIP_CERT", "../link"}});
  host.file("/home/ada/ca.pem", pem("CERTIFICATE", "AAAA"));
  host.link("/home/ada/link", "ca.pem");
  host.directory("/image");
  for (const char* other : {"--workspace=rw", "--rootfs=/image", "--env=SSL_CERT_FILE"}) {
    const Plan result = plan({"--allow-net=a.test", other}, host);
    const std::string copy = variable(result, "SSL_CERT_FILE");
    EXPECT_EQ(text_at(result, copy), pem("CERTIFICATE", "AAAA"));
    EXPECT_TRUE(result.layout.tree_at(copy)->mount.read_only);
    EXPECT_EQ(variable(result, "PIP_CERT"), copy);
  }
  EXPECT_EQ(variable(plan({"--network=open", "-e", "PIP_CERT=/own"}, host), "PIP_CERT"), "/own");
  EXPECT_EQ(variable(plan({}, host), "SSL_CERT_FILE"), "unset");
  EXPECT_THAT(supplied(plan({"-p", "80:80"}, host), "/run"), IsEmpty());
}

TEST(Certificates, NothingElseInTheirFileIsCopied) {
  const std::string certificate = pem("CERTIFICATE", "AAAA");
  const std::string key = pem("PRIVATE KEY", "SECRET");
  const std::string unended = certificate.substr(0, certificate.size() - 1);
  for (const std::string& text :
       {key + certificate, unended + key, "password: SECRET\n" + certificate + "SECRET",
        certificate + pem("EC PRIVATE KEY", "SECRET"), pem("CERTIFICATE", key) + certificate,
        certificate + "-----BEGIN CERTIFICATE-----\nSECRET",
        certificate + "-----BEGIN CERTIFICATE"}) {
    FakeHost host = host_with({{"CURL_CA_BUNDLE", "/both.pem"}});
    host.file("/both.pem", text);
    const Plan result = plan({"--network=open"}, host);
    EXPECT_EQ(text_at(result, variable(result, "CURL_CA_BUNDLE")), certificate) << text;
  }
}

TEST(Certificates, ADirectoryKeepsItsHashedNamesAndLosesItsKeys) {
  FakeHost host = host_with({{"SSL_CERT_DIR", "/certs::/empty"}});
  host.file("/certs/a.pem", pem("CERTIFICATE", "AAAA") + pem("RSA PRIVATE KEY", "SECRET"));
  host.link("/certs/5ed36f99.0", "a.pem");
  host.file("/certs/unhashed.crt", pem("CERTIFICATE", "BBBB"));
  host.file("/certs/a.key", pem("PRIVATE KEY", "SECRET"));
  host.file("/certs/a.p12", "SECRET");
  host.file("/certs/private/b.pem", pem("CERTIFICATE", "CCCC"));
  host.link("/certs/dangling", "nowhere");
  host.directory("/empty");
  const Plan result = plan({"--network=open"}, host);
  EXPECT_EQ(variable(result, "SSL_CERT_DIR"),
            "/run/cordon/certificates/0:/run/cordon/certificates/1");
  EXPECT_THAT(supplied(result, "/run"),
              ElementsAre(testing::Pair(EndsWith("/0/5ed36f99.0"), pem("CERTIFICATE", "AAAA")),
                          testing::Pair(EndsWith("/0/unhashed.crt"), pem("CERTIFICATE", "BBBB"))));
  EXPECT_TRUE(result.layout.has_entry_at("/run/cordon/certificates/1"));
}

TEST(Certificates, AVariableThatCannotBePassedOnGetsAWarning) {
  const auto warning = [](const char* path, const char* option = "--workspace=cow") {
    FakeHost host = host_with({{"AWS_CA_BUNDLE", path}});
    host.file("/good", pem("CERTIFICATE", "AAAA"));
    host.file("/key", pem("PRIVATE KEY", "SECRET"));
    host.file("/huge", pem("CERTIFICATE", std::string(4 * kMiB, 'A')));
    const Plan result = plan({"--network=open", option}, host);
    EXPECT_EQ(variable(result, "AWS_CA_BUNDLE"), "unset");
    return result.warnings.at(0);
  };
  EXPECT_THAT(warning("/missing"), StartsWith("AWS_CA_BUNDLE is not passed on: /missing: No such"));
  EXPECT_THAT(warning("/key"), HasSubstr("no PEM certificate"));
  EXPECT_THAT(warning("/huge"), HasSubstr("over 4 MiB"));
  EXPECT_THAT(warning("/good", "--volume=/tmp:/run"), HasSubstr("a mount covers"));
}

std::string line(Reason reason, net::TransportAddress destination, const std::string& name = "",
                 net::Protocol protocol = net::Protocol::kTcp) {
  return explain({reason, protocol, destination, name, "other.test"});
}

TEST(NetworkAdvice, EndsWithTheNarrowestOption) {
  EXPECT_EQ(line(Reason::kName, {}, "a.test"),
            "refused to look up a.test; to allow it, add --allow-net a.test");
  EXPECT_EQ(line(Reason::kPort, at("192.0.2.1", 22), "a.test"),
            "refused a connection to a.test:22; to allow it, add --allow-net a.test:22");
  EXPECT_EQ(line(Reason::kPort, at("192.0.2.1", 0), "a.test", net::Protocol::kPing),
            "refused a ping to a.test; to allow it, add --allow-net a.test");
  EXPECT_EQ(line(Reason::kAddress, at("2001:db8::1", 53), "", net::Protocol::kUdp),
            "refused UDP to [2001:db8::1]:53; to allow it, add --allow-net '[2001:db8::1]:53'");
  EXPECT_EQ(line(Reason::kPrivate, at("10.0.0.1", 0), "a.test"),
            "refused to look up a.test, which leads to a private address; to allow it, add "
            "--allow-private a.test");
  EXPECT_THAT(line(Reason::kPrivate, at("10.0.0.1", 80)), EndsWith("--allow-net 10.0.0.1:80"));
  EXPECT_THAT(line(Reason::kPrivate, at("::1", 80)), EndsWith("--host-port 80"));
  EXPECT_THAT(line(Reason::kPrivate, at("127.0.0.2", 80)), EndsWith("--allow-net 127.0.0.2:80"));
  EXPECT_THAT(line(Reason::kLinkLocal, at("169.254.169.254", 80), "a.test"),
              AllOf(HasSubstr("credentials"), EndsWith("--allow-net 169.254.169.254:80")));
  EXPECT_THAT(line(Reason::kOtherSite, at("192.0.2.1", 443), "a.test"),
              AllOf(HasSubstr("the site other.test"), EndsWith("--allow-net 192.0.2.1:443")));
  EXPECT_THAT(line(Reason::kUnchecked, at("240.1.0.1", 80), "a.test"), EndsWith("--network open"));
}

TEST(NetworkAdvice, OffersNoOptionThatWouldBeRefused) {
  for (const std::string& text :
       {line(Reason::kUnusable, at("224.0.0.1", 80)), line(Reason::kName, {}, "localhost"),
        line(Reason::kName, {}, "0x7f.1"), line(Reason::kName, {}, "*.test"),
        line(Reason::kName, {}, "https://a.test"), line(Reason::kLinkLocal, {}, "a.test"),
        line(Reason::kPrivate, at("240.1.0.1", 80)), line(Reason{200}, {})}) {
    EXPECT_THAT(text, EndsWith("; no option allows that"));
  }
}

TEST(NetworkAdvice, TheGuestsTextCannotPassForAdvice) {
  EXPECT_EQ(line(Reason::kName, {}, "a'; add $(id)\n\x1b\xff"),
            R"(refused to look up 'a\x27;\x20add\x20$(id)\x0a\x1b\xff'; no option allows that)");
  EXPECT_THAT(explain({.reason = Reason::kOtherSite, .site = std::string(200, '!')}),
              HasSubstr("'" + std::string(64, '!') + "...'"));
}

TEST(NetworkAdvice, SaysThatTheNetworkIsOff) {
  for (const auto& wanted : {at("127.0.0.1", 53), at("169.254.169.254", 80), at("224.0.0.1", 1)}) {
    EXPECT_THAT(explain_no_network(wanted), EndsWith("--allow-net HOST or --network open"));
  }
  EXPECT_THAT(explain_no_network(at("192.0.2.1", 80)),
              EndsWith("add --network open or --allow-net 192.0.2.1:80"));
  EXPECT_THAT(explain_no_network(at("10.0.0.1", 80)), EndsWith("add --allow-net 10.0.0.1:80"));
}

}  // namespace
}  // namespace cordon::cli
