// Reading, writing, seeking, resizing, syncing and copying the contents of files.

#include <sys/uio.h>

#include "tests/syscalls/harness.h"

namespace cordon::conformance {
namespace {

constexpr off_t kPastFourGigabytes = 5L << 30;

long position(int fd) { return sys(SYS_lseek, fd, 0, SEEK_CUR); }
iovec span_of(std::string& bytes) { return {bytes.data(), bytes.size()}; }
iovec bad_span(size_t size) { return {reinterpret_cast<void*>(kBadAddress), size}; }

TEST(Read, AdvancesAndStopsAtTheEnd) {
  const int fd = make_file("file", "abcde");
  char buffer[8] = {};
  EXPECT_THAT(sys(SYS_read, fd, buffer, 2), Returns(2));
  EXPECT_THAT(sys(SYS_read, fd, buffer + 2, 6), Returns(3));
  EXPECT_THAT(sys(SYS_read, fd, buffer, 8), Returns(0));
  EXPECT_STREQ(buffer, "abcde");
  write_all(open_file("file", O_WRONLY | O_APPEND), "f");
  EXPECT_EQ(read_some(fd), "f");
}

TEST(Read, Errors) {
  const int fd = make_file("file", "abc");
  char byte = 0;
  EXPECT_THAT(sys(SYS_read, kBadFd, &byte, 1), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_read, -1, &byte, 0), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_read, open_file("file", O_WRONLY), &byte, 1), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_read, open_file("."), &byte, 1), FailsWith(EISDIR));
  EXPECT_THAT(sys(SYS_read, fd, kBadAddress, 1), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_read, fd, &byte, -1L), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_read, fd, nullptr, 0), Returns(0));
  EXPECT_THAT(position(fd), Returns(0));
}

TEST(Read, BufferMattersOnlyAsFarAsItIsFilled) {
  const int fd = make_file("file", "abc");
  EXPECT_THAT(sys(SYS_read, fd, bytes_before_guard(3), 1L << 31), Returns(3));
  EXPECT_THAT(sys(SYS_read, fd, kBadAddress, 1), Returns(0));
}

TEST(Read, StopsShortAtAFault) {
  const int fd = make_file("file", pattern(2 * kPage));
  EXPECT_THAT(sys(SYS_read, fd, bytes_before_guard(kPage), 2 * kPage), Returns(kPage));
  EXPECT_THAT(position(fd), Returns(kPage));
}

TEST(Write, OverwritesExtendsAndLeavesZeroedHoles) {
  const int fd = make_file("file", "abc");
  EXPECT_THAT(sys(SYS_write, fd, "XY", 2), Returns(2));
  must(sys(SYS_lseek, fd, 5, SEEK_SET));
  EXPECT_THAT(sys(SYS_write, fd, nullptr, 0), Returns(0));
  EXPECT_EQ(stat_of(fd).st_size, 3);
  EXPECT_THAT(sys(SYS_write, fd, "Z", 1), Returns(1));
  EXPECT_EQ(read_file("file"), std::string("XYc\0\0Z", 6));
}

TEST(Write, LargeTransfersAreWhole) {
  const std::string bytes = pattern((3 << 20) + 17);
  const int fd = make_file("file");
  EXPECT_THAT(sys(SYS_write, fd, bytes, bytes.size()), Returns(bytes.size()));
  EXPECT_TRUE(read_some(open_file("file"), 4 << 20) == bytes);
}

TEST(Write, Errors) {
  const int fd = make_file("file");
  EXPECT_THAT(sys(SYS_write, kBadFd, "x", 1), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_write, open_file("file"), "x", 0), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_write, fd, kBadAddress, 1), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_write, fd, "x", -1L), FailsWith(EFAULT));
  EXPECT_EQ(stat_of(fd).st_size, 0);
}

TEST(Write, StopsShortAtAFault) {
  const int fd = make_file("file");
  EXPECT_THAT(sys(SYS_write, fd, bytes_before_guard(kPage), 2 * kPage), Returns(kPage));
  EXPECT_EQ(stat_of(fd).st_size, kPage);
}

