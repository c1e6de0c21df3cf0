// Turns the program's arguments into one command. Reads only the policy files that they name.
#pragma once

#include <span>
#include <string>
#include <variant>
#include <vector>

#include "tools/cordon/cli/host_view.h"
#include "tools/cordon/cli/install.h"
#include "tools/cordon/cli/options.h"
#include "tools/cordon/cli/serve_options.h"
#include "tools/cordon/oci/runtime/commands.h"

namespace cordon::cli {

struct DoCommand {
  SandboxOptions options;
  std::vector<std::string> arguments;  // Never empty.
};

struct McpCommand {
  SandboxOptions options;
};

// The operands of these three are a layer, paths in its workspace, or both.
struct DiffCommand {
  std::vector<std::string> operands;
  bool as_patch = false;
  bool as_json = false;
  bool everywhere = false;
};

struct ApplyCommand {
  std::vector<std::string> operands;
  bool force = false;
  bool allows_git_files = false;
};

struct DiscardCommand {
  std::vector<std::string> operands;
};

struct ReplayCommand {
  std::string path;
  sandbox::Isolation isolation = sandbox::Isolation::kSeccomp;
  bool compares = false;
  bool prints_c = false;
};

struct SyscallsCommand {
  enum class Format : uint8_t { kText, kJson, kMarkdown };
  Format format = Format::kText;
  bool of_host = false;
};

struct DoctorCommand {};

// Help, or the version.
struct PrintCommand {
  std::string text;
};

using Command = std::variant<PrintCommand, DoCommand, DiffCommand, ApplyCommand, DiscardCommand,
                             ReplayCommand, SyscallsCommand, DoctorCommand, InstallCommand,
                             ServeCommand, KeysCommand, McpCommand, oci::Command>;

// `words` are the arguments after the program's name.
Outcome<Command> parse_command_line(std::span<const std::string> words, const HostView& host);

}  // namespace cordon::cli
