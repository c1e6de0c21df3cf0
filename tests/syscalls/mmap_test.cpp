// Making, protecting, moving and removing mappings; the heap and the stack.

#include <sys/resource.h>

#include "tests/syscalls/harness.h"

namespace cordon::conformance {
namespace {

constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS;
constexpr uint64_t kKernelAddress = 0xffff800000000000;

bool is_mapped(const char* page) { return fault_reading(page).si_code != SEGV_MAPERR; }
bool is_writable(char* address) { return fault_writing(address).si_signo == 0; }
char* as_address(long result, Where where = {}) {
  return reinterpret_cast<char*>(must(result, where));
}

// Addresses that were free a moment ago.
char* find_hole(size_t pages) {
  char* start = map_pages(pages);
  must(sys(SYS_munmap, start, pages * kPage));
  return start;
}

TEST(Mmap, AnonymousMemoryIsZeroedAndRoundedUp) {
  char* page = as_address(sys(SYS_mmap, nullptr, 1, kReadWrite, kAnonymous, kBadFd, 0));
  EXPECT_EQ(Argument(page).value % kPage, 0);
  EXPECT_EQ(std::string(page, kPage), std::string(kPage, '\0'));
  EXPECT_TRUE(is_writable(page + kPage - 1));
}

TEST(Mmap, Errors) {
  const auto attempt = [](Argument address, Argument size, int flags) {
    return sys(SYS_mmap, address, size, PROT_READ, flags, -1, 0);
  };
  EXPECT_THAT(attempt(0, 0, kAnonymous), FailsWith(EINVAL));
  EXPECT_THAT(attempt(0, kPage, MAP_ANONYMOUS), FailsWith(EINVAL));
  EXPECT_THAT(attempt(0, kPage, MAP_PRIVATE), FailsWith(EBADF));
  EXPECT_THAT(attempt(find_hole(2) + 1, kPage, kAnonymous | MAP_FIXED), FailsWith(EINVAL));
  EXPECT_THAT(attempt(kKernelAddress, kPage, kAnonymous | MAP_FIXED), FailsWith(ENOMEM));
  for (const uint64_t size : {1UL << 47, 1UL << 62, -1UL - kPage, -1UL}) {
    EXPECT_THAT(attempt(0, size, kAnonymous), FailsWith(ENOMEM)) << size;
  }
  EXPECT_THAT(sys(SYS_mmap, 0, kPage, PROT_READ, kAnonymous, -1, 1), FailsWith(EINVAL));
}

TEST(Mmap, HintIsTakenOnlyIfFree) {
  char* hint = find_hole(8) + 2 * kPage;
  EXPECT_THAT(sys(SYS_mmap, hint, kPage, kReadWrite, kAnonymous, -1, 0), Returns(hint));
  EXPECT_NE(as_address(sys(SYS_mmap, hint, kPage, kReadWrite, kAnonymous, -1, 0)), hint);
  EXPECT_THAT(sys(SYS_mmap, kKernelAddress, kPage, kReadWrite, kAnonymous, -1, 0), Succeeds());
}

TEST(Mmap, FixedReplacesOnlyWhatItCovers) {
  char* start = map_pages(3);
  memset(start, 'x', 3 * kPage);
  char* middle = start + kPage;
  EXPECT_THAT(sys(SYS_mmap, middle, kPage, PROT_READ, kAnonymous | MAP_FIXED_NOREPLACE, -1, 0),
              FailsWith(EEXIST));
  EXPECT_THAT(sys(SYS_mmap, middle, kPage, PROT_READ, MAP_PRIVATE | MAP_FIXED, kBadFd, 0),
              FailsWith(EBADF));
  EXPECT_EQ(*middle, 'x');
  EXPECT_THAT(sys(SYS_mmap, middle, kPage, PROT_READ, kAnonymous | MAP_FIXED, -1, 0),
              Returns(middle));
  EXPECT_EQ(middle[-1], 'x');
  EXPECT_EQ(middle[0], 0);
  EXPECT_EQ(middle[kPage], 'x');
}

TEST(Mmap, CanStayInTheFirstTwoGigabytes) {
  EXPECT_LT(Argument(map_pages(1, kReadWrite, kAnonymous | MAP_32BIT)).value, 1L << 31);
}

TEST(Mmap, ReservingTerabytesIsFree) {
  constexpr long kSize = 8L << 40;
  char* start = map_pages(kSize / kPage, PROT_NONE, kAnonymous | MAP_NORESERVE);
  char* used = start + kSize / 2;
  must(sys(SYS_mprotect, used, kPage, kReadWrite));
  *used = 'x';
  in_child([&] { EXPECT_EQ(*used, 'x'); });
  EXPECT_THAT(sys(SYS_munmap, start, kSize), Returns(0));
}

TEST(Mmap, SharedAnonymousMemoryCrossesFork) {
  char* page = map_pages(1, kReadWrite, MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE);
  in_child([&] { strcpy(page, "child"); });
  EXPECT_STREQ(page, "child");
}

TEST(Mmap, CodeRunsOnlyWhereAllowed) {
  char* code = map_pages(1);
  memcpy(code, "\xb8\x2a\0\0\0\xc3", 7);  // mov $42, %eax; ret
  const auto function = reinterpret_cast<int (*)()>(code);
  const siginfo_t info = fault_of([&] { function(); });
  EXPECT_EQ(info.si_code, SEGV_ACCERR);
  EXPECT_EQ(info.si_addr, code);
  must(sys(SYS_mprotect, code, kPage, PROT_READ | PROT_EXEC));
  EXPECT_EQ(function(), 42);
}

TEST(Mmap, CallsRespectProtection) {
  const int fd = make_file("file", "contents");
  EXPECT_THAT(sys(SYS_read, fd, map_pages(1, PROT_READ), 1), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_write, fd, map_pages(1, PROT_NONE), 1), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_write, fd, kKernelAddress, 1), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_write, fd, map_pages(1, PROT_READ), 1), Returns(1));
}

