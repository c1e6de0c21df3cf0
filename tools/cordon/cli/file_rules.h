// Turns the user's globs, and the defaults, into each export's rules.
#pragma once

#include "platform/base/function_ref.h"
#include "tools/cordon/cli/layout.h"
#include "tools/cordon/cli/options.h"

namespace cordon::cli {

// Cordon's own files, as paths without links. Any may be empty.
struct OwnFiles {
  std::string layer;
  std::string shelf;
  std::string audit;
  std::string pcap;
  std::string trace;
  std::vector<std::string> registries;  // Their records name hooks that run on the host.
};

// Where a path leads, unless a link that a stranger may have made would choose that.
using SafeResolver = FunctionRef<Outcome<Resolved>(const std::string&)>;

// Call it once the layout has all of its host trees.
Outcome<void> add_file_rules(Layout& layout, const SandboxOptions& options, const OwnFiles& own,
                             const HostView& host, SafeResolver resolve_safely);

// A glob for just this path of the host's, ready for a shell.
std::string glob_for(const std::string& path, const Caller& caller);

}  // namespace cordon::cli
