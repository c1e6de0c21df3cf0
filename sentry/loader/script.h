#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "platform/base/result.h"

namespace cordon::sentry {

// How much of a file exec looks at to tell what it is.
inline constexpr size_t kFileStartSize = 256;

struct InterpreterLine {
  std::string path;
  std::optional<std::string> argument;
};

// `start` is kFileStartSize bytes, padded with zeros, and begins with "#!".
Result<InterpreterLine> parse_interpreter_line(std::string_view start);

}  // namespace cordon::sentry