TEST(Write, AppendGoesToTheEndEvenWithAnOffset) {
  write_file("file", "abc");
  const int fd = open_file("file", O_RDWR | O_APPEND);
  EXPECT_EQ(read_some(fd, 1), "a");
  EXPECT_THAT(sys(SYS_write, fd, "d", 1), Returns(1));
  EXPECT_THAT(sys(SYS_pwrite64, fd, "e", 1, 0), Returns(1));
  EXPECT_THAT(position(fd), Returns(4));
  EXPECT_EQ(read_file("file"), "abcde");
}

TEST(Write, ConcurrentWritersLoseNothing) {
  const int common = make_file("common");
  write_file("appended");
  const auto work = [&] {
    const int own = open_file("appended", O_WRONLY | O_APPEND);
    for (int i = 0; i < 300; ++i) {
      write_all(common, "0123456789");
      write_all(own, "0123456789");
    }
  };
  for (const pid_t child : {spawn(work), spawn(work), spawn(work)}) wait_for(child);
  EXPECT_EQ(stat_of("common").st_size, 9000);
  EXPECT_EQ(stat_of("appended").st_size, 9000);
}

TEST(Pread, LeavesThePositionAlone) {
  const int fd = make_file("file", "abcdef");
  char buffer[8] = {};
  EXPECT_THAT(sys(SYS_pwrite64, fd, "XY", 2, 3), Returns(2));
  EXPECT_THAT(sys(SYS_pread64, fd, buffer, 8, 2), Returns(4));
  EXPECT_STREQ(buffer, "cXYf");
  EXPECT_THAT(sys(SYS_pread64, fd, buffer, 8, 100), Returns(0));
  EXPECT_THAT(position(fd), Returns(0));
}

TEST(Pread, ReachesFarIntoASparseFile) {
  const int fd = make_file("file");
  ASSERT_THAT(sys(SYS_pwrite64, fd, "x", 1, kPastFourGigabytes), Returns(1));
  EXPECT_EQ(stat_of(fd).st_size, kPastFourGigabytes + 1);
  EXPECT_LT(stat_of(fd).st_blocks * 512, 64 << 20);
  std::string bytes = "???";
  EXPECT_THAT(sys(SYS_pread64, fd, bytes.data(), 3, kPastFourGigabytes - 1), Returns(2));
  EXPECT_EQ(bytes, std::string("\0x?", 3));
}

TEST(Pread, Errors) {
  const int fd = make_file("file", "abc");
  char buffer[2] = {};
  for (const long call : {SYS_pread64, SYS_pwrite64}) {
    EXPECT_THAT(sys(call, fd, buffer, 1, -1), FailsWith(EINVAL));
    EXPECT_THAT(sys(call, fd, buffer, 2, LONG_MAX), FailsWith(EINVAL));
    EXPECT_THAT(sys(call, fd, kBadAddress, 1, 0), FailsWith(EFAULT));
    EXPECT_THAT(sys(call, kBadFd, buffer, 1, 0), FailsWith(EBADF));
    EXPECT_THAT(sys(call, make_pipe().reader, buffer, 1, 0), FailsWith(ESPIPE));
  }
}

TEST(Readv, GathersAndScatters) {
  const int fd = make_file("file");
  std::string first = "ab", second = "cde";
  const iovec out[] = {span_of(first), {nullptr, 0}, span_of(second)};
  EXPECT_THAT(sys(SYS_writev, fd, out, 3), Returns(5));
  must(sys(SYS_lseek, fd, 1, SEEK_SET));
  const iovec in[] = {span_of(second), {nullptr, 0}, span_of(first)};
  EXPECT_THAT(sys(SYS_readv, fd, in, 3), Returns(4));
  EXPECT_EQ(second + first, "bcdeb");
}

