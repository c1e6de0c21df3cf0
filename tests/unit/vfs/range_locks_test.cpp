#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "sentry/vfs/file_locks.h"

namespace cordon::sentry {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using enum RangeLock::Type;

class RangeLocks : public testing::Test {
 protected:
  static constexpr size_t kRoom = 4;

  RangeLock mine(RangeLock::Type type, uint64_t first, uint64_t last) const {
    return {&heap, type, first, last};
  }
  RangeLock theirs(RangeLock::Type type, uint64_t first, uint64_t last) const {
    return {&set, type, first, last};
  }
  void take(std::initializer_list<RangeLock> locks) {
    for (const RangeLock& lock : locks) ASSERT_TRUE(set.set(lock).ok());
  }

  Budget heap{kRoom * sizeof(RangeLock), Errno{ENOMEM}};
  RangeLockSet set{heap};
};

TEST_F(RangeLocks, NeighboursOfOneOwnerAndTypeJoin) {
  take(
      {mine(kShared, 0, 9), mine(kShared, 20, 29), theirs(kShared, 30, 39), mine(kShared, 10, 19)});
  EXPECT_THAT(set.locks(), ElementsAre(mine(kShared, 0, 29), theirs(kShared, 30, 39)));
}

TEST_F(RangeLocks, AnotherTypeSplitsALock) {
  take({mine(kShared, 0, kMaxFileSize), mine(kExclusive, 10, 19)});
  EXPECT_THAT(set.locks(), ElementsAre(mine(kShared, 0, 9), mine(kExclusive, 10, 19),
                                       mine(kShared, 20, kMaxFileSize)));
}

TEST_F(RangeLocks, UnlockingTrimsOnlyTheOwnersLocks) {
  take({mine(kShared, 0, 9), theirs(kShared, 5, 25), mine(kShared, 20, 29), mine(kNone, 3, 26)});
  EXPECT_THAT(set.locks(),
              ElementsAre(mine(kShared, 0, 2), theirs(kShared, 5, 25), mine(kShared, 27, 29)));
}

TEST_F(RangeLocks, AConflictNeedsAnOverlapAWriterAndAnotherOwner) {
  take({theirs(kShared, 10, 19), theirs(kExclusive, 30, 39)});
  EXPECT_EQ(set.conflict(mine(kShared, 0, 29)), std::nullopt);
  EXPECT_EQ(set.conflict(mine(kExclusive, 20, 29)), std::nullopt);
  EXPECT_EQ(set.conflict(mine(kNone, 0, 99)), std::nullopt);
  EXPECT_EQ(set.conflict(theirs(kExclusive, 0, 99)), std::nullopt);
  EXPECT_EQ(set.conflict(mine(kExclusive, 19, 99)), theirs(kShared, 10, 19));
  EXPECT_EQ(set.conflict(mine(kShared, 0, 30)), theirs(kExclusive, 30, 39));
}

TEST_F(RangeLocks, WithoutMemoryNothingChangesButReleasingWorks) {
  take({mine(kShared, 0, 2), mine(kShared, 4, 4), mine(kShared, 6, 6), mine(kShared, 8, 8)});
  const std::vector<RangeLock> before = set.locks();
  EXPECT_TRUE(set.set(mine(kNone, 1, 1)).failed_with(ENOLCK));
  EXPECT_EQ(set.locks(), before);

  EXPECT_TRUE(set.release(before.front().owner));
  EXPECT_THAT(set.locks(), IsEmpty());
  EXPECT_EQ(heap.used(), 0);
}

}  // namespace
}  // namespace cordon::sentry
