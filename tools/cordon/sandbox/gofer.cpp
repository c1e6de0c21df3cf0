#include "tools/cordon/sandbox/gofer.h"

#include "platform/base/readiness.h"
#include "tools/cordon/sandbox/ledger.h"
#include "tools/cordon/sandbox/roles.h"

namespace cordon::sandbox {
namespace {

// How long it may stall in the middle of a notice, or between closing its channel and exiting.
constexpr int kPatienceMilliseconds = 1000;
constexpr int kNoticesPerTurn = 64;

}  // namespace

Outcome<std::pair<Gofer, Channel>> Gofer::start(const gofer::Config& config,
                                                const jail::Surroundings& surroundings,
                                                int user_namespace) {
  constexpr std::string_view kPreparing = "cannot make a channel for the gofer";
  auto [for_sentry, requests] = TRY(Channel::create_pair().context(kPreparing));
  auto [near, far] = TRY(Channel::create_pair().context(kPreparing));
  TRY(near.limit_patience(kPatienceMilliseconds).context(kPreparing));
  jail::Role role =
      TRY(jail::Role::start({kGoferRole, surroundings, std::array{requests.fd(), far.fd()},
                             /*keeps_identity=*/true, user_namespace}));
  requests = {};
  // This is ahead of anything that the sentry can send.
  TRY(for_sentry.send(wire::encode(config)).context("cannot configure the gofer"));
  return std::pair(Gofer(std::move(role), std::move(near)), std::move(for_sentry));
}

Outcome<bool> Gofer::gather(std::deque<gofer::Notice>& notices) {
  for (int count = 0; count < kNoticesPerTurn && host::is_ready(fd()); ++count) {
    const Result<Channel::Message> message = notices_.receive();
    if (message.failed_with(EPIPE)) {
      const jail::Role::Ending ending = role_.reap_after(kPatienceMilliseconds);
      if (ending.killed) return Failure{"the gofer " + ending.text};
      return false;
    }
    auto notice = message.ok() ? wire::decode<gofer::Notice>(message->bytes) : message.error();
    if (!notice.ok() || !message->fds.empty() || !is_sound(*notice) || is_waiting_) {
      return Failure{"the gofer broke its protocol, so the sandbox was killed"};
    }
    is_waiting_ = notice->is_question;
    notices.push_back(notice.take());
  }
  return true;
}

void Gofer::answer(bool allowed) {
  // If it has gone, `gather` will say so.
  if (std::exchange(is_waiting_, false)) ignore(notices_.send(wire::encode(allowed)));
}

}  // namespace cordon::sandbox
