#include <unistd.h>

#include <thread>

#include <gtest/gtest.h>

#include "platform/base/channel.h"
#include "platform/base/log.h"
#include "platform/base/wire.h"

namespace cordon {
namespace {

struct Sample {
  std::string name;
  std::vector<std::string> words;
  std::optional<uint32_t> number;
  std::variant<bool, std::string> choice;
  WIRE_FIELDS(name, words, number, choice);
};

TEST(Wire, RoundTrips) {
  const Sample sent{"a", {"b", ""}, 7, std::string("c")};
  const auto received = wire::decode<Sample>(wire::encode(sent));
  ASSERT_TRUE(received.ok());
  EXPECT_EQ(received->wire_fields(), sent.wire_fields());
}

TEST(Wire, RefusesEveryTruncationAndTrailingBytes) {
  auto bytes = wire::encode(Sample{"name", {"one", "two"}, 1, true});
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_TRUE(wire::decode<Sample>(Bytes(bytes).first(size)).failed_with(EBADMSG)) << size;
  }
  bytes.emplace_back();
  EXPECT_TRUE(wire::decode<Sample>(bytes).failed_with(EBADMSG));
}

TEST(Wire, RefusesFalseCountsAndChoices) {
  EXPECT_FALSE(wire::decode<std::vector<std::string>>(wire::encode(~uint32_t{0})).ok());
  EXPECT_FALSE((wire::decode<std::variant<bool, uint8_t>>(wire::encode(uint16_t{2})).ok()));
  EXPECT_FALSE(wire::decode<bool>(wire::encode(uint8_t{2})).ok());
}

TEST(Channel, CarriesALongMessageWithDescriptors) {
  auto ends = Channel::create_pair().take();
  const std::string text(1 << 20, 'x');
  std::jthread sender(
      [&] { EXPECT_TRUE(ends.first.send(text_bytes(text), std::array{STDERR_FILENO}).ok()); });
  const auto message = ends.second.receive();
  ASSERT_TRUE(message.ok());
  EXPECT_EQ(as_text(message->bytes), text);
  EXPECT_EQ(message->fds.size(), 1);
}

TEST(Channel, ReportsBrokenFramingAndAClosedPeer) {
  auto ends = Channel::create_pair().take();
  ASSERT_EQ(write(ends.first.fd(), "x", 1), 1);
  EXPECT_TRUE(ends.second.receive().failed_with(EBADMSG));
  ends.first = {};
  EXPECT_TRUE(ends.second.receive().failed_with(EPIPE));
  EXPECT_TRUE(ends.second.send({}).failed_with(EPIPE));
}

TEST(Channel, GivesUpOnAPeerThatStalls) {
  auto ends = Channel::create_pair().take();
  ASSERT_TRUE(ends.first.limit_patience(1).ok());
  EXPECT_TRUE(ends.first.receive().failed_with(ETIMEDOUT));
  const std::vector<std::byte> large(Channel::kMaxMessageSize);
  EXPECT_TRUE(ends.first.send(large).failed_with(ETIMEDOUT));
}

TEST(Printable, EscapesWhatCouldDriveATerminal) {
  EXPECT_EQ(printable("a\x1b[2J\n"), "a\\x1b[2J\\x0a");
  EXPECT_EQ(printable("\xc2\x9b\xff"), "\\xc2\\x9b\\xff");
  EXPECT_EQ(printable("\u2028\u2029"), "\\xe2\\x80\\xa8\\xe2\\x80\\xa9");
  EXPECT_EQ(printable("na\xc3\xafve \xf0\x9f\x99\x82"), "na\xc3\xafve \xf0\x9f\x99\x82");
}

}  // namespace
}  // namespace cordon
