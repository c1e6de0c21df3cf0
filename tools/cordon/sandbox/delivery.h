#pragma once

#include <array>

#include "netstack/gateway/policy/config.h"
#include "platform/base/unique_fd.h"

namespace cordon::sandbox {

// The launcher's wait for the packet links to deliver what guests have written. The sentry can end
// it early, but cannot prolong it.
class Delivery {
 public:
  // With the socket that the sentry is to close when it is done.
  static Result<std::pair<Delivery, UniqueFd>> begin();

  // When one of these polls readable, the wait is over.
  [[nodiscard]] std::array<int, 2> fds() const { return {done_.get(), deadline_.get()}; }
  [[nodiscard]] bool is_over() const;
  // Once it is over: what the user should know.
  [[nodiscard]] std::optional<gateway::Trouble> trouble() const;

 private:
  Delivery(UniqueFd done, UniqueFd deadline)
      : done_(std::move(done)), deadline_(std::move(deadline)) {}

  UniqueFd done_;
  UniqueFd deadline_;  // A timerfd.
};

}  // namespace cordon::sandbox
