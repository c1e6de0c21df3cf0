#include "tools/cordon/cli/network_log.h"

#include "platform/base/log.h"
#include "tools/cordon/cli/network_advice.h"

namespace cordon::cli {

void NetworkLog::note(const sandbox::Event& event) {
  if (const auto* wanted = std::get_if<control::OutsideWanted>(&event)) {
    wanted_ = wanted->destination;
  } else if (const auto* report = std::get_if<gateway::Report>(&event)) {
    const auto* refusal = std::get_if<gateway::Refusal>(report);
    // Refusals that differ only in the address that a name led to may read the same.
    const auto [line, is_new] = said_.insert(
        refusal != nullptr ? explain(*refusal) : std::get<gateway::Trouble>(*report).text);
    if (is_new) log_line(*line);
  }
}

void NetworkLog::note_failure() const {
  if (wanted_) log_line(explain_no_network(*wanted_));
}

}  // namespace cordon::cli
