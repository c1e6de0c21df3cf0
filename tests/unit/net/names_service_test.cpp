#include <sys/timerfd.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include <gmock/gmock.h>

#include "netstack/gateway/names/name_service.h"
#include "netstack/gateway/names/nameservers.h"
#include "tests/unit/net/names_mock.h"

namespace cordon::gateway::dns_wire {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::IsEmpty;
using Reason = Refusal::Reason;

// The code of a reply, and the data of its records.
using Outline = std::pair<int, std::vector<std::string>>;
const Outline kEmpty{kNoError, {}};
const Outline kUnknown{kNoSuchName, {}};
const Outline kFailed{kServerFailure, {}};

Outline outline(const std::string& reply) {
  Outline result{u16_at(reply, 2) & 15, {}};
  size_t at = 12;
  while (reply.at(at) != 0) at += 1 + reply[at];
  at += 5;
  for (int count = u16_at(reply, 6); count > 0; --count) {
    result.second.push_back(reply.substr(at + 12, u16_at(reply, at + 10)));
    at += 12 + result.second.back().size();
  }
  return result;
}

Outline addresses(std::initializer_list<std::string_view> texts) {
  Outline result = kEmpty;
  for (const std::string_view text : texts) result.second.push_back(address_data(text));
  return result;
}

auto is_refusal(Reason reason, const std::string& name, std::string_view address = "::") {
  return FieldsAre(reason, testing::_, net::TransportAddress{ip(address)}, name, "");
}

class NameServiceTest : public testing::Test {
 protected:
  void allow(const std::string& name) { config_.policy.names.push_back({name}); }
  void allow_below(const std::string& name) { config_.policy.names.push_back({name, true}); }
  void allow_private(const std::string& name) {
    config_.policy.names.push_back({.name = name, .may_be_private = true});
  }

  // The files are gone by the time that it returns.
  void start(const std::string& resolv_conf = "", const std::string& hosts = "") {
    std::string directory = testing::TempDir() + "names-XXXXXX";
    ASSERT_NE(mkdtemp(directory.data()), nullptr);
    const HostFiles files{directory + "/hosts", directory + "/resolv.conf", mock_.port()};
    std::ofstream(files.hosts) << hosts;
    std::ofstream(files.resolv_conf) << "nameserver 127.0.0.1\nsearch .\n" << resolv_conf;
    const auto refused = [this](Refusal refusal) { refusals_.push_back(std::move(refusal)); };
    service_ = NameService::create(config_, refused, files).take();
    std::filesystem::remove_all(directory);
  }

  void run_until(const std::function<bool()>& is_done) {
    for (int turn = 0; !is_done(); ++turn) {
      ASSERT_LT(turn, 300);
      if (mock_.wait(service_->fd(), 100)) service_->process();
    }
  }

  void send(const std::string& message) {
    service_->answer(text_bytes(message), net::Protocol::kTcp,
                     [this](Bytes reply) { replies_.emplace_back(as_text(reply)); });
  }
  Outline exchange(const std::string& message) {
    replies_.clear();
    send(message);
    run_until([&] { return !replies_.empty(); });
    return outline(replies_.at(0));
  }
  Outline ask(const std::string& name, int type = kA) { return exchange(query(name, type)); }

  StandIn stand_in_for(const std::string& name) {
    const Outline answer = ask(name);
    EXPECT_EQ(answer.second.size(), 1);
    const auto address = net::IpAddress::from_bytes(text_bytes(answer.second.at(0))).value();
    return service_->stand_in(address).value();
  }

  const std::set<std::string>& names_asked() {
    mock_.wait(-1, 0);
    return mock_.names_asked;
  }

