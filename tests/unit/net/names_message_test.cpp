#include <gmock/gmock.h>

#include "netstack/gateway/names/dns_message.h"
#include "tests/unit/net/names_wire.h"

namespace cordon::gateway::dns_wire {
namespace {

using namespace std::string_literals;
using dns::Code;
using testing::ElementsAre;
using testing::FieldsAre;

const std::string kQuestion = question(name("a.test"), kA);

dns::Query parsed(const std::string& message) {
  return dns::parse_query(text_bytes(message)).value();
}

std::string opt(size_t size, size_t version = 0) {
  return '\0' + u16(41) + u16(size) + u16(version) + u16(0) + u16(0);
}

dns::Answer reply_with(int type, std::initializer_list<std::string> records) {
  std::string message = header(0x8180, 1, records.size()) + question(name("a.test"), type);
  for (const std::string& each : records) message += each;
  return dns::parse_reply(text_bytes(message));
}

TEST(DnsQuery, NameIsInLowerCaseButEchoedAsItCame) {
  const dns::Query asked = parsed(query("WwW.A.test", kA));
  EXPECT_EQ(asked.name, "www.a.test");
  EXPECT_EQ(dns::write_reply(asked, {.records = {{70'000, "abcd"}}}, net::Protocol::kUdp),
            header(0x8180, 1, 1) + question(name("WwW.A.test"), kA) +
                record(kQuestionsName, kA, "abcd", 70'000));
}

TEST(DnsQuery, OddBytesInALabelAreEscaped) {
  const std::string odd = label("a.b") + label("c\0\x1b\\\xff"s) + name("test");
  EXPECT_EQ(parsed(header(0, 1) + question(odd, kA)).name, R"(a\046b.c\000\027\092\255.test)");
}

TEST(DnsQuery, RepliesAndScrapsGetNoAnswer) {
  EXPECT_FALSE(dns::parse_query(text_bytes(header(0x8000, 1) + kQuestion)));
  EXPECT_FALSE(dns::parse_query(text_bytes(header(0, 1).substr(0, 11))));
}

TEST(DnsQuery, OnlyOnePlainQuestionIsTaken) {
  const std::string longest = label(std::string(63, 'a'));
  const auto of_length = [&](size_t last) {
    return header(0, 1) + question(longest + longest + longest + name(std::string(last, 'a')), kA);
  };
  for (const auto& [message, code] : std::map<std::string, Code>{
           {of_length(61), Code::kNoError},
           {of_length(62), Code::kFormatError},
           {header(0, 0), Code::kFormatError},
           {header(0, 2) + kQuestion + question(name("b.test"), kA), Code::kFormatError},
           {header(0, 1) + kQuestion + "more", Code::kFormatError},
           {header(0, 1) + question(kQuestionsName, kA), Code::kFormatError},
           {query(std::string(64, 'a'), kA), Code::kFormatError},
           {header(0, 1, 1) + kQuestion + record(name("b"), kTxt, "\1x"), Code::kFormatError},
           {header(0, 1, 0, 1) + kQuestion + record(name(""), kTxt, "\1x"), Code::kFormatError},
           {header(0, 1, 0, 2) + kQuestion + opt(512) + opt(512), Code::kFormatError},
           {header(0x2800, 1) + kQuestion, Code::kNotImplemented},
           {query("a.test", 252), Code::kNotImplemented},
           {query("a.test", 255), Code::kNotImplemented},
           {header(0, 1) + name("a.test") + u16(kTxt) + u16(3), Code::kRefused},
       }) {
    EXPECT_EQ(parsed(message).code, code) << testing::PrintToString(message);
  }
}

TEST(DnsQuery, EveryShortenedQueryIsMalformed) {
  const std::string whole = header(0, 1, 0, 1) + kQuestion + opt(1232);
  EXPECT_EQ(parsed(whole).code, Code::kNoError);
  for (size_t size = 12; size < whole.size(); ++size) {
    EXPECT_EQ(parsed(whole.substr(0, size)).code, Code::kFormatError) << size;
  }
}

TEST(DnsQuery, LaterEdnsIsToldSo) {
  const dns::Query asked = parsed(header(0, 1, 0, 1) + kQuestion + opt(1232, 1));
  EXPECT_EQ(dns::write_reply(asked, {asked.code}, net::Protocol::kUdp),
            header(0x8080, 1, 0, 1) + kQuestion + opt(4096, 0x0100));
}

TEST(DnsAnswer, IsTruncatedToWhatTheClientTakes) {
  const dns::Answer answer{.records = std::vector<dns::Record>(300, {1, "abcd"})};
  const auto expect = [&](const std::string& message, net::Protocol transport, size_t limit) {
    const std::string reply = dns::write_reply(parsed(message), answer, transport);
    const int count = u16_at(reply, 6);
    EXPECT_EQ(reply.size(), message.size() + 16 * count);
    EXPECT_EQ(count, std::min<size_t>(300, (limit - message.size()) / 16));
    EXPECT_EQ((u16_at(reply, 2) & 0x0200) != 0, count < 300);
  };
  const std::string with_edns = header(0, 1, 0, 1) + kQuestion;
  expect(query("a.test", kA), net::Protocol::kUdp, 512);
  expect(with_edns + opt(0), net::Protocol::kUdp, 512);
  expect(with_edns + opt(1232), net::Protocol::kUdp, 1232);
  expect(with_edns + opt(65535), net::Protocol::kUdp, 4096);
  expect(query("a.test", kA), net::Protocol::kTcp, 65535);
}

TEST(DnsReply, AliasesAreFollowedAndStrangersDropped) {
  const dns::Answer answer = reply_with(kA, {
                                                record(name("C.test"), kA, "real", 500),
                                                record(name("other.test"), kA, "fake"),
                                                record(name("b.test"), kCname, name("c.TEST"), 30),
                                                record(kQuestionsName, kCname, name("b.test")),
                                                record(name("c.test"), kTxt, "\3txt"),
                                            });
  EXPECT_EQ(answer.code, Code::kNoError);
  EXPECT_THAT(answer.records, ElementsAre(FieldsAre(30, "real")));
}

TEST(DnsReply, NamesInDataAreExpanded) {
  const std::string compressed = label("mail") + kQuestionsName;
  for (const auto& [type, front] :
       std::map<int, std::string>{{kCname, ""}, {kPtr, ""}, {kMx, "pr"}, {kSrv, "prwepo"}}) {
    EXPECT_THAT(reply_with(type, {record(kQuestionsName, type, front + compressed)}).records,
                ElementsAre(FieldsAre(100, front + name("mail.a.test"))));
  }
  EXPECT_THAT(reply_with(kTxt, {record(kQuestionsName, kTxt, compressed)}).records,
              ElementsAre(FieldsAre(100, compressed)));
}

TEST(DnsReply, MalformedIsAFailure) {
  const std::string to_itself = "\xc0" + std::string(1, static_cast<char>(12 + kQuestion.size()));
  for (const std::string& bad : {
           record(kQuestionsName, kA, "abc"),
           record(kQuestionsName, kA, "abcde"),
           record(kQuestionsName, kA, "abcd").substr(0, 14),
           record(to_itself, kA, "abcd"),
           record("\xff\xff", kA, "abcd"),
           record(kQuestionsName, kCname, kQuestionsName),
       }) {
    EXPECT_EQ(reply_with(kA, {bad}).code, Code::kServerFailure) << testing::PrintToString(bad);
  }
}

TEST(DnsReverse, OnlyAWholeAddressIsOne) {
  EXPECT_EQ(dns::reversed_address("1.2.0.192.in-addr.arpa"), ip("192.0.2.1"));
  EXPECT_EQ(dns::reversed_address(
                "b.a.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.8.b.d.0.1.0.0.2.ip6.arpa"),
            ip("2001:db8::ab"));
  for (const char* text : {"2.0.192.in-addr.arpa", "x.1.2.0.192.in-addr.arpa", "1.ip6.arpa",
                           "256.2.0.192.in-addr.arpa", "1.2.0.192.in-addr.arpa.test"}) {
    EXPECT_EQ(dns::reversed_address(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace cordon::gateway::dns_wire
