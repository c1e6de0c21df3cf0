// What a sandbox was refused, and the option that would allow each, for when it has ended.
#pragma once

#include <map>
#include <set>

#include "tools/cordon/cli/host_view.h"
#include "tools/cordon/sandbox/sandbox.h"

namespace cordon::cli {

class Summary {
 public:
  Summary(const Caller& caller, const sandbox::Limits& limits,
          const control::Configuration& configuration)
      : caller_(caller), limits_(limits), configuration_(configuration) {}

  void note(const control::Notice& notice);
  void note(const gofer::Notice& notice);
  void note(const gateway::Refusal& refusal);

  [[nodiscard]] std::vector<std::string> refusals() const;
  [[nodiscard]] std::vector<std::string> limits_hit() const;
  [[nodiscard]] std::string explain(sandbox::Overrun overrun) const;

 private:
  [[nodiscard]] std::string explain(gofer::Notice::Kind kind, const std::string& path) const;

  const Caller& caller_;
  const sandbox::Limits& limits_;
  const control::Configuration& configuration_;
  std::map<gofer::Notice::Kind, std::set<std::string>> paths_;
  std::set<std::string> network_options_;
  std::set<control::Notice::Kind> limits_hit_;
  std::string first_victim_;
  uint64_t victims_ = 0;
};

// As in "a write to ./config".
std::string describe_attempt(const gofer::Notice& notice, const Caller& caller);

}  // namespace cordon::cli
