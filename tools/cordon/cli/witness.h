// Takes each event that is not about the command's own life, to the audit, the user or both.
#pragma once

#include "tools/cordon/cli/audit.h"
#include "tools/cordon/cli/network_log.h"
#include "tools/cordon/cli/summary.h"
#include "tools/cordon/relay/terminal.h"

namespace cordon::cli {

class Witness {
 public:
  // `terminal` is the one that is relayed to the guest, or null.
  Witness(sandbox::Sandbox& sandbox, relay::Terminal* terminal, const Caller& caller, Audit& audit,
          Summary& summary)
      : sandbox_(sandbox), terminal_(terminal), caller_(caller), audit_(audit), summary_(summary) {}

  // For a question, this waits for the user.
  void note(const sandbox::Event& event);
  // From now on, the answer is no.
  void stop_asking() { may_ask_ = false; }
  [[nodiscard]] const NetworkLog& network() const { return network_; }

 private:
  void hear(const gofer::Notice& notice);
  void hear(const gateway::Report& report);
  gateway::Answer decide(const std::string& subject, const std::string& question,
                         const AuditRecord& record);

  sandbox::Sandbox& sandbox_;
  relay::Terminal* terminal_;
  const Caller& caller_;
  Audit& audit_;
  Summary& summary_;
  NetworkLog network_;
  bool may_ask_ = true;
  bool has_told_why_not_ = false;
  std::map<std::string, gateway::Answer> settled_;  // Each took a line from the user.
};

}  // namespace cordon::cli
