// Calls about memory that is already mapped: advice, syncing, residency, locking and barriers.

#include <sys/resource.h>

#include <linux/membarrier.h>

#include "tests/syscalls/harness.h"

namespace cordon::conformance {
namespace {

constexpr int kReadWrite = PROT_READ | PROT_WRITE;

// Three pages, of which the middle one is not mapped.
char* map_with_hole() {
  char* start = map_pages(3);
  must(sys(SYS_munmap, start + kPage, kPage));
  return start;
}

bool is_resident(const char* page) {
  unsigned char state = 0;
  must(sys(SYS_mincore, page, kPage, &state));
  return (state & 1) != 0;
}

void limit_locked_memory(rlim_t bytes) {
  const rlimit limit{bytes, bytes};
  need(sys(SYS_setrlimit, RLIMIT_MEMLOCK, &limit) == 0, "a higher limit on locked memory");
  drop_capabilities();
}

TEST(Madvise, DontNeedZeroesPrivateAnonymousPages) {
  char* start = map_pages(2);
  memset(start, 'x', 2 * kPage);
  EXPECT_THAT(sys(SYS_madvise, start, 1, MADV_DONTNEED), Returns(0));
  EXPECT_EQ(start[kPage - 1], 0);
  EXPECT_EQ(start[kPage], 'x');
}

TEST(Madvise, DontNeedRevertsPrivateFilePagesAndKeepsSharedOnes) {
  char* copy = map_pages(1, kReadWrite, MAP_PRIVATE, make_file("file", "f"));
  char* common = &shared<char>();
  for (char* page : {copy, common}) {
    *page = 'x';
    EXPECT_THAT(sys(SYS_madvise, page, kPage, MADV_DONTNEED), Returns(0));
  }
  EXPECT_EQ(*copy, 'f');
  EXPECT_EQ(*common, 'x');
}

TEST(Madvise, ActsOnBothSidesOfAHoleAndThenFails) {
  char* start = map_with_hole();
  start[0] = start[2 * kPage] = 'x';
  EXPECT_THAT(sys(SYS_madvise, start, 3 * kPage, MADV_DONTNEED), FailsWith(ENOMEM));
  EXPECT_EQ(start[0], 0);
  EXPECT_EQ(start[2 * kPage], 0);
}

TEST(Madvise, HintsKeepTheContents) {
  char* page = map_pages(1);
  *page = 'x';
  for (const int advice : {MADV_NORMAL, MADV_RANDOM, MADV_SEQUENTIAL, MADV_WILLNEED, MADV_DONTDUMP,
                           MADV_DODUMP, MADV_COLD, MADV_POPULATE_WRITE}) {
    EXPECT_THAT(sys(SYS_madvise, page, kPage, advice), Returns(0)) << advice;
  }
  EXPECT_EQ(*page, 'x');
}

TEST(Madvise, FreeIsOnlyForPrivateAnonymousPages) {
  EXPECT_THAT(sys(SYS_madvise, map_pages(1), kPage, MADV_FREE), Returns(0));
  EXPECT_THAT(sys(SYS_madvise, &shared<char>(), kPage, MADV_FREE), FailsWith(EINVAL));
}

TEST(Madvise, RemoveZeroesSharedPages) {
  char& byte = shared<char>();
  byte = 'x';
  in_child([&] { EXPECT_THAT(sys(SYS_madvise, &byte, kPage, MADV_REMOVE), Returns(0)); });
  EXPECT_EQ(byte, 0);
  EXPECT_THAT(sys(SYS_madvise, map_pages(1), kPage, MADV_REMOVE), FailsWith(EINVAL));
}

TEST(Madvise, DontForkLeavesAHoleInTheChild) {
  char* page = map_pages(1);
  EXPECT_THAT(sys(SYS_madvise, page, kPage, MADV_DONTFORK), Returns(0));
  in_child([&] { EXPECT_EQ(fault_reading(page).si_code, SEGV_MAPERR); });
  EXPECT_THAT(sys(SYS_madvise, page, kPage, MADV_DOFORK), Returns(0));
  in_child([&] { EXPECT_EQ(fault_reading(page).si_signo, 0); });
}

// Random number generators use this to notice a fork.
TEST(Madvise, WipeOnForkZeroesTheChildsCopy) {
  char* page = map_pages(1);
  *page = 'x';
  EXPECT_THAT(sys(SYS_madvise, page, kPage, MADV_WIPEONFORK), Returns(0));
  in_child([&] { EXPECT_EQ(*page, 0); });
  EXPECT_THAT(sys(SYS_madvise, page, kPage, MADV_KEEPONFORK), Returns(0));
  in_child([&] { EXPECT_EQ(*page, 'x'); });
  EXPECT_THAT(sys(SYS_madvise, &shared<char>(), kPage, MADV_WIPEONFORK), FailsWith(EINVAL));
}

TEST(Madvise, Errors) {
  char* page = map_pages(1);
  EXPECT_THAT(sys(SYS_madvise, page + 1, 1, MADV_NORMAL), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_madvise, page, kPage, -1), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_madvise, page, -kPage, MADV_NORMAL), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_madvise, kBadAddress, kPage, MADV_NORMAL), FailsWith(ENOMEM));
  EXPECT_THAT(sys(SYS_madvise, kBadAddress, 0, MADV_DONTNEED), Returns(0));
}

TEST(Msync, AcceptsEachMode) {
  char* view = map_pages(1, kReadWrite, MAP_SHARED, make_file("file", "abc"));
  *view = 'X';
  for (const int flags : {0, MS_ASYNC, MS_SYNC, MS_SYNC | MS_INVALIDATE}) {
    EXPECT_THAT(sys(SYS_msync, view, 3, flags), Returns(0));
  }
  EXPECT_EQ(read_file("file"), "Xbc");
}

