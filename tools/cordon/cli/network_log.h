// Tells the user what becomes of a sandbox's network, whether or not stderr is a terminal: without
// these lines, a refusal looks like a server that is down.
#pragma once

#include <set>

#include "tools/cordon/sandbox/sandbox.h"

namespace cordon::cli {

class NetworkLog {
 public:
  // Passes over the events that are not about the network.
  void note(const sandbox::Event& event);
  // Many programs try the network and do well without, so only a failure earns this line.
  void note_failure() const;

 private:
  std::set<std::string> said_;  // The sandbox gives a bounded number of reports.
  std::optional<net::TransportAddress> wanted_;
};

}  // namespace cordon::cli
