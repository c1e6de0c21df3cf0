// Carries out a command. Each returns the program's exit status; a failure is Cordon's own.
#pragma once

#include "tools/cordon/cli/command_line.h"

namespace cordon::cli {

Outcome<int> run(const DoCommand& command);
Outcome<int> run(const DiffCommand& command);
Outcome<int> run(const ApplyCommand& command);
Outcome<int> run(const DiscardCommand& command);
Outcome<int> run(const ReplayCommand& command);
Outcome<int> run(const SyscallsCommand& command);
Outcome<int> run(const DoctorCommand& command);
Outcome<int> run(const InstallCommand& command);
Outcome<int> run(const PrintCommand& command);
// These are in tools/cordon/serve and tools/cordon/mcp.
Outcome<int> run(const ServeCommand& command);
Outcome<int> run(const KeysCommand& command);
Outcome<int> run(const McpCommand& command);

}  // namespace cordon::cli