TEST(Readv, StopsShortAtABadSegment) {
  const int fd = make_file("file", pattern(2 * kPage));
  std::string good(kPage, 'x');
  const iovec segments[] = {span_of(good), bad_span(1)};
  EXPECT_THAT(sys(SYS_readv, fd, segments, 2), Returns(kPage));
  EXPECT_THAT(sys(SYS_writev, fd, segments, 2), Returns(kPage));
}

TEST(Readv, Errors) {
  const int fd = make_file("file", "abc");
  const std::vector<iovec> many(IOV_MAX + 1);
  const iovec bad = bad_span(1), negative = bad_span(-1);
  for (const long call :
       {SYS_readv, SYS_writev, SYS_preadv, SYS_pwritev, SYS_preadv2, SYS_pwritev2}) {
    SCOPED_TRACE(call);
    EXPECT_THAT(sys(call, fd, nullptr, 0), Returns(0));
    EXPECT_THAT(sys(call, fd, many.data(), IOV_MAX), Returns(0));
    EXPECT_THAT(sys(call, fd, many.data(), IOV_MAX + 1), FailsWith(EINVAL));
    EXPECT_THAT(sys(call, fd, many.data(), -1), FailsWith(EINVAL));
    EXPECT_THAT(sys(call, fd, &negative, 1), FailsWith(EINVAL));
    EXPECT_THAT(sys(call, fd, kBadAddress, 1), FailsWith(EFAULT));
    EXPECT_THAT(sys(call, fd, &bad, 1), FailsWith(EFAULT));
    EXPECT_THAT(sys(call, kBadFd, many.data(), 1), FailsWith(EBADF));
  }
}

TEST(Preadv, UsesItsOwnOffset) {
  const int fd = make_file("file", "abcdef");
  std::string bytes = "XY";
  const iovec segment = span_of(bytes);
  EXPECT_THAT(sys(SYS_pwritev, fd, &segment, 1, 2), Returns(2));
  EXPECT_THAT(sys(SYS_preadv, fd, &segment, 1, 3), Returns(2));
  EXPECT_EQ(bytes, "Ye");
  EXPECT_THAT(position(fd), Returns(0));
  EXPECT_THAT(sys(SYS_preadv, fd, &segment, 1, -1), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_pwritev, make_pipe().writer, &segment, 1, 0), FailsWith(ESPIPE));
}

TEST(Preadv2, TakesThePositionAndFlags) {
  const int fd = make_file("file", "abcdef");
  std::string bytes = "??";
  const iovec segment = span_of(bytes);
  EXPECT_THAT(sys(SYS_preadv2, fd, &segment, 1, -1, 0, 0), Returns(2));
  EXPECT_THAT(sys(SYS_pwritev2, fd, &segment, 1, -1, 0, RWF_DSYNC), Returns(2));
  EXPECT_THAT(sys(SYS_pwritev2, fd, &segment, 1, 0, 0, RWF_APPEND), Returns(2));
  EXPECT_THAT(position(fd), Returns(4));
  EXPECT_EQ(read_file("file"), "ababefab");
  EXPECT_THAT(sys(SYS_pwritev2, make_pipe().writer, &segment, 1, -1, 0, 0), Returns(2));
  EXPECT_THAT(sys(SYS_preadv2, fd, &segment, 1, -2, 0, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_preadv2, fd, &segment, 1, 0, 0, 1 << 30), FailsWith(EOPNOTSUPP));
}

TEST(Lseek, FromEachOrigin) {
  const int fd = make_file("file", "abcdef");
  EXPECT_THAT(sys(SYS_lseek, fd, 4, SEEK_SET), Returns(4));
  EXPECT_THAT(sys(SYS_lseek, fd, -1, SEEK_CUR), Returns(3));
  EXPECT_THAT(sys(SYS_lseek, fd, 10, SEEK_END), Returns(16));
  EXPECT_THAT(sys(SYS_lseek, fd, 2, SEEK_DATA), Returns(2));
  EXPECT_THAT(sys(SYS_lseek, fd, 2, SEEK_HOLE), Returns(6));
  EXPECT_EQ(stat_of(fd).st_size, 6);
}

