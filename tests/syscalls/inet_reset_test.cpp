// TCP: a reset that arrives between two of a program's calls.

#include "tests/syscalls/inet.h"

namespace cordon::conformance {
namespace {

// A client that was about to end its request when the server turned it down.
int shut_after_reset(const Ip& ip) {
  const Pair pair = make_connection(ip);
  write_all(pair.near, "request");
  close_with_reset(pair.far);
  await_state(pair.near, TCP_CLOSE);
  EXPECT_THAT(sys(SYS_shutdown, pair.near, SHUT_WR), FailsWith(ENOTCONN));
  EXPECT_EQ(readiness(pair.near), kEnded | POLLERR);
  return pair.near;
}

IP_TEST(TcpReset, FailsAShutdownAndIsLeftForTheNextCall) {
  EXPECT_THAT(try_receive(shut_after_reset(ip)), FailsWith(ECONNRESET));
  EXPECT_THAT(send_bytes(shut_after_reset(ip), "x"), FailsWith(ECONNRESET));
  EXPECT_EQ(take_error(shut_after_reset(ip)), ECONNRESET);
}

IP_TEST(TcpReset, AfterAShutdownReachesTheReader) {
  const Pair pair = make_connection(ip);
  write_all(pair.near, "request");
  must(sys(SYS_shutdown, pair.near, SHUT_WR));
  await_state(pair.far, TCP_CLOSE_WAIT);
  close_with_reset(pair.far);
  EXPECT_THAT(try_receive(pair.near), FailsWith(ECONNRESET));
}

}  // namespace
}  // namespace cordon::conformance
