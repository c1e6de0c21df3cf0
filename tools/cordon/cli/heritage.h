#pragma once

#include "sentry/control/protocol.h"

namespace cordon::cli {

// What a bare command would have got from its parent, besides descriptors and the environment.
struct Heritage {
  // Call it before the launcher changes any of these for its own ends.
  static Heritage current();
  void pass_to(control::Command& command) const;

  std::vector<control::ResourceLimit> limits;
  uint32_t umask = 0;
  uint64_t ignored_signals = 0;
};

}  // namespace cordon::cli