TEST(MmapFile, SharedMappingAgreesWithReadAndWrite) {
  const int fd = make_file("file", "abcdef");
  char* view = map_pages(1, kReadWrite, MAP_SHARED, fd);
  const char* other_view = map_pages(1, PROT_READ, MAP_SHARED, open_file("file"));
  view[0] = 'X';
  EXPECT_EQ(read_file("file"), "Xbcdef");
  must(sys(SYS_pwrite64, fd, "YZ", 2, 5));
  EXPECT_STREQ(view, "XbcdeYZ");
  EXPECT_STREQ(other_view, "XbcdeYZ");
}

TEST(MmapFile, OutlivesDescriptorAndName) {
  const int fd = make_file("file", "abc");
  char* view = map_pages(1, kReadWrite, MAP_SHARED, fd);
  close(fd);
  in_child([&] { view[0] = 'X'; });
  EXPECT_EQ(read_file("file"), "Xbc");
  must(sys(SYS_unlink, "file"));
  EXPECT_STREQ(view, "Xbc");
}

TEST(MmapFile, PrivateMappingFollowsTheFileUntilWritten) {
  const int fd = make_file("file", std::string(2 * kPage, 'a'));
  char* view = map_pages(2, kReadWrite, MAP_PRIVATE, open_file("file"));
  view[0] = 'P';
  write_all(fd, std::string(2 * kPage, 'b'));
  EXPECT_EQ(std::string(view, 2), "Pa");
  EXPECT_EQ(view[kPage], 'b');
  view[kPage] = 'P';
  EXPECT_EQ(read_file("file").find('P'), std::string::npos);
}

