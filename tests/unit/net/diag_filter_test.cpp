// The limit on sock_diag's filters. Linux has none, so the conformance tests cannot state it.

#include "sentry/socket/netlink/diag_filter.h"

#include <linux/inet_diag.h>

#include <gtest/gtest.h>

namespace cordon::sentry::netlink {
namespace {

constexpr size_t kDocumentedLimit = 256;
constexpr uint16_t kPort = 8000;

// Only its last step tests anything: that the local port is at least kPort.
Result<DiagFilter> filter_of(size_t steps) {
  std::vector<inet_diag_bc_op> program(steps - 1, {INET_DIAG_BC_NOP, 4, 4});
  program.push_back({INET_DIAG_BC_S_GE, 8, 12});
  program.push_back({0, 0, kPort});
  return DiagFilter::parse(std::as_bytes(std::span(program)));
}

net::Listing socket_at(uint16_t port) {
  net::Listing socket{};
  socket.local.port = port;
  return socket;
}

TEST(DiagFilter, TheLongestRunsToItsLastStep) {
  const Result<DiagFilter> filter = filter_of(kDocumentedLimit);
  ASSERT_TRUE(filter.ok());
  EXPECT_TRUE(filter->accepts(socket_at(kPort)));
  EXPECT_FALSE(filter->accepts(socket_at(kPort - 1)));
}

TEST(DiagFilter, OneStepMoreIsRefused) {
  EXPECT_TRUE(filter_of(kDocumentedLimit + 1).failed_with(EINVAL));
}

}  // namespace
}  // namespace cordon::sentry::netlink
