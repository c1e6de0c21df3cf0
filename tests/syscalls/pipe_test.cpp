// Pipes and FIFOs.

#include "tests/syscalls/harness.h"

namespace cordon::conformance {
namespace {

long capacity(int fd) { return sys(SYS_fcntl, fd, F_GETPIPE_SZ); }

void make_fifo() { must(sys(SYS_mknod, "fifo", S_IFIFO | 0644, 0)); }

TEST(Pipe, CarriesAStreamOneWay) {
  int fds[2] = {};
  ASSERT_THAT(sys(SYS_pipe, fds), Returns(0));
  write_all(fds[1], "ab");
  write_all(fds[1], "cd");
  EXPECT_EQ(unread(fds[0]), 4);
  EXPECT_EQ(unread(fds[1]), 4);
  EXPECT_EQ(read_some(fds[0], 3), "abc");
  EXPECT_EQ(read_some(fds[0]), "d");
  EXPECT_THAT(sys(SYS_read, fds[0], nullptr, 0), Returns(0));
  EXPECT_THAT(sys(SYS_write, fds[0], "x", 1), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_read, fds[1], fds, 1), FailsWith(EBADF));
}

TEST(Pipe, EndsShareAnInode) {
  const Pipe pipe = make_pipe();
  EXPECT_EQ(stat_of(pipe.reader).st_mode, S_IFIFO | 0600);
  EXPECT_EQ(stat_of(pipe.reader).st_ino, stat_of(pipe.writer).st_ino);
  EXPECT_NE(stat_of(pipe.reader).st_ino, stat_of(make_pipe().reader).st_ino);
}

TEST(Pipe2, AppliesFlagsToBothEnds) {
  const Pipe pipe = make_pipe(O_CLOEXEC | O_NONBLOCK);
  EXPECT_TRUE(closes_on_exec(pipe.reader));
  EXPECT_TRUE(closes_on_exec(pipe.writer));
  EXPECT_THAT(sys(SYS_fcntl, pipe.reader, F_GETFL), Returns(O_RDONLY | O_NONBLOCK));
  EXPECT_THAT(sys(SYS_fcntl, pipe.writer, F_GETFL), Returns(O_WRONLY | O_NONBLOCK));
  int fds[2];
  EXPECT_THAT(sys(SYS_read, pipe.reader, fds, 1), FailsWith(EAGAIN));
  EXPECT_THAT(sys(SYS_pipe2, fds, O_APPEND), FailsWith(EINVAL));
}

TEST(Pipe2, BadAddressLeavesNoDescriptorsBehind) {
  const auto before = open_descriptors();
  EXPECT_THAT(sys(SYS_pipe2, nullptr, 0), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_pipe, kBadAddress), FailsWith(EFAULT));
  EXPECT_EQ(open_descriptors(), before);
}

TEST(Pipe2, DirectKeepsPackets) {
  const Pipe pipe = make_pipe(O_DIRECT);
  for (const char* packet : {"one", "two", "three"}) write_all(pipe.writer, packet);
  EXPECT_EQ(read_some(pipe.reader), "one");
  EXPECT_EQ(read_some(pipe.reader, 1), "t");
  EXPECT_EQ(read_some(pipe.reader), "three");
}

TEST(Pipe, BadBufferLosesNoData) {
  const Pipe pipe = make_pipe();
  write_all(pipe.writer, "abc");
  EXPECT_THAT(sys(SYS_read, pipe.reader, kBadAddress, 3), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_write, pipe.writer, kBadAddress, 3), FailsWith(EFAULT));
  EXPECT_EQ(read_some(pipe.reader), "abc");
}

TEST(Pipe, ReaderDrainsThenSeesTheEnd) {
  const Pipe pipe = make_pipe();
  EXPECT_EQ(readiness(pipe.reader), 0);
  write_all(pipe.writer, "abc");
  const int copy = dup(pipe.writer);
  close(pipe.writer);
  EXPECT_EQ(readiness(pipe.reader), POLLIN);
  close(copy);
  EXPECT_EQ(readiness(pipe.reader), POLLIN | POLLHUP);
  EXPECT_EQ(read_some(pipe.reader), "abc");
  EXPECT_EQ(readiness(pipe.reader), POLLHUP);
  EXPECT_EQ(read_some(pipe.reader), "");
}

TEST(Pipe, WriterWithoutAReaderIsSignalled) {
  const Pipe pipe = make_pipe();
  EXPECT_EQ(readiness(pipe.writer), POLLOUT);
  close(pipe.reader);
  EXPECT_EQ(readiness(pipe.writer), POLLOUT | POLLERR);
  EXPECT_THAT(status_of([&] { sys(SYS_write, pipe.writer, "x", 1); }), DiesOf(SIGPIPE));
  catch_signal(SIGPIPE);
  EXPECT_THAT(sys(SYS_write, pipe.writer, "x", 0), Returns(0));
  EXPECT_THAT(sys(SYS_write, pipe.writer, "x", 1), FailsWith(EPIPE));
  EXPECT_EQ(times_caught(SIGPIPE), 1);
}

TEST(Pipe, ClosingTheReaderEndsABlockedWrite) {
  const Pipe pipe = make_pipe();
  const long size = capacity(pipe.writer);
  catch_signal(SIGPIPE);
  Thread writer([&] {
    EXPECT_THAT(sys(SYS_write, pipe.writer, pattern(2 * size), 2 * size), Returns(size));
  });
  eventually([&] { return unread(pipe.reader) == size; });
  close(pipe.reader);
  writer.join();
  EXPECT_EQ(times_caught(SIGPIPE), 1);
}