TEST(Lseek, Errors) {
  const int fd = make_file("file", "abcdef");
  EXPECT_THAT(sys(SYS_lseek, fd, -1, SEEK_SET), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_lseek, fd, -7, SEEK_END), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_lseek, fd, LONG_MAX, SEEK_END), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_lseek, fd, 0, 5), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_lseek, fd, 6, SEEK_DATA), FailsWith(ENXIO));
  EXPECT_THAT(sys(SYS_lseek, fd, 6, SEEK_HOLE), FailsWith(ENXIO));
  EXPECT_THAT(position(fd), Returns(0));
  EXPECT_THAT(position(make_pipe().reader), FailsWith(ESPIPE));
  EXPECT_THAT(position(kBadFd), FailsWith(EBADF));
}

TEST(Truncate, RegrowsWithZerosAndLeavesThePositionAlone) {
  const int fd = make_file("file", "abcdef");
  read_some(fd);
  EXPECT_THAT(sys(SYS_truncate, "file", 2), Returns(0));
  EXPECT_THAT(sys(SYS_ftruncate, fd, 4), Returns(0));
  EXPECT_EQ(read_file("file"), std::string("ab\0\0", 4));
  EXPECT_THAT(position(fd), Returns(6));
}

TEST(Truncate, Errors) {
  const int fd = make_file("file");
  must(sys(SYS_mknod, "fifo", S_IFIFO | 0644, 0));
  EXPECT_THAT(sys(SYS_truncate, "file", -1), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_truncate, ".", 0), FailsWith(EISDIR));
  EXPECT_THAT(sys(SYS_truncate, "fifo", 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_ftruncate, fd, -1), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_ftruncate, open_file("file"), 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_ftruncate, make_pipe().writer, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_ftruncate, kBadFd, 0), FailsWith(EBADF));
}

TEST(Fallocate, GrowsButNeverShrinks) {
  const int fd = make_file("file", "abc");
  EXPECT_THAT(sys(SYS_fallocate, fd, 0, 0, 1), Returns(0));
  EXPECT_THAT(sys(SYS_fallocate, fd, FALLOC_FL_KEEP_SIZE, 0, 100), Returns(0));
  EXPECT_EQ(stat_of(fd).st_size, 3);
  EXPECT_THAT(sys(SYS_fallocate, fd, 0, 2, 3), Returns(0));
  EXPECT_EQ(read_file("file"), std::string("abc\0\0", 5));
}

TEST(Fallocate, PunchesHoles) {
  const int fd = make_file("file", "abcdef");
  const int punch = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
  EXPECT_THAT(sys(SYS_fallocate, fd, punch, 1, 2), Returns(0));
  EXPECT_THAT(sys(SYS_fallocate, fd, punch, 5, 100), Returns(0));
  EXPECT_EQ(read_file("file"), std::string("a\0\0de\0", 6));
}

TEST(Fallocate, Errors) {
  const int fd = make_file("file");
  EXPECT_THAT(sys(SYS_fallocate, fd, 0, -1, 1), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_fallocate, fd, 0, 0, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_fallocate, fd, 0, LONG_MAX, 2), FailsWith(EFBIG));
  EXPECT_THAT(sys(SYS_fallocate, fd, FALLOC_FL_PUNCH_HOLE, 0, 1), FailsWith(EOPNOTSUPP));
  EXPECT_THAT(sys(SYS_fallocate, fd, 1 << 30, 0, 1), FailsWith(EOPNOTSUPP));
  EXPECT_THAT(sys(SYS_fallocate, open_file("file"), 0, 0, 1), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_fallocate, make_pipe().writer, 0, 0, 1), FailsWith(ESPIPE));
}

TEST(Sync, FilesAndDirectoriesButNotPipes) {
  const int fd = make_file("file", "abc");
  for (const long call : {SYS_fsync, SYS_fdatasync}) {
    EXPECT_THAT(sys(call, fd), Returns(0));
    EXPECT_THAT(sys(call, open_file("file")), Returns(0));
    EXPECT_THAT(sys(call, open_file(".")), Returns(0));
    EXPECT_THAT(sys(call, make_pipe().writer), FailsWith(EINVAL));
    EXPECT_THAT(sys(call, kBadFd), FailsWith(EBADF));
  }
}

