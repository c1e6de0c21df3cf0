#include "tests/unit/net/sites_flow.h"

namespace cordon::gateway {
namespace {

using namespace std::string_literals;

std::string number(size_t value, int size) {
  std::string bytes;
  while (size-- > 0) bytes += static_cast<char>(value >> 8 * size);
  return bytes;
}

std::string counted(int size, const std::string& body) { return number(body.size(), size) + body; }

std::string record(int type, const std::string& body, size_t version = 0x0301) {
  return number(type, 1) + number(version, 2) + counted(2, body);
}

std::string records(const std::string& message, size_t each) {
  std::string bytes;
  for (size_t at = 0; at < message.size(); at += each)
    bytes += record(22, message.substr(at, each));
  return bytes;
}

std::string extension(int type, const std::string& body) {
  return number(type, 2) + counted(2, body);
}

std::string server_names(std::initializer_list<std::string> names) {
  std::string list;
  for (const std::string& name : names) list += '\0' + counted(2, name);
  return extension(0, counted(2, list));
}

const std::string kHelloFront =
    "\3\3" + std::string(32, 'r') + counted(1, "session") + counted(2, "\x13\x01") + "\1\0"s;

std::string message(const std::string& extensions) {
  return '\1' + counted(3, kHelloFront + counted(2, extension(43, "\2\3\4") + extensions));
}

std::string hello(const std::string& name) { return record(22, message(server_names({name}))); }

std::string server_message(const std::string& random) {
  return '\2' + counted(3, "\3\3" + random + counted(1, "session") + "\x13\x01\0\0\0"s);
}

const std::string kServerHello = record(22, server_message(std::string(32, 's')));
// The SHA-256 of "HelloRetryRequest".
const std::string kRetry = server_message(
    "\xCF\x21\xAD\x74\xE5\x9A\x61\x11\xBE\x1D\x8C\x02\x1E\x65\xB8\x91\xC2\xA2\x11\x16\x7A\xBB\x8C"
    "\x5E\x07\x9E\x09\xE2\xC8\xA8\x33\x9C");
const std::string kChangeCipherSpec = record(20, "\1");
const std::string kWarning = record(21, "\1\x70");

using TlsSites = SiteFlow;
INSTANTIATE_TEST_SUITE_P(InPieces, TlsSites, kPieceSizes);

TEST_P(TlsSites, CheckEndsWithTheServersHello) {
  EXPECT_TRUE(passes(hello("good.test")));
  EXPECT_FALSE(check_.is_over());
  server_sends(kServerHello);
  EXPECT_TRUE(check_.is_over());
  EXPECT_TRUE(passes(record(22, "\x10 a key exchange") + "anything"));
}

TEST_P(TlsSites, NoneOfARefusedHelloPasses) {
  EXPECT_TRUE(is_refused(hello("Evil.Test"), "evil.test"));
  EXPECT_FALSE(check_.is_over());
  EXPECT_EQ(check_.review(text_bytes(hello("good.test"))).refused, "evil.test");
}

TEST_P(TlsSites, CaseAndAFinalDotDoNotMatter) { EXPECT_TRUE(passes(hello("GOOD.test."))); }

TEST_P(TlsSites, HelloMayBeSplitOverRecords) {
  for (const size_t each : {1, 3, 50}) {
    reconnect();
    EXPECT_TRUE(passes(records(message(server_names({"good.test"})), each)));
    reconnect();
    EXPECT_TRUE(is_refused(records(message(server_names({"evil.test"})), each), "evil.test"));
  }
}

TEST_P(TlsSites, EveryNameIsChecked) {
  EXPECT_TRUE(passes(record(22, message(server_names({"good.test", "www.good.test"})))));
  for (const std::string& names :
       {server_names({"good.test", "evil.test"}), server_names({"evil.test", "good.test"}),
        server_names({"good.test"}) + server_names({"evil.test"})}) {
    reconnect();
    EXPECT_TRUE(is_refused(record(22, message(names)), "evil.test"));
  }
}

TEST_P(TlsSites, HelloWithNoNamePasses) {
  EXPECT_TRUE(passes(record(22, message(""))));
  reconnect();
  EXPECT_TRUE(passes(record(22, '\1' + counted(3, kHelloFront))));
}

TEST_P(TlsSites, GreaseAndEncryptedHelloPass) {
  const std::string extras = extension(0x0a0a, "") + extension(0xfe0d, std::string(250, 'e'));
  EXPECT_TRUE(passes(record(22, message(extras + server_names({"good.test"})))));
}

TEST_P(TlsSites, OddRecordVersionDoesNotHideAHello) {
  for (const size_t version : {0x0000, 0x0200, 0x0300, 0x03ff, 0x0fff, 0x1000, 0xffff}) {
    reconnect();
    EXPECT_TRUE(is_refused(record(22, message(server_names({"evil.test"})), version), "evil.test"));
  }
}

TEST_P(TlsSites, RecordsBeforeOrWithinTheHelloAreRefused) {
  const std::string whole = message(server_names({"good.test"}));
  for (const std::string& other :
       {kWarning, kChangeCipherSpec, record(22, ""), record(23, "data"), record(24, "beat"),
        record(21, "\1\x70", 0), record(22, "", 0x0300)}) {
    reconnect();
    EXPECT_TRUE(is_refused(other + hello("good.test"), ""));
    reconnect();
    EXPECT_TRUE(
        is_refused(record(22, whole.substr(0, 9)) + other + record(22, whole.substr(9)), ""));
  }
}

TEST_P(TlsSites, NoRecordOfAnyTypeOrVersionHidesAHello) {
  for (const uint16_t port : {443, 5000}) {
    port_ = port;
    for (int type = 20; type <= 24; ++type) {
      for (const size_t version : {0x0000, 0x0200, 0x0300, 0x0303, 0x0305, 0x1000, 0xffff}) {
        for (const std::string& body : {""s, "\1"s, "\1\x70"s, "\0\0\0\0"s, "\1\x70\1\x70"s}) {
          reconnect();
          const std::string front = record(type, body, version);
          guest_sends(front + hello("evil.test"));
          guest_ends();
          EXPECT_TRUE(refused_ && delivered_.empty()) << port << testing::PrintToString(front);
        }
      }
    }
  }
}

TEST_P(TlsSites, HelloIsCheckedOnTheWebsPorts) {
  port_ = 443;
  reconnect();
  EXPECT_TRUE(passes(hello("good.test")));
  reconnect();
  EXPECT_TRUE(is_refused(record(22, message(server_names({"evil.test"})), 0x1000), "evil.test"));
}

TEST_P(TlsSites, MalformedHelloIsRefused) {
  const std::string good = server_names({"good.test"});
  for (const std::string& bytes : {
           hello("good.test\0.evil.test"s),
           hello("good.test "),
           hello("good.test.."),
           hello(""),
           record(22, message(server_names({}))),
           record(22, message(extension(0, ""))),
           record(22, message(extension(0, counted(2, '\1' + counted(2, "good.test"))))),
           record(22, message(extension(0, good.substr(4) + "x"))),
           record(22, message(good.substr(0, good.size() - 1))),
           record(22,
                  '\1' + counted(3, kHelloFront + counted(2, good) + server_names({"evil.test"}))),
           record(22, '\1' + counted(3, "\3\3short")),
           record(22, message(good) + message(good)),
           record(22, '\x10' + counted(3, "another message")),
       }) {
    reconnect();
    EXPECT_TRUE(is_refused(bytes, "")) << testing::PrintToString(bytes);
  }
}

TEST_P(TlsSites, UnfinishedHelloIsRefusedAtTheEnd) {
  guest_sends(hello("good.test").substr(0, 60));
  EXPECT_EQ(refused_, std::nullopt);
  guest_ends();
  EXPECT_EQ(refused_, "");
  EXPECT_EQ(delivered_, "");
}

TEST_P(TlsSites, SizeIsBounded) {
  const auto padded = [](size_t size) {
    return message(server_names({"good.test"}) + extension(21, std::string(size, '\0')));
  };
  EXPECT_TRUE(passes(records(padded(60'000), 16'384)));
  for (const std::string& bytes :
       {record(22, "\1\xff\xff\xff"), records(padded(20'000), 1), record(22, padded(17'000))}) {
    reconnect();
    EXPECT_TRUE(is_refused(bytes, ""));
  }
}

TEST_P(TlsSites, SecondHelloIsChecked) {
  for (const std::string& retry : {record(22, kRetry) + kChangeCipherSpec, records(kRetry, 5),
                                   kWarning + record(22, kRetry)}) {
    reconnect();
    EXPECT_TRUE(passes(hello("good.test")));
    server_sends(retry);
    EXPECT_TRUE(passes(kChangeCipherSpec));
    EXPECT_TRUE(is_refused(hello("evil.test"), "evil.test"));
  }
}

TEST_P(TlsSites, CheckEndsWithTheSecondHello) {
  EXPECT_TRUE(passes(hello("good.test")));
  server_sends(record(22, kRetry));
  EXPECT_TRUE(passes(kChangeCipherSpec + hello("good.test")));
  EXPECT_TRUE(check_.is_over());
}

TEST_P(TlsSites, EarlyDataPassesButNotAHelloBehindIt) {
  EXPECT_TRUE(passes(hello("good.test") + kChangeCipherSpec + record(23, hello("evil.test"))));
  EXPECT_TRUE(is_refused(hello("evil.test"), "evil.test"));
}

TEST_P(TlsSites, WarningMayComeBeforeTheServersHello) {
  EXPECT_TRUE(passes(hello("good.test")));
  server_sends(kWarning + kServerHello);
  EXPECT_TRUE(check_.is_over());
}

TEST_P(TlsSites, OtherAnswersDoNotEndTheCheck) {
  EXPECT_TRUE(passes(hello("good.test")));
  server_sends("HTTP/1.1 400 Bad Request\r\n\r\n" + kServerHello);
  EXPECT_TRUE(is_refused("GET / HTTP/1.1\r\nHost: evil.test\r\n\r\n", ""));
}

}  // namespace
}  // namespace cordon::gateway