  MockNameserver mock_;
  Config config_;
  std::vector<Refusal> refusals_;
  std::vector<std::string> replies_;
  std::unique_ptr<NameService> service_;
};

TEST_F(NameServiceTest, AllowedNameIsAnsweredAndRemembered) {
  allow("a.test");
  mock_.add_address("a.test", "192.0.2.1");
  mock_.add_address("a.test", "2001:db8::1");
  start();
  EXPECT_THAT(service_->names_of(ip("192.0.2.1")), IsEmpty());
  EXPECT_EQ(ask("A.Test"), addresses({"192.0.2.1"}));
  EXPECT_EQ(ask("a.test", kAaaa), addresses({"2001:db8::1"}));
  EXPECT_THAT(service_->names_of(ip("192.0.2.1")), ElementsAre("a.test"));
  EXPECT_THAT(service_->names_of(ip("2001:db8::1")), ElementsAre("a.test"));
  EXPECT_THAT(names_asked(), ElementsAre("a.test"));
  EXPECT_THAT(refusals_, IsEmpty());
}

TEST_F(NameServiceTest, OtherNamesAreSentNowhere) {
  allow("a.test");
  allow_below("b.test");
  start("", "192.0.2.1 c.test");
  for (const char* name : {"c.test", "x.a.test", "b.test", "xb.test"}) {
    for (const int type : {kA, kTxt, kHttps}) {
      refusals_.clear();
      EXPECT_EQ(ask(name, type), kUnknown);
      EXPECT_THAT(refusals_, ElementsAre(is_refusal(Reason::kName, name)));
    }
  }
  EXPECT_THAT(names_asked(), IsEmpty());
}

TEST_F(NameServiceTest, OddLabelsAreNeverAnAllowedName) {
  allow("a.test");
  allow_below("b.test");
  for (const bool is_open : {false, true}) {
    config_.policy.is_open = is_open;
    start();
    for (const std::string& odd :
         {label("a.test") + name(""), label("a") + name("test\0.evil"s),
          label("x.b") + name("test"), label("evil.test\0"s) + name("b.test"),
          label("x y") + name("b.test")}) {
      EXPECT_EQ(exchange(header(0x0100, 1) + question(odd, kA)), kUnknown);
    }
  }
  EXPECT_THAT(names_asked(), IsEmpty());
}

TEST_F(NameServiceTest, NoneOfTheGuestsBytesArePassedOn) {
  allow("a.test");
  start();
  const std::string option = u16(65001) + u16(6) + "secret";
  const std::string opt = '\0' + u16(41) + u16(1232) + u16(0) + u16(0) + u16(10) + option;
  EXPECT_EQ(exchange(header(0x0130, 1, 0, 1) + question(name("a.TeSt"), kTxt) + opt), kUnknown);
  ASSERT_EQ(mock_.queries.size(), 1);
  const std::string expected = header(0x0100, 1, 0, 1) + question(name("a.test"), kTxt);
  EXPECT_THAT(mock_.queries[0].substr(2), testing::StartsWith(expected.substr(2)));
  EXPECT_THAT(mock_.queries[0], testing::Not(testing::HasSubstr("secret")));
}

TEST_F(NameServiceTest, ScrapGetsAnEmptyReply) {
  start();
  send("scrap");
  EXPECT_THAT(replies_, ElementsAre(""));
}

TEST_F(NameServiceTest, HostsFileComesFirst) {
  allow("a.test");
  mock_.add_address("a.test", "2001:db8::9");
  start("", "192.0.2.1 a.test\n");
  EXPECT_EQ(ask("a.test"), addresses({"192.0.2.1"}));
  EXPECT_EQ(ask("a.test", kAaaa), kEmpty);
  EXPECT_THAT(names_asked(), IsEmpty());
}

TEST_F(NameServiceTest, ProtectedAddressesAreLeftOut) {
  allow("a.test");
  for (const char* address : {"10.0.0.1", "192.0.2.1", "127.0.0.1", "fd00::1"}) {
    mock_.add_address("a.test", address);
  }
  start();
  EXPECT_EQ(ask("a.test"), addresses({"192.0.2.1"}));
  EXPECT_EQ(ask("a.test", kAaaa), kEmpty);
  EXPECT_THAT(service_->names_of(ip("10.0.0.1")), IsEmpty());
  EXPECT_THAT(refusals_, IsEmpty());
}

TEST_F(NameServiceTest, NameWithOnlyProtectedAddressesIsRefused) {
  config_.policy.is_open = true;
  mock_.add_address("a.test", "10.0.0.1");
  start();
  for (const int type : {kA, kAaaa}) {
    refusals_.clear();
    EXPECT_EQ(ask("a.test", type), kUnknown);
    EXPECT_THAT(refusals_, ElementsAre(is_refusal(Reason::kPrivate, "a.test", "10.0.0.1")));
  }
}

TEST_F(NameServiceTest, MappedAddressIsJudgedAsIpv4) {
  allow("a.test");
  mock_.add("a.test", kAaaa, std::string(10, '\0') + "\xff\xff" + address_data("10.0.0.1"));
  start();
  EXPECT_EQ(ask("a.test", kAaaa), kUnknown);
  EXPECT_THAT(refusals_, ElementsAre(is_refusal(Reason::kPrivate, "a.test", "10.0.0.1")));
}

TEST_F(NameServiceTest, PrivateNameOrRangeOpensThem) {
  allow_private("a.test");
  allow("b.test");
  config_.policy.ranges.push_back({{ip("192.168.0.0"), 16}});
  start("", "10.0.0.1 a.test b.test\n192.168.0.1 b.test\n240.1.0.1 a.test\n");
  EXPECT_EQ(ask("a.test"), addresses({"10.0.0.1"}));
  EXPECT_EQ(ask("b.test"), addresses({"192.168.0.1"}));
}

TEST_F(NameServiceTest, HostsLoopbackGetsAStandIn) {
  allow_private("db.test");
  start("", "::1 db.test\n127.0.0.1 db.test\n");
  EXPECT_THAT(stand_in_for("db.test"),
              FieldsAre("db.test", ElementsAre(net::kLoopback4, net::kLoopback6), false));
  EXPECT_EQ(ask("db.test", kAaaa), kEmpty);
  EXPECT_THAT(service_->names_of(net::kLoopback4), IsEmpty());
}

TEST_F(NameServiceTest, SearchListServesANameThatTheUserWrote) {
  allow("wiki");
  mock_.add("wiki.x.test", kTxt, "\1x");
  mock_.failing_names = {"wiki.y.test"};
  mock_.add_address("wiki.z.test", "192.0.2.1");
  mock_.add_address("wiki", "2001:db8::1");
  start("search w.test x.test y.test z.test");
  EXPECT_EQ(ask("wiki"), addresses({"192.0.2.1"}));
  EXPECT_EQ(ask("wiki", kAaaa), kEmpty);
  EXPECT_THAT(service_->names_of(ip("192.0.2.1")), ElementsAre("wiki"));
}

TEST_F(NameServiceTest, SearchListDoesNotServeANameThatTheGuestMadeUp) {
  allow_below("a.test");
  start("search corp.test\noptions ndots:5");
  EXPECT_EQ(ask("secret.a.test"), kUnknown);
  config_.policy.is_open = true;
  start("search corp.test");
  EXPECT_EQ(ask("wiki"), kUnknown);
  EXPECT_THAT(names_asked(), ElementsAre("secret.a.test", "wiki"));
}

TEST_F(NameServiceTest, OtherTypesArePassedBack) {
  allow_below("a.test");
  mock_.add("_db._tcp.a.test", kSrv, "prwepo" + name("db.a.test"));
  mock_.add("x.a.test", kTxt, "\2hi");
  mock_.add("x.a.test", kMx, "pr" + label("mail") + kQuestionsName);
  start();
  EXPECT_EQ(ask("_db._tcp.a.test", kSrv), Outline(kNoError, {"prwepo" + name("db.a.test")}));
  EXPECT_EQ(ask("x.a.test", kTxt), Outline(kNoError, {"\2hi"}));
  EXPECT_EQ(ask("x.a.test", kMx), Outline(kNoError, {"pr" + name("mail.x.a.test")}));
  EXPECT_EQ(ask("x.a.test", kCname), kEmpty);
}

TEST_F(NameServiceTest, ServiceBindingsNeedAnOpenPolicy) {
  allow("a.test");
  mock_.add("a.test", kHttps, u16(1) + name(""));
  start();
  EXPECT_EQ(ask("a.test", kHttps), kEmpty);
  EXPECT_EQ(ask("a.test", kSvcb), kEmpty);
  EXPECT_THAT(names_asked(), IsEmpty());
  config_.policy.is_open = true;
  start();
  EXPECT_EQ(ask("a.test", kHttps), Outline(kNoError, {u16(1) + name("")}));
}

TEST_F(NameServiceTest, UnpromptedLookupsFailQuietly) {
  config_.hostname = "box";
  config_.policy.ranges.push_back({{ip("10.0.0.0"), 8}});
  mock_.add("1.2.0.192.in-addr.arpa", kPtr, name("a.test"));
  for (const bool is_open : {false, true}) {
    config_.policy.is_open = is_open;
    start("", "127.0.0.1 localhost\n");
    for (const char* name : {"localhost", "app.localhost", "Box", ""})
      EXPECT_EQ(ask(name), kUnknown);
    EXPECT_EQ(ask("1.0.0.10.in-addr.arpa", kPtr), kUnknown);
    EXPECT_EQ(ask("10.in-addr.arpa", kPtr), kUnknown);
    EXPECT_THAT(names_asked(), IsEmpty());
    EXPECT_EQ(ask("1.2.0.192.in-addr.arpa", kPtr),
              is_open ? Outline(kNoError, {name("a.test")}) : kUnknown);
  }
  EXPECT_THAT(refusals_, IsEmpty());
}

TEST_F(NameServiceTest, LongAnswerIsFetchedOverTcp) {
  allow("a.test");
  for (int last = 1; last <= 100; ++last) {
    mock_.add_address("a.test", "192.0.2." + std::to_string(last));
  }
  start();
  EXPECT_EQ(ask("a.test").second.size(), 100);
}

TEST_F(NameServiceTest, SilenceAboutTheOtherKindDoesNotHoldAnAnswerUp) {
  allow("a.test");
  mock_.add_address("a.test", "192.0.2.1");
  mock_.ignored_types = {kAaaa};
  start("options timeout:30 attempts:5");
  EXPECT_EQ(ask("a.test"), addresses({"192.0.2.1"}));
}

TEST_F(NameServiceTest, TroubleUpstreamIsAServerFailure) {
  allow("a.test");
  start("options timeout:1 attempts:1");
  mock_.failing_names = {"a.test"};
  EXPECT_EQ(ask("a.test"), kFailed);
  mock_.ignored_types = {kA, kAaaa};
  EXPECT_EQ(ask("a.test"), kFailed);
  start("options timeout:30 attempts:5");
  mock_.stop();
  EXPECT_EQ(ask("a.test"), kFailed);
  EXPECT_THAT(refusals_, IsEmpty());
}

TEST_F(NameServiceTest, NoTimerRunsWhileNothingIsPending) {
  const auto running_timers = [] {
    int count = 0;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
      itimerspec left{};
      if (timerfd_gettime(std::stoi(entry.path().filename()), &left) != 0) continue;
      if (left.it_value.tv_sec != 0 || left.it_value.tv_nsec != 0) ++count;
    }
    return count;
  };
  const int others = running_timers();
  allow("a.test");
  start();
  EXPECT_EQ(running_timers(), others);
  send(query("a.test", kA));
  EXPECT_EQ(running_timers(), others + 1);
  run_until([&] { return !replies_.empty(); });
  EXPECT_EQ(running_timers(), others);
  EXPECT_FALSE(mock_.wait(service_->fd(), 0));
}

