#pragma once

#include <array>
#include <deque>

#include "netstack/gateway/policy/config.h"
#include "platform/base/channel.h"
#include "platform/jail/role.h"
#include "tools/cordon/sandbox/ledger.h"

namespace cordon::sandbox {

// The gateway's process, as the launcher sees it. Destroying this kills it.
class Gateway {
 public:
  // Returns once it is confined and ready, with the sentry's end of the control socket. `binder` is
  // its end of a Binder's socket, unless the scope is kPolicy.
  static Outcome<std::pair<Gateway, UniqueFd>> start(const gateway::Config& config,
                                                     const jail::Surroundings& surroundings,
                                                     int binder);

  // When one of these polls readable, call `gather`.
  [[nodiscard]] std::array<int, 2> fds() const { return {channel_.fd(), deadline_.get()}; }
  // Adds some of what the gateway has reported. Returns false once it has gone, and then the last
  // Trouble says why, unless it had finished as it was asked to.
  [[nodiscard]] bool gather(std::deque<gateway::Report>& reports);
  // Does nothing unless it is waiting for an answer.
  void answer(gateway::Answer answer);
  void narrow(const gateway::Narrowing& narrowing);
  void finish();
  void kill() const { role_.kill(); }

 private:
  Gateway(jail::Role role, Channel channel, UniqueFd deadline)
      : role_(std::move(role)), channel_(std::move(channel)), deadline_(std::move(deadline)) {}

  std::optional<gateway::Trouble> reap();

  jail::Role role_;
  Channel channel_;
  UniqueFd deadline_;  // A timerfd, which `finish` sets.
  bool is_finishing_ = false;
  bool is_waiting_ = false;
  ReportLedger ledger_;
};

}  // namespace cordon::sandbox
