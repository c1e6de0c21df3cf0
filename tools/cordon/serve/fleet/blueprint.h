// A template, planned once for all of its sandboxes.
#pragma once

#include "tools/cordon/cli/plan.h"

namespace cordon::serve {

struct Blueprint {
  // With `added_id`, it is for sandboxes to which the default user was added with that id.
  static Outcome<Blueprint> plan(cli::SandboxOptions options, const std::string& state,
                                 const cli::HostView& host, std::optional<uint32_t> added_id = {});

  // `trees` is the sandbox's directory for its changes. The first time, the accounts are written.
  [[nodiscard]] sandbox::Container container(const std::string& trees, bool is_new) const;

  cli::SandboxOptions options;
  cli::Plan layout_and_command;
  control::Configuration configuration;
  std::string scratch_directory;
  // If the default user had to be added. The id is one that the root did not have then.
  std::optional<uint32_t> added_id;
  std::vector<control::Mount> accounts;
};

}  // namespace cordon::serve
