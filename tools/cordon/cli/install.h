// `cordon install`, which registers this program with Docker as a runtime.
#pragma once

#include <optional>
#include <string>

#include "tools/cordon/cli/host_view.h"
#include "tools/cordon/cli/parser.h"
#include "tools/cordon/sandbox/isolation.h"

namespace cordon::cli {

struct InstallCommand {
  std::string runtime = "cordon";
  std::string config_file;  // Empty for the one that the caller's dockerd reads.
  std::optional<sandbox::Isolation> isolation;
  bool removes = false;
};

// Takes the options into `command`.
Outcome<void> parse_install_options(Parser& parser, Words words, InstallCommand& command);

}  // namespace cordon::cli