TEST(Msync, Errors) {
  char* start = map_with_hole();
  EXPECT_THAT(sys(SYS_msync, start + 1, 1, MS_SYNC), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_msync, start, kPage, MS_SYNC | MS_ASYNC), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_msync, start, kPage, 8), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_msync, start, 3 * kPage, MS_ASYNC), FailsWith(ENOMEM));
}

TEST(Mincore, ShowsWhichPagesWereTouched) {
  char* start = map_pages(3);
  start[kPage] = 'x';
  std::string states = "????";
  EXPECT_THAT(sys(SYS_mincore, start, 2 * kPage + 1, states.data()), Returns(0));
  EXPECT_EQ(states, std::string("\0\1\0?", 4));
}

TEST(Mincore, Errors) {
  char* start = map_with_hole();
  char states[3];
  EXPECT_THAT(sys(SYS_mincore, start + 1, 1, states), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_mincore, start, 3 * kPage, states), FailsWith(ENOMEM));
  EXPECT_THAT(sys(SYS_mincore, start, -kPage, states), FailsWith(ENOMEM));
  EXPECT_THAT(sys(SYS_mincore, start, kPage, kBadAddress), FailsWith(EFAULT));
}

TEST(Mlock, BringsPagesInUnlessAskedToWaitForAFault) {
  limit_locked_memory(8 * kPage);
  char* start = map_pages(2);
  EXPECT_THAT(sys(SYS_mlock, start + 100, 1), Returns(0));
  EXPECT_THAT(sys(SYS_mlock2, start + kPage, kPage, MLOCK_ONFAULT), Returns(0));
  EXPECT_TRUE(is_resident(start));
  EXPECT_FALSE(is_resident(start + kPage));
}

TEST(Mlock, KeepsPagesFromBeingDiscardedButNotInAChild) {
  limit_locked_memory(8 * kPage);
  char* page = map_pages(1);
  must(sys(SYS_mlock, page, kPage));
  EXPECT_THAT(sys(SYS_madvise, page, kPage, MADV_DONTNEED), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_msync, page, kPage, MS_INVALIDATE), FailsWith(EBUSY));
  in_child([&] { EXPECT_THAT(sys(SYS_madvise, page, kPage, MADV_DONTNEED), Returns(0)); });
  EXPECT_THAT(sys(SYS_munlock, page, kPage), Returns(0));
  EXPECT_THAT(sys(SYS_madvise, page, kPage, MADV_DONTNEED), Returns(0));
}

TEST(Mlock, IsBoundedByTheLimit) {
  limit_locked_memory(2 * kPage);
  char* start = map_pages(3);
  EXPECT_THAT(sys(SYS_mlock, start, 2 * kPage), Returns(0));
  EXPECT_THAT(sys(SYS_mlock, start, 2 * kPage), Returns(0)) << "locks do not nest";
  EXPECT_THAT(sys(SYS_mlock, start + 2 * kPage, kPage), FailsWith(ENOMEM));
  EXPECT_THAT(sys(SYS_mlockall, MCL_CURRENT), FailsWith(ENOMEM));
  limit_locked_memory(0);
  EXPECT_THAT(sys(SYS_mlock, start, kPage), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_mlockall, MCL_FUTURE), FailsWith(EPERM));
}

TEST(Mlock, AllCoversFutureMappings) {
  limit_locked_memory(8 * kPage);
  EXPECT_THAT(sys(SYS_mlockall, MCL_FUTURE), Returns(0));
  char* page = map_pages(1);
  const long while_locked = sys(SYS_madvise, page, kPage, MADV_DONTNEED);
  EXPECT_THAT(sys(SYS_munlockall), Returns(0));
  EXPECT_THAT(while_locked, FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_madvise, page, kPage, MADV_DONTNEED), Returns(0));
}

TEST(Mlock, Errors) {
  limit_locked_memory(8 * kPage);
  char* start = map_with_hole();
  EXPECT_THAT(sys(SYS_mlock, start, 3 * kPage), FailsWith(ENOMEM));
  EXPECT_THAT(sys(SYS_munlock, start, 3 * kPage), FailsWith(ENOMEM));
  EXPECT_THAT(sys(SYS_mlock2, start, kPage, 2), FailsWith(EINVAL));
  for (const int flags : {0, MCL_ONFAULT, 8}) {
    EXPECT_THAT(sys(SYS_mlockall, flags), FailsWith(EINVAL)) << flags;
  }
}

TEST(Membarrier, PrivateExpeditedNeedsRegistering) {
  const long commands = must(sys(SYS_membarrier, MEMBARRIER_CMD_QUERY, 0));
  ASSERT_NE(commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0);
  EXPECT_THAT(sys(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0), Returns(0));
  std::atomic<bool> done = false;
  const Thread spinner([&] {
    while (!done) asm volatile("pause");
  });
  EXPECT_THAT(sys(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0), Returns(0));
  done = true;
}

TEST(Membarrier, Errors) {
  EXPECT_THAT(sys(SYS_membarrier, MEMBARRIER_CMD_QUERY, 1), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_membarrier, 1 << 30, 0), FailsWith(EINVAL));
}

TEST(Madvise, PopulatingEndsWithTheProcess) {
  constexpr size_t kSize = size_t{1} << 38;
  Gate started;
  const pid_t child = spawn([&] {
    const long start = sys(SYS_mmap, nullptr, kSize, PROT_READ,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    started.open();
    sys(SYS_madvise, start, kSize, MADV_POPULATE_READ);
    pause();
  });
  started.wait();
  settle();
  must(sys(SYS_kill, child, SIGKILL));
  EXPECT_EQ(wait_for(child), SIGKILL);
}

}  // namespace
}  // namespace cordon::conformance