TEST_F(NameServiceTest, PendingQuestionsAreBounded) {
  allow_below("a.test");
  start("options timeout:30");
  for (size_t count = 0; count < Nameservers::kMaxQuestions; ++count) {
    send(query("n" + std::to_string(count) + ".a.test", kTxt));
  }
  EXPECT_THAT(replies_, IsEmpty());
  send(query("another.a.test", kA));
  ASSERT_EQ(replies_.size(), 1);
  EXPECT_EQ(outline(replies_[0]), kFailed);
  service_.reset();
  EXPECT_EQ(replies_.size(), 1);
}

TEST_F(NameServiceTest, SameQuestionIsSharedByABoundedCrowd) {
  allow("a.test");
  start();
  for (size_t count = 0; count <= Nameservers::kMaxWaiters; ++count) send(query("a.test", kTxt));
  ASSERT_EQ(replies_.size(), 1);
  EXPECT_EQ(outline(replies_[0]), kFailed);
  run_until([&] { return replies_.size() > Nameservers::kMaxWaiters; });
  EXPECT_EQ(mock_.queries.size(), 1);
  EXPECT_EQ(ask("a.test", kTxt), kUnknown);
}

TEST_F(NameServiceTest, GatewaysOwnLookupIsOutsideThePolicy) {
  mock_.add_address("proxy.corp.test", "10.0.0.1");
  start("search corp.test", "127.0.0.1 localhost\n");
  const auto look_up = [&](std::string_view host) {
    std::optional<std::vector<net::IpAddress>> found;
    service_->look_up(host, [&](auto list) { found = std::move(list); });
    run_until([&] { return found.has_value(); });
    return found.value();
  };
  EXPECT_THAT(look_up("Proxy"), ElementsAre(ip("10.0.0.1")));
  EXPECT_THAT(look_up("localhost"), ElementsAre(net::kLoopback4));
  EXPECT_THAT(look_up("::1"), ElementsAre(net::kLoopback6));
  EXPECT_THAT(look_up("missing.test"), IsEmpty());
  EXPECT_THAT(look_up("no name"), IsEmpty());
  EXPECT_THAT(service_->names_of(ip("10.0.0.1")), IsEmpty());
  EXPECT_THAT(refusals_, IsEmpty());
}

