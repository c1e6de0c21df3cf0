#include "tools/cordon/sandbox/gateway.h"

#include <sys/timerfd.h>

#include <fmt/core.h>

#include "netstack/gateway/protocol/packet_socket.h"
#include "platform/base/readiness.h"
#include "tools/cordon/sandbox/published_port.h"
#include "tools/cordon/sandbox/roles.h"

namespace cordon::sandbox {
namespace {

constexpr int kSecondsToStart = 30;
constexpr int kSecondsToFinish = 10;
// How long the gateway may stall in the middle of a report. A true one is a single packet.
constexpr int kPatienceMilliseconds = 1000;

gateway::Trouble lost(std::string_view how) {
  return {fmt::format("the gateway {}, so the sandbox has lost its outside network", how)};
}

// A command must not run without the network that was asked for.
Outcome<void> await_start(Channel& channel, jail::Role& role) {
  constexpr std::string_view kFailed = "the gateway cannot start";
  TRY(channel.limit_patience(kSecondsToStart * 1000).context(kFailed));
  const Result<Channel::Message> message = channel.receive();
  if (message.failed_with(EPIPE) || message.failed_with(ECONNRESET)) {
    return Failure{fmt::format("{}: it {}", kFailed, role.reap_after(kPatienceMilliseconds).text)};
  }
  const auto start = message.ok() ? wire::decode<gateway::Start>(message->bytes) : message.error();
  if (!start.ok()) return failure(kFailed, start.error());
  if (start->failure) return Failure{fmt::format("{}: {}", kFailed, *start->failure)};
  return {};
}

}  // namespace

Outcome<std::pair<Gateway, UniqueFd>> Gateway::start(const gateway::Config& config,
                                                     const jail::Surroundings& surroundings,
                                                     int binder) {
  constexpr std::string_view kPreparing = "cannot prepare to start the gateway";
  auto [near, far] = TRY(Channel::create_pair().context(kPreparing));
  auto [for_sentry, for_gateway] = TRY(gateway::PacketSocket::create_pair().context(kPreparing));
  UniqueFd deadline(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
  if (!deadline.valid()) return failure(kPreparing, Errno::last());

  std::vector handles{far.fd(), for_gateway.get()};
  std::vector<UniqueFd> ports;
  for (const gateway::Publication& publication : config.publications) {
    ports.push_back(TRY(open_published_port(publication)));
    handles.push_back(ports.back().get());
  }
  if (config.scope != gateway::Scope::kPolicy) handles.push_back(binder);
  jail::Role role = TRY(jail::Role::start({kGatewayRole, surroundings, handles}));
  far = {};
  TRY(near.send(wire::encode(config)).context("cannot configure the gateway"));
  TRY(await_start(near, role));
  TRY(near.limit_patience(kPatienceMilliseconds).context(kPreparing));
  return std::pair(Gateway(std::move(role), std::move(near), std::move(deadline)),
                   std::move(for_sentry));
}

bool Gateway::gather(std::deque<gateway::Report>& reports) {
  for (size_t count = 0; count <= gateway::kMaxReports && host::is_ready(channel_.fd()); ++count) {
    const Result<Channel::Message> message = channel_.receive();
    if (message.failed_with(EPIPE)) {
      if (auto trouble = reap()) reports.emplace_back(std::move(*trouble));
      return false;
    }
    auto report = message.ok() ? wire::decode<gateway::Report>(message->bytes) : message.error();
    if (!report.ok() || !message->fds.empty() || !ledger_.accept(*report)) {
      reports.emplace_back(lost("broke its protocol and was killed"));
      return false;
    }
    if (std::holds_alternative<gateway::Question>(*report)) {
      // The request to finish, which is on its way, serves as a no.
      if (is_finishing_) continue;
      is_waiting_ = true;
    }
    reports.push_back(report.take());
  }
  if (!host::is_ready(deadline_.get())) return true;
  reports.emplace_back(gateway::Trouble{
      fmt::format("gave up after {} seconds on delivering the last of what the sandbox sent over "
                  "the network; some of it may be lost",
                  kSecondsToFinish)});
  return false;
}

void Gateway::answer(gateway::Answer answer) {
  // If the gateway has gone, `gather` will say so.
  if (std::exchange(is_waiting_, false)) ignore(channel_.send(wire::encode(answer)));
}

void Gateway::narrow(const gateway::Narrowing& narrowing) {
  // It must not go on by the old rules.
  if (!channel_.send(wire::encode(narrowing)).ok()) kill();
}

void Gateway::finish() {
  is_waiting_ = false;
  if (std::exchange(is_finishing_, true)) return;
  const itimerspec once{.it_value = {.tv_sec = kSecondsToFinish}};
  CHECK(timerfd_settime(deadline_.get(), 0, &once, nullptr) == 0);
  // If the gateway has gone, `gather` will say so.
  ignore(channel_.send({}));
}

std::optional<gateway::Trouble> Gateway::reap() {
  const jail::Role::Ending ending = role_.reap_after(kPatienceMilliseconds);
  // One that exits has finished, has lost its sentry, or has said why. None of that is news.
  if (!ending.killed) return std::nullopt;
  return lost(ending.text);
}

}  // namespace cordon::sandbox
