#include "tools/cordon/cli/network_log.h"

#include "platform/base/log.h"
#include "tools/cordon/cli/network_advice.h"

namespace cordon::cli {

void NetworkLog::tell(std::string line) {
  const auto [said, is_new] = said_.insert(std::move(line));
  if (is_new) log_line(*said);
}

void NetworkLog::note_failure() const {
  if (wanted_) log_line(explain_no_network(*wanted_));
}

}  // namespace cordon::cli
