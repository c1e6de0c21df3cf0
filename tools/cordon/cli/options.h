// What the user asked of a sandbox, and the formats of the options' values, which are Docker's.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gofer/server/config.h"
#include "platform/base/arithmetic.h"
#include "platform/base/result.h"
#include "sentry/control/protocol.h"
#include "tools/cordon/cli/network_options.h"
#include "tools/cordon/cli/trace_options.h"
#include "tools/cordon/sandbox/isolation.h"
#include "tools/cordon/sandbox/limits.h"

namespace cordon::cli {

struct Volume {
  std::string source;
  std::string target;
  control::Sharing sharing = control::Sharing::kReadWrite;
};

struct Variable {
  std::string name;
  std::optional<std::string> value;  // If absent, the caller's.
};

// Bit n is capability n.
struct CapabilityNames {
  uint64_t named = 0;
  bool all = false;
};

// From --hide, --show or --protect.
struct FileRule {
  gofer::Rule::Effect effect;
  std::string glob;
};

struct SandboxOptions {
  static constexpr std::string_view kNoLayer = "none";

  sandbox::Isolation isolation = sandbox::Isolation::kSeccomp;
  bool no_patching = false;

  // The sandbox is not the caller's own, and so gets no home, toolchain, workspace or variable.
  bool is_for_others = false;

  std::string rootfs;
  std::string image;  // See use_image.
  bool read_only = false;
  bool no_workspace = false;
  std::optional<control::Sharing> workspace;
  std::string workspace_root;
  std::vector<Volume> volumes;
  std::string layer;

  NetworkOptions network;
  sandbox::Limits limits;

  std::vector<FileRule> file_rules;
  bool allows_git_files = false;
  bool asks = false;
  std::string audit;
  std::string pcap;
  uint64_t record_limit = kGiB;  // Of the capture, and of the trace.
  std::vector<std::string> policy_files;
  std::string server_state;  // Like the directory of names, no sandbox sees it.

  std::vector<std::string> environment_files;
  std::vector<Variable> variables;
  std::vector<Variable> image_variables;  // These give way to all others.
  std::string directory;
  std::string user;
  CapabilityNames added_capabilities;
  CapabilityNames dropped_capabilities;
  std::string host_name = "cordon";
  TraceOptions strace;
  std::string name;  // By which other commands find it,
  std::string root;  // and where.
  std::string default_root;
};

// A failure says what is wrong with the value, and leaves it to the caller to name the option.

std::optional<control::Sharing> parse_sharing(std::string_view word);
// The option that asks for `volume`, as it would be typed in a shell.
std::string spell(const Volume& volume);
// SRC:DST[:ro|rw|cow]
Outcome<Volume> parse_volume(std::string_view text);
// Refuses what would silently match nothing.
Outcome<void> check_glob(std::string_view glob);
// NAME[=VALUE]
Outcome<Variable> parse_variable(std::string_view text);
// A variable on each line. A value is taken as it stands: quotes, blanks and # are part of it.
Outcome<std::vector<Variable>> parse_environment_file(std::string_view text);
// Whether a shell, or a reader of .env files, would take quotes or a comment off `value`.
bool looks_like_shell_syntax(std::string_view value);
// Adds a list such as "chown,CAP_KILL" or "ALL" to `names`.
Outcome<void> parse_capabilities(std::string_view text, CapabilityNames& names);
Outcome<std::string> parse_host_name(std::string_view text);

}  // namespace cordon::cli
