// Copy-on-write, and that no address space ever sees another's memory.
#include "tests/kvm/harness.h"

namespace cordon::platform::contract {
namespace {

constexpr Range kFew = pages(kData, 40);

CONTRACT_SUITE(Fork);

TEST_P(Fork, NeitherSideSeesTheOthersWrites) {
  space().apply(Map{kFew, kReadWrite});
  space().fill(kFew, 100);
  Space child = space().fork();
  EXPECT_EQ(child.count_unlike(kFew, 100), 0);
  space().store(page(0), 1);
  space().write(page(1), 1);
  EXPECT_TRUE(must(space()->compare_exchange(page(2), 102, 1)));
  child.store(page(3), 2);
  child.write(page(4), 2);
  EXPECT_TRUE(must(child->compare_exchange(page(5), 105, 2)));
  for (uint64_t index = 0; index < 6; ++index) {
    EXPECT_EQ(space().load(page(index)), index < 3 ? 1 : 100 + index);
    EXPECT_EQ(child.load(page(index)), index < 3 ? 100 + index : 2);
  }
}

TEST_P(Fork, ACopyHasTheRestOfThePage) {
  space().map(kData, 1);
  space().store(page(1) - kWord, 1);
  Space child = space().fork();
  child.store(kData, 2);
  space().store(kData, 3);
  EXPECT_EQ(child.load(page(1) - kWord), 1);
  EXPECT_EQ(space().load(page(1) - kWord), 1);
}

TEST_P(Fork, PagesNotYetWrittenAreNotShared) {
  space().apply(Map{kFew, kReadWrite});
  EXPECT_EQ(space().load(kData), 0);
  Space child = space().fork();
  child.fill(kFew, 1);
  EXPECT_EQ(space().count_nonzero(kFew), 0);
}

TEST_P(Fork, MakingAPageWritableDoesNotShareIt) {
  space().apply(Map{kFew, kReadWrite});
  space().fill(kFew, 100);
  space().apply(Protect{pages(page(0), 1), PROT_READ});
  space().apply(Protect{pages(page(1), 1), PROT_NONE});
  Space child = space().fork();
  EXPECT_EQ(child.try_store(page(0)), Access::kForbidden);
  EXPECT_EQ(child.try_load(page(1)), Access::kForbidden);
  space().apply(Protect{kFew, kReadWrite | PROT_EXEC});
  space().fill(kFew, 200);
  child.apply(Protect{kFew, kReadWrite});
  EXPECT_EQ(child.count_unlike(kFew, 100), 0);
}

TEST_P(Fork, MovedAndPopulatedPagesAreStillCopied) {
  space().apply(Map{kFew, kReadWrite});
  space().fill(kFew, 100);
  Space mover = space().fork();
  mover.apply(Move{kFew, pages(kElsewhere, 40)});
  mover.fill(pages(kElsewhere, 40), 200);
  Space populator = space().fork();
  populator.apply(Populate{kFew, true});
  EXPECT_EQ(populator.count_unlike(kFew, 100), 0);
  populator.fill(kFew, 300);
  EXPECT_EQ(space().count_unlike(kFew, 100), 0);
}

TEST_P(Fork, ChangesStayOnTheirOwnSide) {
  space().apply(Map{kFew, kReadWrite});
  space().fill(kFew, 100);
  Space child = space().fork();
  space().apply(Unmap{pages(page(0), 10)});
  space().apply(Discard{pages(page(10), 10)});
  space().apply(Protect{pages(page(20), 10), PROT_NONE});
  space().map(page(30), 11);
  // Takes the memory that those changes would have freed, were it not the child's too.
  space().map(kElsewhere, 100);
  space().fill(pages(kElsewhere, 100), 200);
  EXPECT_EQ(child.count_unlike(kFew, 100), 0);
  EXPECT_EQ(child.try_load(page(40)), Access::kUnmapped);
}

TEST_P(Fork, EachGenerationKeepsItsViewWhileOthersDie) {
  constexpr uint64_t kGenerations = 12;
  space().apply(Map{kFew, kReadWrite});
  std::vector<std::optional<Space>> line(kGenerations);
  for (uint64_t generation = 0; generation < kGenerations; ++generation) {
    line[generation].emplace(generation == 0 ? space().fork() : line[generation - 1]->fork());
    line[generation]->store(page(generation), generation + 1);
  }
  for (const uint64_t dying : {5, 0, 11, 6, 1, 10, 3, 8, 2, 9, 4, 7}) {
    for (uint64_t generation = 0; generation < kGenerations; ++generation) {
      for (uint64_t index = 0; line[generation] && index < kGenerations; ++index) {
        ASSERT_EQ(line[generation]->read(page(index)), index <= generation ? index + 1 : 0);
      }
    }
    line[dying]->fill(kFew, 1000);
    line[dying].reset();
  }
  EXPECT_EQ(space().count_nonzero(kFew), 0);
}

TEST_P(Fork, MoreSharersOfAPageThanAByteCanCount) {
  space().map(kData, 1);
  space().store(kData, 1);
  std::vector<Space> children;
  for (uint64_t count = 1; count <= kCrowd; ++count) {
    children.push_back(space().fork());
    if (count >= 254 && count <= 258) space().fork().write(kData, 2);
  }
  space().store(kData, 3);
  for (; !children.empty(); children.pop_back()) {
    ASSERT_EQ(children.back().read(kData), 1);
    children.back().write(kData, 4);
  }
}

TEST_P(Fork, BothSidesMayCopyAtOnce) {
  const Range range = pages(kData, 500);
  space().apply(Map{range, kReadWrite});
  space().fill(range, 0);
  const auto add_one = [&](Space& side, uint64_t start) {
    side.thread().registers.rdi = range.start.value;
    side.thread().registers.rdx = range.end.value;
    side.thread().run(
        GUEST_CODE("1: inc qword ptr [rdi]; add rdi, 4096; cmp rdi, rdx; jb 1b; syscall"));
    EXPECT_EQ(side.count_unlike(range, start + 1), 0);
  };
  for (uint64_t round = 0; round < 5; ++round) {
    Space child = space().fork();
    const std::jthread other([&] { add_one(child, round); });
    add_one(space(), round);
  }
}

CONTRACT_SUITE(Separation);

TEST_P(Separation, TheSameAddressIsAnotherPageInEachAddressSpace) {
  Space other(platform());
  space().map(kData, 2);
  other.map(kData, 1);
  for (uint64_t round = 1; round < 50; ++round) {
    space().store(page(0), round);
    space().store(page(1), round);
    ASSERT_EQ(other.load(page(0)), 1 - round);
    ASSERT_EQ(other.try_load(page(1)), Access::kUnmapped);
    other.store(page(0), -round);
  }
}

TEST_P(Separation, GuestHasNoneOfThisProcesssMemory) {
  const auto on_heap = std::make_unique<uint64_t>();
  const uint64_t on_stack = 0;
  for (const void* pointer : std::array<const void*, 3>{on_heap.get(), &on_stack, &kFew}) {
    const Address address{reinterpret_cast<uint64_t>(pointer)};
    EXPECT_EQ(space().try_load(address), Access::kUnmapped);
    EXPECT_FALSE(space().can_read(address));
  }
}

TEST_P(Separation, FreedMemoryComesBackAsZeros) {
  const Range range = pages(kData, 300);
  const std::vector<std::byte> secret(range.size(), std::byte{0x5a});
  const std::array<Change, 3> ways{Unmap{range}, Discard{range}, Map{range, PROT_NONE}};
  for (size_t way = 0; way <= ways.size(); ++way) {
    std::optional<Space> victim(platform());
    victim->apply(Map{range, kReadWrite});
    EXPECT_EQ((*victim)->write(kData, secret), secret.size());
    EXPECT_NE(victim->load(kData), 0);
    way < ways.size() ? victim->apply(ways[way]) : victim.reset();
    // A page that is only read might be a common one of zeros.
    space().map(kData, 600);
    space().fill(pages(kData, 600), 1);
    EXPECT_EQ(space().count_nonzero(pages(kData, 600)), 600) << way;
  }
}

TEST_P(Separation, ANewAddressSpaceInheritsNoTranslationFromADeadOne) {
  // Each is likely to be given the page tables that the one before it had.
  for (uint64_t round = 1; round <= 60; ++round) {
    Space fresh = round % 3 == 0 ? space().fork() : Space(platform());
    const Address own = page(round % 2, kElsewhere);
    fresh.map(own, 1);
    ASSERT_EQ(fresh.try_load(page((round + 1) % 2, kElsewhere)), Access::kUnmapped) << round;
    ASSERT_EQ(fresh.load(own), 0) << round;
    fresh.store(own, round);
    ASSERT_EQ(fresh.read(own), round);
  }
}

TEST_P(Separation, ATableThatIsFreedAndUsedAgainHasNoOldEntries) {
  for (uint64_t round = 1; round <= 60; ++round) {
    const Address own = page(round % 2, {round << 39});
    space().map(own, 1);
    space().store(own, round);
    ASSERT_EQ(space().read(own), round);
    ASSERT_EQ(space().try_load(page((round + 1) % 2, {round << 39})), Access::kUnmapped) << round;
    const Address before = page((round - 1) % 2, {(round - 1) << 39});
    ASSERT_EQ(space().try_load(before), Access::kUnmapped) << round;
    space().apply(Unmap{{{round << 39}, {(round + 1) << 39}}});
  }
}

}  // namespace
}  // namespace cordon::platform::contract
