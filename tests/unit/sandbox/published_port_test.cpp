#include "tools/cordon/sandbox/published_port.h"

#include <fcntl.h>
#include <netinet/in.h>

#include <gmock/gmock.h>

namespace cordon::sandbox {
namespace {

using net::Protocol;
using testing::HasSubstr;

int option_of(const UniqueFd& socket, int level, int name) {
  int value = -1;
  socklen_t size = sizeof value;
  EXPECT_EQ(getsockopt(socket.get(), level, name, &value, &size), 0);
  return value;
}

uint16_t port_of(const UniqueFd& socket) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  EXPECT_EQ(getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size), 0);
  return ntohs(address.sin_port);
}

TEST(PublishedPort, ListensWithoutBlocking) {
  const UniqueFd socket = open_published_port({Protocol::kTcp, {net::kLoopback4}, 80}).take();
  EXPECT_EQ(option_of(socket, SOL_SOCKET, SO_ACCEPTCONN), 1);
  EXPECT_EQ(option_of(socket, SOL_SOCKET, SO_REUSEADDR), 1);
  EXPECT_NE(fcntl(socket.get(), F_GETFL) & O_NONBLOCK, 0);
}

TEST(PublishedPort, CannotBeTakenTwice) {
  for (const Protocol protocol : {Protocol::kTcp, Protocol::kUdp}) {
    const UniqueFd first = open_published_port({protocol, {net::kLoopback4}, 80}).take();
    const net::TransportAddress taken{net::kLoopback4, port_of(first)};
    const auto second = open_published_port({protocol, taken, 80});
    ASSERT_FALSE(second.ok());
    EXPECT_THAT(second.error().message, HasSubstr(taken.text() + ": the host's port is in use"));
  }
}

}  // namespace
}  // namespace cordon::sandbox
