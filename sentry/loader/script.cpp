#include "sentry/loader/script.h"

namespace cordon::sentry {
namespace {

constexpr std::string_view kBlanks = " \t";
constexpr auto kNone = std::string_view::npos;

std::string_view without_leading_blanks(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kBlanks), text.size()));
}

}  // namespace

Result<InterpreterLine> parse_interpreter_line(std::string_view start) {
  const size_t end = start.find_first_of(std::string_view("\n\0", 2));
  std::string_view line = without_leading_blanks(start.substr(0, end).substr(2));
  if (end == kNone) {
    // A line that is too long may lose part of its argument, but none of its path.
    if (line.find_first_of(kBlanks) == kNone) return Errno{ENOEXEC};
    line.remove_suffix(1);
  }
  line = line.substr(0, line.find_last_not_of(kBlanks) + 1);
  if (line.empty()) return Errno{ENOEXEC};

  const size_t blank = line.find_first_of(kBlanks);
  InterpreterLine parsed{.path = std::string(line.substr(0, blank))};
  if (blank != kNone) parsed.argument = without_leading_blanks(line.substr(blank));
  return parsed;
}

}  // namespace cordon::sentry
