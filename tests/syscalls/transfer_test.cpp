// splice and its kind, and asynchronous I/O.

#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <linux/aio_abi.h>

#include "tests/syscalls/harness.h"
#include "tests/syscalls/newer_calls.h"

namespace cordon::conformance {
namespace {

TEST(Splice, GoesBetweenAFileAndAPipe) {
  const int from = make_file("from", "0123456789");
  const int to = make_file("to");
  const Pipe pipe = make_pipe();
  off_t offset = 2;
  EXPECT_THAT(sys(SYS_splice, from, &offset, pipe.writer, nullptr, 3, 0), Returns(3));
  EXPECT_EQ(offset, 5);
  EXPECT_THAT(sys(SYS_splice, from, nullptr, pipe.writer, nullptr, 2, 0), Returns(2));
  EXPECT_THAT(sys(SYS_splice, pipe.reader, nullptr, to, nullptr, 100, 0), Returns(5));
  EXPECT_EQ(read_file("to"), "23401");
  EXPECT_THAT(sys(SYS_splice, pipe.reader, nullptr, to, nullptr, 1, SPLICE_F_NONBLOCK),
              FailsWith(EAGAIN));
  close(pipe.writer);
  EXPECT_THAT(sys(SYS_splice, pipe.reader, nullptr, to, nullptr, 1, 0), Returns(0));
}

TEST(Splice, Errors) {
  const int file = make_file("file", "text");
  const Pipe pipe = make_pipe();
  write_all(pipe.writer, "x");
  off_t offset = 0;
  EXPECT_THAT(sys(SYS_splice, file, nullptr, file, nullptr, 1, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_splice, pipe.reader, nullptr, pipe.writer, nullptr, 1, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_splice, pipe.reader, &offset, file, nullptr, 1, 0), FailsWith(ESPIPE));
  EXPECT_THAT(sys(SYS_splice, pipe.writer, nullptr, file, nullptr, 1, 0), FailsWith(EBADF));
  EXPECT_THAT(
      sys(SYS_splice, pipe.reader, nullptr, open_file("file", O_WRONLY | O_APPEND), nullptr, 1, 0),
      FailsWith(EINVAL));
  EXPECT_EQ(unread(pipe.reader), 1);
  catch_signal(SIGPIPE);
  close(pipe.reader);
  EXPECT_THAT(sys(SYS_splice, file, nullptr, pipe.writer, nullptr, 1, 0), FailsWith(EPIPE));
  EXPECT_EQ(times_caught(SIGPIPE), 1);
}

TEST(Splice, RelaysAStreamWhicheverEndIsSlow) {
  int in[2];
  int out[2];
  must(sys(SYS_socketpair, AF_UNIX, SOCK_STREAM, 0, in));
  must(sys(SYS_socketpair, AF_UNIX, SOCK_STREAM, 0, out));
  const Pipe pipe = make_pipe();
  const std::string bytes = pattern(1 << 20);
  const auto relay = [&](int from, int to) {
    for (size_t done = 0; done < bytes.size();)
      done += must(sys(SYS_splice, from, nullptr, to, nullptr, 50000, 0));
  };
  const Thread first([&] { write_all(in[0], bytes); });
  const Thread second([&] { relay(in[1], pipe.writer); });
  const Thread third([&] { relay(pipe.reader, out[0]); });
  settle();
  EXPECT_TRUE(read_exactly(out[1], bytes.size()) == bytes);
}

TEST(Tee, CopiesAndLeavesTheOriginal) {
  const Pipe first = make_pipe();
  const Pipe second = make_pipe();
  char text[] = "text";
  const iovec buffer{text, 4};
  EXPECT_THAT(sys(SYS_vmsplice, first.writer, &buffer, 1, 0), Returns(4));
  EXPECT_THAT(sys(SYS_tee, first.reader, second.writer, 3, 0), Returns(3));
  EXPECT_EQ(read_some(second.reader), "tex");
  EXPECT_EQ(read_some(first.reader), "text");
  EXPECT_THAT(sys(SYS_tee, first.reader, make_file("file"), 1, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_vmsplice, make_file("other"), &buffer, 1, 0), FailsWith(EBADF));
}

TEST(AsynchronousIo, ReportsEachRequestAndSignalsItsCounter) {
  need_call(SYS_io_destroy);
  aio_context_t context = 0;
  ASSERT_THAT(sys(SYS_io_setup, 4, &context), Returns(0));
  EXPECT_THAT(sys(SYS_io_setup, 4, &context), FailsWith(EINVAL));
  const auto file = static_cast<uint32_t>(make_file("file", "0123"));
  const auto counter = static_cast<uint32_t>(must(sys(SYS_eventfd2, 0, 0)));
  char text[4] = "xy";
  iocb request{.aio_data = 7,
               .aio_lio_opcode = IOCB_CMD_PWRITE,
               .aio_fildes = file,
               .aio_buf = reinterpret_cast<uint64_t>(text),
               .aio_nbytes = 2,
               .aio_offset = 1,
               .aio_flags = IOCB_FLAG_RESFD,
               .aio_resfd = counter};
  iocb* list[] = {&request};
  ASSERT_THAT(sys(SYS_io_submit, context, 1, list), Returns(1));
  await_events(static_cast<int>(counter));
  io_event event{};
  EXPECT_THAT(sys(SYS_io_cancel, context, &request, &event), FailsWith(EINVAL));
  ASSERT_THAT(sys(SYS_io_getevents, context, 1, 1, &event, nullptr), Returns(1));
  EXPECT_EQ(event.data, 7);
  EXPECT_EQ(event.res, 2);
  EXPECT_EQ(read_file("file"), "0xy3");

  const timespec briefly = to_timespec(kMillisecond);
  EXPECT_THAT(sys(SYS_io_pgetevents, context, 1, 1, &event, &briefly, nullptr), Returns(0));
  request.aio_fildes = kBadFd;
  EXPECT_THAT(sys(SYS_io_submit, context, 1, list), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_io_destroy, context), Returns(0));
  EXPECT_THAT(sys(SYS_io_submit, context, 1, list), FailsWith(EINVAL));
}

}  // namespace
}  // namespace cordon::conformance
