#include "platform/base/encodings.h"

#include <gtest/gtest.h>

#include "tools/cordon/text/timestamps.h"

namespace cordon {
namespace {

TEST(Base64, HasPaddingAndReadsBothAlphabets) {
  for (const auto& [bytes, text] :
       {std::pair{"", ""}, {"a", "YQ=="}, {"ab", "YWI="}, {"\xfb\xff\xfe", "+//+"}}) {
    EXPECT_EQ(to_base64(bytes), text);
    EXPECT_EQ(from_base64(text), bytes);
  }
  EXPECT_EQ(from_base64("-__-YQ"),
            "\xfb\xff\xfe"
            "a");
  for (const char* text : {"Y", "Y Q", "YQ==YQ=="})
    EXPECT_EQ(from_base64(text), std::nullopt) << text;
}

TEST(Timestamps, GoBothWays) {
  const Duration time = Duration::seconds(1'000'000'000) + Duration::milliseconds(250);
  EXPECT_EQ(format_time(time), "2001-09-09T01:46:40.250Z");
  EXPECT_EQ(format_time(Duration::nanoseconds(-1), 9), "1969-12-31T23:59:59.999999999Z");
  for (const char* text : {"2001-09-09T01:46:40.25Z", "2001-09-09T03:16:40.2500000001+01:30"}) {
    EXPECT_EQ(parse_time(text), time) << text;
  }
  for (const char* text : {"", "2001-09-09", "2001-09-09T01:46:40", "2001-09-09T01:46:40Zx"}) {
    EXPECT_EQ(parse_time(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace cordon
