#pragma once

#include <set>

#include "netstack/gateway/policy/config.h"
#include "platform/base/channel.h"

namespace cordon::gateway::server {

// Tells the launcher each thing once, and at most kMaxReports things, apart from flows.
class Reporter {
 public:
  Reporter(const Channel& launcher, bool tells_of_flows)
      : launcher_(launcher), tells_of_flows_(tells_of_flows) {}

  void refuse(Refusal refusal);
  void trouble(std::string text);
  void record(const Report& flow) const;

 private:
  // `gist` is what makes it the same as another.
  void send(const Report& report, const Report& gist);

  const Channel& launcher_;
  bool tells_of_flows_;
  std::set<std::vector<std::byte>> said_;
};

}  // namespace cordon::gateway::server