TEST(MmapFile, StartsAtTheOffset) {
  const std::string contents = pattern(3 * kPage);
  const char* view = map_pages(1, PROT_READ, MAP_PRIVATE, make_file("file", contents), 2 * kPage);
  EXPECT_TRUE(std::string(view, kPage) == contents.substr(2 * kPage));
}

TEST(MmapFile, PagesPastTheEndAreABusError) {
  const int fd = make_file("file", "abc");
  for (const int sharing : {MAP_SHARED, MAP_PRIVATE}) {
    char* view = map_pages(2, kReadWrite, sharing, fd);
    EXPECT_EQ(view[kPage - 1], 0);
    const siginfo_t info = fault_reading(view + kPage);
    EXPECT_EQ(info.si_signo, SIGBUS);
    EXPECT_EQ(info.si_code, BUS_ADRERR);
    EXPECT_EQ(info.si_addr, view + kPage);
    EXPECT_THAT(sys(SYS_write, make_pipe().writer, view + kPage, 1), FailsWith(EFAULT));
  }
}

TEST(MmapFile, FollowsTheSizeOfTheFile) {
  const int fd = make_file("file");
  char* view = map_pages(2, kReadWrite, MAP_SHARED, fd);
  EXPECT_EQ(fault_reading(view).si_signo, SIGBUS);
  must(sys(SYS_ftruncate, fd, 2 * kPage));
  memset(view, 'x', 2 * kPage);
  must(sys(SYS_ftruncate, fd, 2));
  EXPECT_STREQ(view, "xx");
  EXPECT_EQ(fault_reading(view + kPage).si_signo, SIGBUS);
  view[10] = 'y';
  EXPECT_EQ(stat_of(fd).st_size, 2);
}

TEST(MmapFile, CanBeTheBufferOfItsOwnFile) {
  const int fd = make_file("file", std::string(kPage, 'a') + std::string(kPage, 'b'));
  char* view = map_pages(2, kReadWrite, MAP_SHARED, fd);
  EXPECT_THAT(sys(SYS_pwrite64, fd, view + kPage, 2, 0), Returns(2));
  EXPECT_THAT(sys(SYS_pread64, fd, view + kPage, 3, 0), Returns(3));
  EXPECT_EQ(std::string(view + kPage, 4), "bbab");
}

TEST(MmapFile, Errors) {
  const int fd = make_file("file", "abc");
  const auto attempt = [](int protection, int flags, int file, off_t offset = 0) {
    return sys(SYS_mmap, nullptr, 2 * kPage, protection, flags, file, offset);
  };
  EXPECT_THAT(attempt(kReadWrite, MAP_SHARED, open_file("file")), FailsWith(EACCES));
  EXPECT_THAT(attempt(PROT_WRITE, MAP_PRIVATE, open_file("file", O_WRONLY)), FailsWith(EACCES));
  EXPECT_THAT(attempt(PROT_READ, MAP_PRIVATE, open_file("file", O_PATH)), FailsWith(EBADF));
  EXPECT_THAT(attempt(PROT_READ, MAP_PRIVATE, open_file(".")), FailsWith(ENODEV));
  EXPECT_THAT(attempt(PROT_READ, MAP_PRIVATE, make_pipe().reader), FailsWith(ENODEV));
  EXPECT_THAT(attempt(PROT_READ, MAP_PRIVATE, fd, 1), FailsWith(EINVAL));
  EXPECT_THAT(attempt(PROT_READ, MAP_PRIVATE, fd, -kPage), FailsWith(EOVERFLOW));
  constexpr int kUnknownFlag = 0x200000;
  EXPECT_THAT(attempt(PROT_READ, MAP_SHARED | kUnknownFlag, fd), Succeeds());
  EXPECT_THAT(attempt(PROT_READ, MAP_SHARED_VALIDATE | kUnknownFlag, fd), FailsWith(EOPNOTSUPP));
}

