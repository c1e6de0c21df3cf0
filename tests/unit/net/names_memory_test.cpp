#include <gmock/gmock.h>

#include "netstack/gateway/names/name_memory.h"

namespace cordon::gateway {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::IsEmpty;
using enum NameMemory::Rank;

net::IpAddress address(size_t number) {
  return net::IpAddress::v6({0x2001, 0xdb8, 0, 0, 0, 0, static_cast<uint16_t>(number >> 16),
                             static_cast<uint16_t>(number)});
}

std::string made_up(size_t number) { return "n" + std::to_string(number) + ".test"; }

TEST(NameMemory, LatestNameComesFirst) {
  NameMemory memory;
  for (const char* name : {"a.test", "b.test", "c.test", "a.test"}) {
    memory.remember(name, address(1), kLookedUp);
  }
  EXPECT_THAT(memory.names_of(address(1)), ElementsAre("a.test", "c.test", "b.test"));
  EXPECT_THAT(memory.names_of(address(2)), IsEmpty());
  EXPECT_FALSE(memory.stand_in(address(1)));
}

TEST(NameMemory, FloodPushesOutOnlyWhatWasNeverUsed) {
  NameMemory memory;
  memory.remember("spelled.test", address(1), kSpelledOut);
  memory.remember("used.test", address(2), kLookedUp);
  memory.names_of(address(2));
  memory.remember("unused.test", address(3), kLookedUp);
  for (size_t number = 10; number < 10 + NameMemory::kMaxPerRank; ++number) {
    memory.remember(made_up(number), address(number), kLookedUp);
  }
  EXPECT_THAT(memory.names_of(address(1)), ElementsAre("spelled.test"));
  EXPECT_THAT(memory.names_of(address(2)), ElementsAre("used.test"));
  EXPECT_THAT(memory.names_of(address(3)), IsEmpty());
  EXPECT_THAT(memory.names_of(address(10)), ElementsAre(made_up(10)));
}

TEST(NameMemory, WhatIsInUseOutlastsWhatWasUsedOnce) {
  NameMemory memory;
  for (size_t number = 0; number <= NameMemory::kMaxPerRank; ++number) {
    memory.remember(made_up(number), address(number), kLookedUp);
    memory.names_of(address(number));
    ASSERT_THAT(memory.names_of(address(0)), ElementsAre(made_up(0)));
  }
  EXPECT_THAT(memory.names_of(address(1)), IsEmpty());
}

TEST(NameMemory, NamesOfOneAddressAreBounded) {
  NameMemory memory;
  memory.remember("spelled.test", address(1), kSpelledOut);
  for (size_t number = 0; number < 1000; ++number) {
    memory.remember(made_up(number), address(1), kLookedUp);
  }
  const auto names = memory.names_of(address(1));
  ASSERT_EQ(names.size(), NameMemory::kMaxNamesPerAddress);
  EXPECT_EQ(names.front(), made_up(999));
  EXPECT_THAT(names, Contains("spelled.test"));
}

TEST(NameMemory, NameKeepsItsStandIn) {
  NameMemory memory;
  const net::IpAddress first = memory.assign_stand_in({"a.test", {address(1)}}, kLookedUp);
  EXPECT_TRUE(kStandIns.contains(first));
  EXPECT_NE(memory.assign_stand_in({"b.test"}, kLookedUp), first);
  EXPECT_EQ(memory.assign_stand_in({"a.test", {address(2)}, true}, kLookedUp), first);
  EXPECT_THAT(memory.stand_in(first).value(),
              testing::FieldsAre("a.test", ElementsAre(address(2)), true));
  EXPECT_THAT(memory.names_of(first), ElementsAre("a.test"));
}

TEST(NameMemory, StandInsNeverRunOutOrDisplaceOneInUse) {
  NameMemory memory;
  const net::IpAddress kept = memory.assign_stand_in({"kept.test"}, kLookedUp);
  memory.stand_in(kept);
  for (size_t number = 0; number < 70'000; ++number) {
    const net::IpAddress given = memory.assign_stand_in({made_up(number)}, kLookedUp);
    ASSERT_TRUE(given != kept && kStandIns.contains(given)) << given.text();
  }
  EXPECT_EQ(memory.stand_in(kept).value().name, "kept.test");
}

}  // namespace
}  // namespace cordon::gateway
