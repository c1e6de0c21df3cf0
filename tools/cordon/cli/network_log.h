// Tells the user what becomes of a sandbox's network, whether or not stderr is a terminal: without
// these lines, a refusal looks like a server that is down.
#pragma once

#include <set>

#include "sentry/control/protocol.h"

namespace cordon::cli {

class NetworkLog {
 public:
  // Once only. Refusals that differ only in the address that a name led to may read the same.
  void tell(std::string line);
  void note(const control::OutsideWanted& wanted) { wanted_ = wanted.destination; }
  // Many programs try the network and do well without, so only a failure earns this line.
  void note_failure() const;

 private:
  std::set<std::string> said_;  // The sandbox gives a bounded number of reports.
  std::optional<net::TransportAddress> wanted_;
};

}  // namespace cordon::cli