TEST(Munmap, SplitsAndSpansHoles) {
  char* start = map_pages(3);
  EXPECT_THAT(sys(SYS_munmap, start + kPage, 1), Returns(0));
  EXPECT_TRUE(is_mapped(start));
  EXPECT_FALSE(is_mapped(start + kPage));
  EXPECT_TRUE(is_mapped(start + 2 * kPage));
  EXPECT_THAT(sys(SYS_munmap, start, 3 * kPage), Returns(0));
  EXPECT_FALSE(is_mapped(start + 2 * kPage));
  EXPECT_THAT(sys(SYS_munmap, start, 3 * kPage), Returns(0));
}

TEST(Munmap, Errors) {
  char* page = map_pages(1);
  EXPECT_THAT(sys(SYS_munmap, page + 1, kPage), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_munmap, page, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_munmap, page, -kPage), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_munmap, kKernelAddress, kPage), FailsWith(EINVAL));
}

TEST(Mprotect, ChangesPartOfAMappingAndKeepsItsContents) {
  char* start = map_pages(3);
  char* middle = start + kPage;
  *middle = 'm';
  EXPECT_THAT(sys(SYS_mprotect, middle, 1, PROT_NONE), Returns(0));
  EXPECT_EQ(fault_reading(middle + kPage - 1).si_code, SEGV_ACCERR);
  EXPECT_TRUE(is_writable(middle - 1));
  EXPECT_TRUE(is_writable(middle + kPage));
  EXPECT_THAT(sys(SYS_mprotect, start, 3 * kPage, PROT_READ), Returns(0));
  EXPECT_FALSE(is_writable(start));
  EXPECT_EQ(*middle, 'm');
}

TEST(Mprotect, ReachesARunningThread) {
  char* page = map_pages(1);
  const Thread writer([&] {
    const siginfo_t info = fault_of([&] {
      for (;;) *static_cast<volatile char*>(page) = 1;
    });
    EXPECT_EQ(info.si_addr, page);
  });
  eventually([&] { return *page == 1; });
  must(sys(SYS_mprotect, page, kPage, PROT_READ));
}

TEST(Mprotect, CannotExceedTheDescriptor) {
  write_file("file", "abc");
  const int fd = open_file("file");
  EXPECT_THAT(sys(SYS_mprotect, map_pages(1, PROT_READ, MAP_SHARED, fd), kPage, kReadWrite),
              FailsWith(EACCES));
  EXPECT_THAT(sys(SYS_mprotect, map_pages(1, PROT_READ, MAP_PRIVATE, fd), kPage, kReadWrite),
              Returns(0));
  char* view = map_pages(1, PROT_READ, MAP_SHARED, open_file("file", O_RDWR));
  ASSERT_THAT(sys(SYS_mprotect, view, kPage, kReadWrite), Returns(0));
  *view = 'X';
  EXPECT_EQ(read_file("file"), "Xbc");
}

TEST(Mprotect, Errors) {
  char* start = map_pages(3);
  must(sys(SYS_munmap, start + kPage, kPage));
  EXPECT_THAT(sys(SYS_mprotect, start + 1, kPage, PROT_READ), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_mprotect, start, kPage, 0x100), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_mprotect, start, kPage, PROT_READ | PROT_GROWSDOWN), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_mprotect, start, 3 * kPage, PROT_READ), FailsWith(ENOMEM));
  EXPECT_THAT(sys(SYS_mprotect, start, -kPage, PROT_READ), FailsWith(ENOMEM));
  EXPECT_THAT(sys(SYS_mprotect, start + kPage, 0, PROT_READ), Returns(0));
}

