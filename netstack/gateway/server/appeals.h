#pragma once

#include <functional>

#include "netstack/gateway/policy/config.h"
#include "netstack/gateway/policy/rule_syntax.h"
#include "netstack/gateway/server/admission.h"
#include "platform/base/channel.h"

namespace cordon::gateway::server {

// Puts refusals to the user, and widens the policy as far as the user says.
class Appeals {
 public:
  struct Listener {
    std::function<void(const Policy&)> on_policy;
    std::function<void()> on_finish;  // The launcher has asked for that, in place of an answer.
  };

  Appeals(Policy policy, Channel& launcher, Listener listener)
      : lasting_(std::move(policy)), launcher_(launcher), listener_(std::move(listener)) {}

  // Whether the policy now has a rule for it. The whole gateway waits, as the sandbox does.
  bool appeal(const Refusal& refusal);
  // Takes back what was allowed once, if this flow has used it.
  void note_use(const Route& route);
  void close() { is_closed_ = true; }

 private:
  void publish() const;

  Policy lasting_;
  std::vector<Rule> passing_;
  Channel& launcher_;
  Listener listener_;
  bool is_closed_ = false;
};

}  // namespace cordon::gateway::server