TEST(Pipe, BlockingWriteIsWhole) {
  const Pipe pipe = make_pipe();
  const std::string bytes = pattern((1 << 20) + 1);
  spawn([&] {
    EXPECT_THAT(sys(SYS_write, pipe.writer, bytes, bytes.size()), Returns(bytes.size()));
  });
  close(pipe.writer);
  EXPECT_TRUE(read_exactly(pipe.reader, SIZE_MAX) == bytes);
}

TEST(Pipe, SmallWritesAreAllOrNothing) {
  const Pipe pipe = make_pipe();
  EXPECT_THAT(fill(pipe.writer), Returns(capacity(pipe.writer)));
  const std::string bytes = pattern(2 * PIPE_BUF);
  read_exactly(pipe.reader, 100);
  EXPECT_EQ(readiness(pipe.writer), 0);
  EXPECT_THAT(sys(SYS_write, pipe.writer, bytes, PIPE_BUF), FailsWith(EAGAIN));
  read_exactly(pipe.reader, PIPE_BUF - 100);
  EXPECT_EQ(readiness(pipe.writer), POLLOUT);
  EXPECT_THAT(sys(SYS_write, pipe.writer, bytes, 2 * PIPE_BUF), Returns(PIPE_BUF));
}

TEST(Pipe, RoomReturnsAPageAtATime) {
  const Pipe pipe = make_pipe();
  fill(pipe.writer);
  read_exactly(pipe.reader, kPage - 1);
  EXPECT_EQ(readiness(pipe.writer), 0);
  EXPECT_THAT(sys(SYS_write, pipe.writer, "x", 1), FailsWith(EAGAIN));
  read_exactly(pipe.reader, 1);
  EXPECT_EQ(readiness(pipe.writer), POLLOUT);
}

TEST(Pipe, SmallWriteThatFaultsPartwayAddsNothing) {
  const Pipe pipe = make_pipe();
  EXPECT_THAT(sys(SYS_write, pipe.writer, bytes_before_guard(5), 10), FailsWith(EFAULT));
  EXPECT_EQ(unread(pipe.reader), 0);
}

TEST(Pipe, SmallWritesAreNotInterleaved) {
  constexpr size_t kSize = 3000;
  const Pipe pipe = make_pipe();
  for (const char letter : {'a', 'b', 'c'}) {
    spawn([&] {
      for (int i = 0; i < 50; ++i) write_all(pipe.writer, std::string(kSize, letter));
    });
  }
  for (int i = 0; i < 150; ++i) {
    const std::string record = read_exactly(pipe.reader, kSize);
    ASSERT_TRUE(record == std::string(kSize, record[0])) << "record " << i;
  }
}

TEST(Pipe, SizeIsRoundedToAPowerOfTwoPages) {
  const Pipe pipe = make_pipe();
  EXPECT_THAT(capacity(pipe.reader), Returns(16 * kPage));
  EXPECT_THAT(sys(SYS_fcntl, pipe.writer, F_SETPIPE_SZ, 1), Returns(kPage));
  EXPECT_THAT(sys(SYS_fcntl, pipe.writer, F_SETPIPE_SZ, 3 * kPage), Returns(4 * kPage));
  EXPECT_EQ(fill(pipe.writer), 4 * kPage);
  EXPECT_THAT(sys(SYS_fcntl, pipe.writer, F_SETPIPE_SZ, kPage), FailsWith(EBUSY));
  drop_capabilities();
  EXPECT_THAT(sys(SYS_fcntl, pipe.writer, F_SETPIPE_SZ, 1 << 30), FailsWith(EPERM));
  EXPECT_THAT(capacity(make_file("file")), FailsWith(EBADF));
}

TEST(Fifo, OpenWaitsForTheOtherSide) {
  make_fifo();
  keep_interrupting();
  EXPECT_THAT(sys(SYS_open, "fifo", O_RDONLY), FailsWith(EINTR));
  EXPECT_THAT(sys(SYS_open, "fifo", O_WRONLY), FailsWith(EINTR));
  stop_interrupting();
  spawn([] { write_file("fifo", "abc"); });
  EXPECT_EQ(read_file("fifo"), "abc");
}

TEST(Fifo, NonblockingWriterNeedsAReader) {
  make_fifo();
  EXPECT_THAT(sys(SYS_open, "fifo", O_WRONLY | O_NONBLOCK), FailsWith(ENXIO));
  const int reader = open_file("fifo", O_NONBLOCK);
  EXPECT_EQ(read_some(reader), "");
  EXPECT_EQ(readiness(reader), 0) << "no hang-up before there has been a writer";
  close(open_file("fifo", O_WRONLY | O_NONBLOCK));
  EXPECT_EQ(readiness(reader), POLLHUP);
  open_file("fifo", O_WRONLY);
  EXPECT_EQ(readiness(reader), 0);
}

TEST(Fifo, ForgetsItsDataOnceEveryoneHasClosed) {
  make_fifo();
  const int both = open_file("fifo", O_RDWR);
  write_all(both, "abc");
  EXPECT_EQ(read_some(both, 1), "a");
  close(both);
  EXPECT_EQ(unread(open_file("fifo", O_RDWR)), 0);
}

}  // namespace
}  // namespace cordon::conformance
