#pragma once

#include <set>

#include "netstack/gateway/policy/config.h"
#include "platform/base/channel.h"

namespace cordon::gateway::server {

// Tells the launcher each thing once, and at most kMaxReports things.
class Reporter {
 public:
  explicit Reporter(const Channel& launcher) : launcher_(launcher) {}

  void refuse(Refusal refusal);
  void trouble(std::string text);

 private:
  // `gist` is what makes it the same as another.
  void send(const Report& report, const Report& gist);

  const Channel& launcher_;
  std::set<std::vector<std::byte>> said_;
};

}  // namespace cordon::gateway::server
