// Decides what a sandbox holds and how its command starts.
#pragma once

#include <string>
#include <vector>

#include "tools/cordon/cli/file_rules.h"
#include "tools/cordon/cli/host_view.h"
#include "tools/cordon/cli/layout.h"
#include "tools/cordon/cli/options.h"

namespace cordon::cli {

struct Plan {
  Layout layout;
  control::Command command;
  std::string home;  // The caller's, without symlinks. Empty under --rootfs.
  std::vector<std::string> warnings;
  std::optional<gateway::Config> gateway;
  std::string workspace;  // Empty if there is none.
  OwnFiles own;
};

// Changes nothing, and learns of the host only through `host`.
Outcome<Plan> make_plan(const SandboxOptions& options, std::vector<std::string> arguments,
                        const HostView& host);

}  // namespace cordon::cli
