#include "tools/cordon/sandbox/binder.h"

#include <gtest/gtest.h>

#include "tests/unit/net/gateway_fixture.h"

namespace cordon::sandbox {
namespace {

using gateway::HostPort;
using gateway::Scope;
using gateway::test::in_own_network;
using net::Protocol;

class BinderTest : public testing::Test {
 protected:
  // The error. What was bound stays so.
  int ask(Binder::Rights rights, const HostPort& port) {
    auto [binder, far] = Binder::create(rights).take();
    const gateway::PacketSocket asker(std::move(far));
    asker.send_message(port).take();
    binder.serve().take();
    auto [answer, socket] = asker.receive_message<gateway::Bound>().take();
    EXPECT_EQ(socket.valid(), answer.error == 0);
    kept_.push_back(std::move(socket));
    return answer.error;
  }

 private:
  std::vector<UniqueFd> kept_;
};

TEST_F(BinderTest, BindsOnlyWhatTheScopeAllows) {
  in_own_network([this] {
    const net::TransportAddress loopback{net::kLoopback4, 8000};
    EXPECT_EQ(ask({Scope::kPolicy}, {Protocol::kTcp, loopback}), EPERM);
    EXPECT_EQ(ask({Scope::kLoopback}, {Protocol::kUdp, loopback}), EPERM);
    EXPECT_EQ(ask({Scope::kLoopback}, {Protocol::kTcp, {net::kAny4, 8000}}), EPERM);
    EXPECT_EQ(ask({Scope::kNamespace}, {Protocol::kPing, loopback}), EPERM);
    EXPECT_EQ(ask({Scope::kNamespace}, {Protocol::kUdp, {net::kBroadcast, 8000}}), EPERM);
    EXPECT_EQ(ask({Scope::kNamespace, true}, {Protocol::kTcp, {net::kLoopback4, 0}}), EPERM);

    EXPECT_EQ(ask({Scope::kLoopback}, {Protocol::kTcp, loopback}), 0);
    EXPECT_EQ(ask({Scope::kNamespace}, {Protocol::kUdp, loopback}), 0);
    EXPECT_EQ(ask({Scope::kNamespace}, {Protocol::kTcp, {net::kAny4, 8000}}), EADDRINUSE);
  });
}

TEST_F(BinderTest, LendsNoRightToLowPorts) {
  in_own_network([this] {
    EXPECT_EQ(ask({Scope::kNamespace}, {Protocol::kTcp, {net::kLoopback4, 1023}}), EACCES);
    EXPECT_EQ(ask({Scope::kNamespace}, {Protocol::kTcp, {net::kLoopback4, 1024}}), 0);
    EXPECT_EQ(ask({Scope::kNamespace, true}, {Protocol::kTcp, {net::kLoopback4, 1023}}), 0);
  });
}

TEST_F(BinderTest, StopsAtAMalformedRequest) {
  auto [binder, far] = Binder::create({Scope::kNamespace}).take();
  const gateway::PacketSocket asker(std::move(far));
  EXPECT_TRUE(binder.serve().ok());
  asker.send_message(uint8_t{1}).take();
  EXPECT_TRUE(binder.serve().failed_with(EBADMSG));
}

}  // namespace
}  // namespace cordon::sandbox