TEST(Mmap, GrowsDownUntilItNearsAnotherMapping) {
  constexpr size_t kGuardPages = 256;
  constexpr size_t kPages = 2 * kGuardPages;
  char* floor = map_pages(kPages);
  must(sys(SYS_munmap, floor + kPage, (kPages - 1) * kPage));
  char* top = floor + (kPages - 1) * kPage;
  must(sys(SYS_mmap, top, kPage, PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_GROWSDOWN, -1, 0));
  EXPECT_EQ(fault_writing(top - 8 * kPage).si_signo, 0);
  EXPECT_THAT(sys(SYS_msync, top - 8 * kPage, 9 * kPage, MS_ASYNC), Returns(0));
  EXPECT_THAT(sys(SYS_msync, top - 9 * kPage, kPage, MS_ASYNC), FailsWith(ENOMEM));
  EXPECT_EQ(fault_writing(floor + kGuardPages * kPage).si_signo, SIGSEGV);
}

TEST(Mremap, ShrinksAndGrowsInPlace) {
  char* start = map_pages(3);
  memset(start, 'x', 3 * kPage);
  EXPECT_THAT(sys(SYS_mremap, start, 3 * kPage, kPage, 0), Returns(start));
  EXPECT_FALSE(is_mapped(start + kPage));
  ASSERT_THAT(sys(SYS_mremap, start, kPage, 2 * kPage, 0), Returns(start));
  EXPECT_EQ(start[kPage - 1], 'x');
  EXPECT_EQ(start[kPage], 0);
}

TEST(Mremap, MovesOnlyIfAllowed) {
  char* start = bytes_before_guard(kPage);
  strcpy(start, "moved");
  EXPECT_THAT(sys(SYS_mremap, start, kPage, 2 * kPage, 0), FailsWith(ENOMEM));
  char* moved = as_address(sys(SYS_mremap, start, kPage, 64 * kPage, MREMAP_MAYMOVE));
  EXPECT_STREQ(moved, "moved");
  EXPECT_TRUE(is_writable(moved + 63 * kPage));
  EXPECT_FALSE(is_mapped(start));
}

TEST(Mremap, FixedReplacesTheTargetAndKeepsProtection) {
  char* source = map_pages(1);
  char* target = map_pages(1);
  *source = 's';
  must(sys(SYS_mprotect, source, kPage, PROT_READ));
  EXPECT_THAT(sys(SYS_mremap, source, kPage, kPage, MREMAP_MAYMOVE | MREMAP_FIXED, target),
              Returns(target));
  EXPECT_EQ(*target, 's');
  EXPECT_FALSE(is_writable(target));
  EXPECT_FALSE(is_mapped(source));
}

TEST(Mremap, TreatsNeighboursMadeAlikeAsOneMapping) {
  char* start = map_pages(2);
  must(sys(SYS_mprotect, start, kPage, PROT_READ));
  must(sys(SYS_mprotect, start, kPage, kReadWrite));
  EXPECT_THAT(sys(SYS_mremap, start, 2 * kPage, 4 * kPage, MREMAP_MAYMOVE), Succeeds());
}

TEST(Mremap, GrowsInAForkedChild) {
  char* start = map_pages(1);
  *start = 'x';
  in_child([&] {
    char* grown = as_address(sys(SYS_mremap, start, kPage, 8 * kPage, MREMAP_MAYMOVE));
    grown = as_address(sys(SYS_mremap, grown, 8 * kPage, 64 * kPage, MREMAP_MAYMOVE));
    EXPECT_EQ(*grown, 'x');
  });
}

TEST(Mremap, DontUnmapLeavesEmptyPagesBehind) {
  char* source = map_pages(1);
  *source = 's';
  const char* moved =
      as_address(sys(SYS_mremap, source, kPage, kPage, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, 0));
  EXPECT_EQ(*moved, 's');
  EXPECT_EQ(*source, 0);
}

TEST(Mremap, GrowingAFileMappingShowsMoreOfTheFile) {
  const std::string contents = pattern(3 * kPage);
  char* view = map_pages(1, PROT_READ, MAP_SHARED, make_file("file", contents), kPage);
  view = as_address(sys(SYS_mremap, view, kPage, 2 * kPage, MREMAP_MAYMOVE));
  EXPECT_TRUE(std::string(view, 2 * kPage) == contents.substr(kPage));
}