class NamesBehindProxy : public NameServiceTest {
 protected:
  NamesBehindProxy() {
    config_.policy.is_open = true;
    config_.proxy = Proxy{.host = "proxy.test", .port = 3128};
  }
};

TEST_F(NamesBehindProxy, GetAStandInWhetherOrNotTheHostKnowsThem) {
  mock_.add_address("a.test", "192.0.2.1");
  mock_.add_address("a.test", "2001:db8::1");
  start("options timeout:30 attempts:5");
  EXPECT_THAT(stand_in_for("a.test"),
              FieldsAre("a.test", ElementsAre(ip("192.0.2.1"), ip("2001:db8::1")), true));
  EXPECT_EQ(ask("a.test", kAaaa), kEmpty);
  EXPECT_THAT(service_->names_of(ip("192.0.2.1")), IsEmpty());
  EXPECT_THAT(stand_in_for("unknown.test"), FieldsAre("unknown.test", IsEmpty(), true));
  mock_.ignored_types = {kA, kAaaa};
  EXPECT_THAT(stand_in_for("silent.test"), FieldsAre("silent.test", IsEmpty(), true));
}

TEST_F(NamesBehindProxy, AreRefusedForAnyProtectedAddress) {
  mock_.add_address("a.test", "192.0.2.1");
  mock_.add_address("a.test", "fd00::1");
  start();
  EXPECT_EQ(ask("a.test"), kUnknown);
  EXPECT_THAT(refusals_, ElementsAre(is_refusal(Reason::kPrivate, "a.test", "fd00::1")));
}

