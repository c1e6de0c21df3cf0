// A socket as the stdio of `cordon do`, as Node's child_process and inetd arrange it.
#include <fcntl.h>
#include <sys/socket.h>

#include <gtest/gtest.h>

#include "platform/base/unique_fd.h"
#include "tests/cli/child.h"

namespace cordon::test {
namespace {

class Socket : public testing::Test {
 protected:
  void SetUp() override {
    std::array<int, 2> ends{};
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), 0);
    near.reset(ends[0]);
    far.reset(ends[1]);
  }

  // Runs `script` in a sandbox, with the far end as all three streams.
  Child start(const std::string& script, const std::string& redirections = "") {
    return {"exec \"$cordon\" do sh -c '" + script + "' " + redirections, [&] {
              for (int fd = 0; fd < 3; ++fd) dup2(far.get(), fd);
            }};
  }

  UniqueFd near;
  UniqueFd far;
};

TEST_F(Socket, CarriesInputOutputAndTheirEnds) {
  Child child = start("tr a-z A-Z; echo error >&2; echo out; test -p /dev/stdin");
  far.reset();
  ASSERT_EQ(write(near.get(), "text\n", 5), 5);
  shutdown(near.get(), SHUT_WR);
  EXPECT_EQ(read_all(near.get()), "TEXT\nerror\nout\n");
  EXPECT_EQ(child.exit_status(), 0);
}

TEST_F(Socket, GetsAllOutputThoughItsReaderIsLate) {
  const int size = 4096;
  ASSERT_EQ(setsockopt(far.get(), SOL_SOCKET, SO_SNDBUF, &size, sizeof size), 0);
  Child child = start("head -c 60000 /dev/zero");
  far.reset();
  sleep(1);
  EXPECT_EQ(read_all(near.get()).size(), 60000);
  EXPECT_EQ(child.exit_status(), 0);
}

TEST_F(Socket, StaysAsItWasForItsOtherUsers) {
  Child child = start("echo one");
  EXPECT_EQ(child.exit_status(), 0);
  EXPECT_EQ(fcntl(far.get(), F_GETFL) & O_NONBLOCK, 0);
  EXPECT_EQ(send(far.get(), "two\n", 4, MSG_NOSIGNAL), 4);
  far.reset();
  EXPECT_EQ(read_all(near.get()), "one\ntwo\n");
}

TEST_F(Socket, EndsWhenTheCommandClosesIt) {
  Child child = start("exec <&- >&-; sleep 1000", "2>/dev/null");
  far.reset();
  pollfd ended{.fd = near.get()};
  EXPECT_EQ(poll(&ended, 1, kPatienceSeconds * 1000), 1);
  kill(child.pid(), SIGTERM);
  EXPECT_EQ(child.exit_status(), 128 + SIGTERM);
}

TEST_F(Socket, RaisesSigpipeWhenItsReaderLeaves) {
  Child child = start("exec yes");
  far.reset();
  EXPECT_TRUE(read_some(near.get()).starts_with("y\n"));
  near.reset();
  EXPECT_EQ(child.exit_status(), 128 + SIGPIPE);
}

}  // namespace
}  // namespace cordon::test