TEST(Sync, WholeFileSystems) {
  EXPECT_THAT(sys(SYS_syncfs, make_file("file")), Returns(0));
  EXPECT_THAT(sys(SYS_syncfs, kBadFd), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_sync), Returns(0));
}

TEST(Sync, FileRange) {
  const int fd = make_file("file", "abc");
  EXPECT_THAT(sys(SYS_sync_file_range, fd, 0, 0, SYNC_FILE_RANGE_WRITE), Returns(0));
  EXPECT_THAT(sys(SYS_sync_file_range, fd, 0, 0, 8), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_sync_file_range, fd, -1, 1, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_sync_file_range, fd, 1, LONG_MAX, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_sync_file_range, make_pipe().writer, 0, 0, 0), FailsWith(ESPIPE));
  EXPECT_THAT(sys(SYS_sync_file_range, kBadFd, 0, 0, 0), FailsWith(EBADF));
}

TEST(Advice, KeepsTheContents) {
  const int fd = make_file("file", "abc");
  for (int advice = POSIX_FADV_NORMAL; advice <= POSIX_FADV_NOREUSE; ++advice) {
    EXPECT_THAT(sys(SYS_fadvise64, fd, 0, 0, advice), Returns(0));
  }
  EXPECT_THAT(sys(SYS_readahead, fd, 0, 100), Returns(0));
  EXPECT_EQ(read_some(fd), "abc");
}

TEST(Advice, Errors) {
  const int fd = make_file("file");
  EXPECT_THAT(sys(SYS_fadvise64, fd, 0, 0, 6), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_fadvise64, fd, 0, -1, POSIX_FADV_NORMAL), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_fadvise64, make_pipe().reader, 0, 0, POSIX_FADV_NORMAL), FailsWith(ESPIPE));
  EXPECT_THAT(sys(SYS_fadvise64, kBadFd, 0, 0, POSIX_FADV_NORMAL), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_readahead, open_file("file", O_WRONLY), 0, 1), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_readahead, make_pipe().reader, 0, 1), FailsWith(EINVAL));
}

TEST(Sendfile, MovesEitherTheOffsetOrThePosition) {
  const int in = make_file("in", "abcdef"), out = make_file("out");
  off_t offset = 4;
  EXPECT_THAT(sys(SYS_sendfile, out, in, &offset, 100), Returns(2));
  EXPECT_EQ(offset, 6);
  EXPECT_THAT(sys(SYS_sendfile, out, in, &offset, 100), Returns(0));
  EXPECT_THAT(sys(SYS_sendfile, out, in, nullptr, 3), Returns(3));
  EXPECT_THAT(position(in), Returns(3));
  EXPECT_EQ(read_file("out"), "efabc");
}

TEST(Sendfile, ConsumesOnlyWhatAPipeTakes) {
  const std::string bytes = pattern(64 * kPage);
  const int in = make_file("in", bytes);
  const Pipe pipe = make_pipe(O_NONBLOCK);
  const long sent = must(sys(SYS_sendfile, pipe.writer, in, nullptr, bytes.size()));
  EXPECT_THAT(sys(SYS_sendfile, pipe.writer, in, nullptr, bytes.size()), FailsWith(EAGAIN));
  EXPECT_THAT(position(in), Returns(sent));
  EXPECT_TRUE(read_exactly(pipe.reader, sent) == bytes.substr(0, sent));
}

TEST(Sendfile, Errors) {
  const int in = make_file("in", "abc"), out = make_file("out");
  off_t negative = -1, zero = 0;
  EXPECT_THAT(sys(SYS_sendfile, out, in, &negative, 1), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_sendfile, out, in, kBadAddress, 1), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_sendfile, open_file("out"), in, nullptr, 1), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_sendfile, out, open_file("in", O_WRONLY), nullptr, 1), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_sendfile, open_file("out", O_WRONLY | O_APPEND), in, nullptr, 1),
              FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_sendfile, out, make_pipe().reader, &zero, 1), FailsWith(ESPIPE));
}