TEST_F(NamesBehindProxy, ThatItWouldTakeForSomethingLocalAreUnknown) {
  start();
  for (const char* name : {"127.0.0.1", "127.1", "0x7f.0x1", "2130706433", "intranet"}) {
    EXPECT_EQ(ask(name), kUnknown) << name;
  }
}

TEST_F(NamesBehindProxy, InALocalZoneGoThereOnlyIfSpelledOut) {
  ASSERT_TRUE(config_.policy.allow("wiki.internal").ok());
  start();
  for (const char* name : {"intranet", "localhost.localdomain", "a.local", "a.b.internal",
                           "home.arpa", "a.home.arpa"}) {
    refusals_.clear();
    EXPECT_EQ(ask(name), kUnknown) << name;
    EXPECT_THAT(refusals_, ElementsAre(testing::Field(&Refusal::name, name)));
  }
  EXPECT_EQ(ask("a.localhost"), kUnknown);
  for (const char* name : {"wiki.internal", "internal.test", "a.notlocal"}) {
    EXPECT_THAT(stand_in_for(name), FieldsAre(name, IsEmpty(), true));
  }
}

TEST_F(NamesBehindProxy, GoDirectlyIfExceptedOrPrivate) {
  allow_private("db.test");
  config_.proxy->excepted_names.push_back({"a.test"});
  start("", "192.0.2.1 a.test\n10.0.0.1 db.test\n");
  EXPECT_EQ(ask("a.test"), addresses({"192.0.2.1"}));
  EXPECT_EQ(ask("db.test"), addresses({"10.0.0.1"}));
}

TEST_F(NamesBehindProxy, DoNotSkipTheirLookupInAFlood) {
  start("options timeout:30");
  for (size_t count = 0; count < Nameservers::kMaxQuestions; ++count) {
    send(query("n" + std::to_string(count) + ".test", kTxt));
  }
  EXPECT_EQ(ask("a.test"), kFailed);
}

}  // namespace
}  // namespace cordon::gateway::dns_wire
