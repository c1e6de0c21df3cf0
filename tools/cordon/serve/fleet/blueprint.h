// A template, planned once for all of its sandboxes.
#pragma once

#include "tools/cordon/cli/plan.h"

namespace cordon::serve {

struct Blueprint {
  static Outcome<Blueprint> plan(cli::SandboxOptions options, const std::string& state,
                                 const cli::HostView& host);

  // `trees` is the sandbox's directory for its changes. The first time, the accounts are written.
  [[nodiscard]] sandbox::Container container(const std::string& trees, bool is_new) const;

  cli::SandboxOptions options;
  cli::Plan layout_and_command;
  control::Configuration configuration;
  std::string scratch_directory;
  std::vector<control::Mount> accounts;  // If the default user had to be added.
};

}  // namespace cordon::serve