TEST(CopyFileRange, MovesEitherTheOffsetsOrThePositions) {
  const int in = make_file("in", "abcdef"), out = make_file("out", "......");
  off_t from = 4, to = 3;
  EXPECT_THAT(sys(SYS_copy_file_range, in, &from, out, &to, 100, 0), Returns(2));
  EXPECT_EQ(from, 6);
  EXPECT_EQ(to, 5);
  EXPECT_THAT(sys(SYS_copy_file_range, in, &from, out, &to, 100, 0), Returns(0));
  EXPECT_THAT(sys(SYS_copy_file_range, in, nullptr, out, nullptr, 2, 0), Returns(2));
  EXPECT_THAT(position(in), Returns(2));
  EXPECT_THAT(position(out), Returns(2));
  EXPECT_EQ(read_file("out"), "ab.ef.");
}

TEST(Offsets, AFileThatHasNoneSaysSoBeforeAnythingElse) {
  const long counter = must(sys(SYS_eventfd2, 0, 0));
  EXPECT_THAT(sys(SYS_preadv, counter, nullptr, 0, 0, 0), FailsWith(ESPIPE));
  EXPECT_THAT(sys(SYS_pwritev, counter, kBadAddress, 1, 0, 0), FailsWith(ESPIPE));
  off_t offset = 0;
  EXPECT_THAT(sys(SYS_sendfile, make_file("out"), counter, &offset, 0), FailsWith(ESPIPE));
}

TEST(Offsets, ATransferMayNotEndPastTheLast) {
  const int fd = make_file("file", "abc");
  char bytes[2] = {};
  EXPECT_THAT(sys(SYS_pwrite64, fd, bytes, 2, LONG_MAX - 1), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_pread64, fd, bytes, 2, LONG_MAX - 1), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_pread64, fd, bytes, 1, LONG_MAX - 1), Returns(0));
}

TEST(DirectIo, IsNotForDevicesOrFifos) {
  must(sys(SYS_mknod, "fifo", S_IFIFO | 0600, 0));
  EXPECT_THAT(sys(SYS_open, "fifo", O_RDWR | O_DIRECT), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_open, "/dev/null", O_RDWR | O_DIRECT), FailsWith(EINVAL));
}

TEST(CopyFileRange, CopiesAWholeFileAsCpAsks) {
  const std::string bytes = pattern((1 << 20) + 3);
  const int in = make_file("in", bytes), out = make_file("out");
  while (must(sys(SYS_copy_file_range, in, nullptr, out, nullptr, LONG_MAX >> 30 << 30, 0)) > 0) {
  }
  EXPECT_TRUE(read_file("out") == bytes);
}

TEST(CopyFileRange, Errors) {
  const int in = make_file("in", "abcdef"), out = make_file("out");
  const auto copy = [](int from, int to) { return sys(SYS_copy_file_range, from, 0, to, 0, 3, 0); };
  EXPECT_THAT(copy(in, open_file("out")), FailsWith(EBADF));
  EXPECT_THAT(copy(in, open_file("out", O_WRONLY | O_APPEND)), FailsWith(EBADF));
  EXPECT_THAT(copy(open_file("."), out), FailsWith(EISDIR));
  EXPECT_THAT(copy(in, make_pipe().writer), FailsWith(EINVAL));
  EXPECT_THAT(copy(in, open_file("in", O_WRONLY)), FailsWith(EINVAL)) << "the ranges overlap";
  EXPECT_THAT(sys(SYS_copy_file_range, in, nullptr, out, nullptr, 1, 1), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_copy_file_range, in, kBadAddress, out, nullptr, 1, 0), FailsWith(EFAULT));
}

}  // namespace
}  // namespace cordon::conformance
