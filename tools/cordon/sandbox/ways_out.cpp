#include "tools/cordon/sandbox/ways_out.h"

#include <poll.h>

#include <algorithm>

namespace cordon::sandbox {

Outcome<void> WaysOut::attach_gateway(const gateway::Config& config) {
  CHECK(config.scope == gateway::Scope::kPolicy);
  return start_gateway(config, {.loopback = config.policy.loopback_ranges()}, -1);
}

Outcome<void> WaysOut::attach_namespace(std::vector<net::Interface> interfaces,
                                        uint16_t first_unprivileged_port, bool has_low_ports) {
  return start_mirroring({.scope = gateway::Scope::kNamespace,
                          .interfaces = std::move(interfaces),
                          .first_unprivileged_port = first_unprivileged_port},
                         has_low_ports);
}

Outcome<void> WaysOut::attach_outer_loopback() {
  return start_mirroring({.scope = gateway::Scope::kLoopback}, /*has_low_ports=*/true);
}

Outcome<void> WaysOut::attach_interface(net::Interface interface, int socket) {
  has_interfaces_ = true;
  const std::string failed = "cannot give the sentry " + interface.name;
  return services_.send(control::AttachInterface{std::move(interface)}, {&socket, 1})
      .context(failed);
}

Outcome<void> WaysOut::attach_capture(int socket) {
  return services_.send(control::AttachCapture{}, {&socket, 1})
      .context("cannot ask the sentry for its packets");
}

Outcome<void> WaysOut::start_mirroring(const control::AttachGateway& request, bool has_low_ports) {
  constexpr std::string_view kFailed = "cannot prepare to bind the container's ports";
  auto [binder, far] = TRY(Binder::create({request.scope, has_low_ports}).context(kFailed));
  TRY(start_gateway({.scope = request.scope}, request, far.get()));
  binder_.emplace(std::move(binder));
  return services_.watch(binder_->fd()).context(kFailed);
}

Outcome<void> WaysOut::start_gateway(const gateway::Config& config,
                                     const control::AttachGateway& request, int binder) {
  CHECK(!gateway_);
  auto [started, socket] = TRY(Gateway::start(config, services_.surroundings(), binder));
  for (const int fd : started.fds()) TRY(services_.watch(fd).context("cannot watch the gateway"));
  gateway_.emplace(std::move(started));
  const int handle = socket.get();
  return services_.send(request, {&handle, 1}).context("cannot give the sentry its gateway");
}

void WaysOut::finish() {
  is_finishing_ = true;
  if (gateway_) gateway_->finish();
  if (!has_interfaces_ || delivery_) return;
  if (const Result<void> begun = begin_delivery(); !begun.ok()) {
    report({failure("cannot wait for what the container has sent", begun.error()).message});
  }
}

Result<void> WaysOut::begin_delivery() {
  auto [delivery, far] = TRY(Delivery::begin());
  for (const int fd : delivery.fds()) TRY(services_.watch(fd));
  const int handle = far.get();
  TRY(services_.send(control::AwaitDelivery{}, {&handle, 1}));
  delivery_.emplace(std::move(delivery));
  return {};
}

void WaysOut::answer_gateway(gateway::Answer answer) {
  if (gateway_) gateway_->answer(answer);
}

void WaysOut::narrow(const gateway::Narrowing& narrowing) {
  if (gateway_) gateway_->narrow(narrowing);
}

bool WaysOut::gather(std::deque<gateway::Report>& reports) {
  // Without it the gateway mirrors nothing more. If it has gone, it says so below.
  if (binder_ && !binder_->serve().ok()) binder_.reset();
  if (delivery_ && delivery_->is_over()) {
    if (auto trouble = delivery_->trouble()) report(std::move(*trouble));
    delivery_.reset();
  }
  for (auto& trouble : std::exchange(troubles_, {})) reports.emplace_back(std::move(trouble));
  if (!gateway_ || gateway_->gather(reports)) return false;
  gateway_.reset();
  return true;
}

bool WaysOut::take_finished() {
  return !gateway_ && !delivery_ && std::exchange(is_finishing_, false);
}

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
  binder_.reset();
  delivery_.reset();
}

}  // namespace cordon::sandbox
