#include "tools/cordon/cli/quantities.h"

#include <gtest/gtest.h>

#include "platform/base/arithmetic.h"

namespace cordon::cli {
namespace {

TEST(Quantities, SizesAreReadAsPeopleTypeThem) {
  for (const char* text : {"512m", "512M", "512MB", "512MiB", "512Mi", " 512 mb ", "0.5g", ".5G",
                           "524288k", "536870912", "536870912B"}) {
    EXPECT_EQ(parse_size(text, kMiB).value_or(0), 512 * kMiB) << text;
  }
  EXPECT_EQ(parse_size("1.5k", kKiB).value_or(0), 1536U);
  for (const char* text : {"", "m", "-1g", "+1g", "1,5G", "1.5.0G", "1e9", "0x10m", "1x", "1gg",
                           "inf", "nan", "512", "0", "99999999999999999999t"}) {
    EXPECT_FALSE(parse_size(text, kMiB).ok()) << text;
  }
}

TEST(Quantities, TimesAreReadAsPeopleTypeThem) {
  for (const char* text : {"90", "90s", "1.5m", "1m30s", "1 min 30 sec", "90000ms", "0.025H"}) {
    EXPECT_EQ(parse_duration(text).value_or({}), Duration::seconds(90)) << text;
  }
  for (const char* text : {"", "s", "0", "-5", "1m30", "1:30", "5y", "9999d", "1e3"}) {
    EXPECT_FALSE(parse_duration(text).ok()) << text;
  }
}

TEST(Quantities, WhatIsSpelledCanBeTypedBack) {
  for (const uint64_t size : {kMiB, 32 * kMiB, 1536 * kMiB, 64 * kGiB}) {
    EXPECT_EQ(parse_size(spell_size(size), 0).value_or(0), size);
  }
  for (const int64_t milliseconds : {1, 1500, 90'000, 120'000, 7'200'000}) {
    const Duration time = Duration::milliseconds(milliseconds);
    EXPECT_EQ(parse_duration(spell_duration(time)).value_or({}), time);
  }
}

}  // namespace
}  // namespace cordon::cli
