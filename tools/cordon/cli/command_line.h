// Turns the program's arguments into one command. Looks at nothing else, and does nothing.
#pragma once

#include <span>
#include <string>
#include <variant>
#include <vector>

#include "tools/cordon/cli/options.h"

namespace cordon::cli {

struct DoCommand {
  SandboxOptions options;
  std::vector<std::string> arguments;  // Never empty.
};

struct SyscallsCommand {
  enum class Format : uint8_t { kText, kJson, kMarkdown };
  Format format = Format::kText;
};

struct DoctorCommand {};

// Help, or the version.
struct PrintCommand {
  std::string text;
};

using Command = std::variant<PrintCommand, DoCommand, SyscallsCommand, DoctorCommand>;

// `words` are the arguments after the program's name.
Outcome<Command> parse_command_line(std::span<const std::string> words);

}  // namespace cordon::cli