TEST(Mremap, ZeroOldSizeDuplicatesASharedMapping) {
  char* first = &shared<char>();
  const char* second = as_address(sys(SYS_mremap, first, 0, kPage, MREMAP_MAYMOVE));
  *first = 'x';
  EXPECT_EQ(*second, 'x');
  EXPECT_THAT(sys(SYS_mremap, map_pages(1), 0, kPage, MREMAP_MAYMOVE), FailsWith(EINVAL));
}

TEST(Mremap, Errors) {
  char* start = bytes_before_guard(2 * kPage);
  const int fixed = MREMAP_MAYMOVE | MREMAP_FIXED;
  EXPECT_THAT(sys(SYS_mremap, start + 1, kPage, kPage, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_mremap, start, kPage, 0, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_mremap, start, kPage, kPage, 0x100), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_mremap, start, kPage, kPage, MREMAP_FIXED, find_hole(1)), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_mremap, start, 2 * kPage, 2 * kPage, fixed, start + kPage),
              FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_mremap, kBadAddress, kPage, 2 * kPage, 0), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_mremap, start, 3 * kPage, 4 * kPage, MREMAP_MAYMOVE), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_mremap, start, kPage, (1L << 47) - 2 * kPage, MREMAP_MAYMOVE),
              FailsWith(ENOMEM));
}

// Expectations allocate, and malloc must not find its heap moved, so these look only
// afterwards.
TEST(Brk, GrowsShrinksAndZeroes) {
  char* start = as_address(sys(SYS_brk, 0));
  char* end = start + 3 * kPage + 5;
  const long grown = sys(SYS_brk, end);
  end[-1] = 'x';
  const long shrunk = sys(SYS_brk, start);
  const bool mapped_after_shrinking = is_mapped(end - 1);
  sys(SYS_brk, end);
  const char regrown = end[-1];
  sys(SYS_brk, start);
  EXPECT_THAT(grown, Returns(end));
  EXPECT_THAT(shrunk, Returns(start));
  EXPECT_FALSE(mapped_after_shrinking);
  EXPECT_EQ(regrown, 0);
}

TEST(Brk, FailsByReturningTheOldBreak) {
  const long start = sys(SYS_brk, 0);
  const long obstacle = (start + 64 * kPage) & -kPage;
  must(sys(SYS_mmap, obstacle, kPage, PROT_NONE, kAnonymous | MAP_FIXED_NOREPLACE, -1, 0));
  const long results[] = {sys(SYS_brk, kBadAddress), sys(SYS_brk, -1L), sys(SYS_brk, 1L << 62),
                          sys(SYS_brk, obstacle + 2 * kPage)};
  for (const long result : results) EXPECT_THAT(result, Returns(start));
}

char* deep_in_the_stack(long depth) {
  return static_cast<char*>(__builtin_frame_address(0)) - depth;
}

PROGRAM(GrowStack) {
  EXPECT_THAT(sys(SYS_getcwd, deep_in_the_stack(1 << 20), PATH_MAX), Succeeds());
  EXPECT_TRUE(is_writable(deep_in_the_stack(3 << 20)));
  EXPECT_FALSE(is_writable(deep_in_the_stack((4 << 20) + 2 * kPage)));

  // Compilers raise their own limit and then recurse.
  const rlimit raised{32 << 20, 32 << 20};
  must(sys(SYS_setrlimit, RLIMIT_STACK, &raised));
  EXPECT_TRUE(is_writable(deep_in_the_stack(24 << 20)));
}

TEST(Stack, GrowsUpToItsLimit) {
  const rlimit limit{4 << 20, 32 << 20};
  need(sys(SYS_setrlimit, RLIMIT_STACK, &limit) == 0, "a hard stack limit of 32 MiB");
  in_child([] { exec_program("GrowStack"); });
}

}  // namespace
}  // namespace cordon::conformance
