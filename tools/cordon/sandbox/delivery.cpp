#include "tools/cordon/sandbox/delivery.h"

#include <sys/timerfd.h>

#include <fmt/core.h>

#include "netstack/gateway/protocol/packet_socket.h"
#include "platform/base/readiness.h"

namespace cordon::sandbox {
namespace {

constexpr int kSecondsToDeliver = 2;

}  // namespace

Result<std::pair<Delivery, UniqueFd>> Delivery::begin() {
  auto [near, far] = TRY(gateway::PacketSocket::create_pair());
  UniqueFd deadline(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
  const itimerspec once{.it_value = {.tv_sec = kSecondsToDeliver}};
  if (!deadline.valid() || timerfd_settime(deadline.get(), 0, &once, nullptr) != 0) {
    return Errno::last();
  }
  return std::pair(Delivery(std::move(near), std::move(deadline)), std::move(far));
}

bool Delivery::is_over() const {
  return host::is_ready(done_.get()) || host::is_ready(deadline_.get());
}

std::optional<gateway::Trouble> Delivery::trouble() const {
  if (host::is_ready(done_.get())) return std::nullopt;
  return gateway::Trouble{
      fmt::format("gave up after {} seconds on delivering the last of what the container sent over "
                  "the network; some of it may be lost",
                  kSecondsToDeliver)};
}

}  // namespace cordon::sandbox
