#pragma once

#include <functional>

#include "tools/cordon/cli/plan.h"
#include "tools/cordon/layer/layer.h"

namespace cordon::cli {

// A sandbox as `cordon do` would make it, with no command yet.
struct Stage {
  sandbox::Sandbox& sandbox;
  control::ContainerId container;
  const Plan& plan;
  const layer::Layer* layer;                        // Null if its changes are not kept.
  std::function<void(const sandbox::Event&)> note;  // For each event that is not the attendant's.
};

// Returns when the sandbox is to end.
using Attendant = std::function<Outcome<void>(const Stage&)>;

// As `cordon do`, with `attendant` in the command's place. The workspace's changes are kept as they
// are on a terminal.
Outcome<int> run_attended(const SandboxOptions& options, const Attendant& attendant);

}  // namespace cordon::cli
