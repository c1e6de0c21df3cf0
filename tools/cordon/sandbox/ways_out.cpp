#include "tools/cordon/sandbox/ways_out.h"

#include <poll.h>

#include <algorithm>

namespace cordon::sandbox {

Outcome<void> WaysOut::attach_gateway(const gateway::Config& config) {
  CHECK(!gateway_);
  auto [started, socket] = TRY(Gateway::start(config, services_.surroundings()));
  for (const int fd : started.fds()) TRY(services_.watch(fd).context("cannot watch the gateway"));
  gateway_.emplace(std::move(started));
  const int handle = socket.get();
  return services_.send(control::AttachGateway{config.policy.loopback_ranges()}, {&handle, 1})
      .context("cannot give the sentry its gateway");
}

void WaysOut::finish() {
  is_finishing_ = true;
  if (gateway_) gateway_->finish();
}

void WaysOut::answer_gateway(gateway::Answer answer) {
  if (gateway_) gateway_->answer(answer);
}

bool WaysOut::gather(std::deque<gateway::Report>& reports) {
  if (!gateway_ || gateway_->gather(reports)) return false;
  gateway_.reset();
  return true;
}

bool WaysOut::take_finished() { return !gateway_ && std::exchange(is_finishing_, false); }

void WaysOut::kill() const {
  if (gateway_) gateway_->kill();
}

void WaysOut::reap(std::deque<gateway::Report>& reports) {
  std::deque<gateway::Report> last;
  while (gateway_ && gateway_->gather(last)) {
    pollfd request{.fd = gateway_->fds()[0], .events = POLLIN};
    poll(&request, 1, -1);
  }
  std::copy_if(last.begin(), last.end(), std::back_inserter(reports), [](const auto& report) {
    return !std::holds_alternative<gateway::Trouble>(report);
  });
  gateway_.reset();
}

}  // namespace cordon::sandbox
