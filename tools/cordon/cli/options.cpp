#include "tools/cordon/cli/options.h"

#include <algorithm>
#include <cctype>

#include <fmt/core.h>

#include "platform/base/ascii.h"
#include "tools/cordon/sandbox/capability_names.h"
#include "tools/cordon/text/text.h"

namespace cordon::cli {
namespace {

constexpr size_t kMaxHostNameSize = 64;

// Values may be secrets, so no message quotes one.
Outcome<Variable> parse_environment_line(std::string_view line) {
  if (line.find('=') == std::string_view::npos) line = trim(line);
  Variable variable = TRY(parse_variable(line));
  if (variable.name.starts_with("export ")) {
    return Failure{"this is no shell script: remove 'export', and any quotes around the value"};
  }
  if (variable.name.find_first_of(" \t") != std::string::npos) {
    return Failure{"there is a blank in or after the name; write NAME=VALUE"};
  }
  return variable;
}

}  // namespace

std::optional<control::Sharing> parse_sharing(std::string_view word) {
  if (word == "ro") return control::Sharing::kReadOnly;
  if (word == "cow") return control::Sharing::kCopyOnWrite;
  if (word == "rw") return control::Sharing::kReadWrite;
  return std::nullopt;
}

std::string spell(const Volume& volume) {
  using enum control::Sharing;
  const char* mode = volume.sharing == kReadWrite ? "rw" : "cow";
  if (volume.sharing == kReadOnly) mode = "ro";
  return "-v " + shell_quoted(fmt::format("{}:{}:{}", volume.source, volume.target, mode));
}

Outcome<Volume> parse_volume(std::string_view text) {
  const auto parts = split(text, ':');
  if (parts.size() < 2 || parts.size() > 3 || parts[0].empty()) {
    return Failure{"expected SRC:DST[:ro|rw|cow]"};
  }
  if (!parts[1].starts_with('/') && !parts[1].starts_with("~/")) {
    return Failure{"DST must be an absolute path, in SRC:DST[:ro|rw|cow]"};
  }
  Volume volume{.source = std::string(parts[0]), .target = std::string(parts[1])};
  if (parts.size() == 3) {
    const auto sharing = parse_sharing(parts[2]);
    if (!sharing) return Failure{"the mode must be ro, rw or cow"};
    volume.sharing = *sharing;
  }
  return volume;
}

Outcome<void> check_glob(std::string_view glob) {
  if (glob.empty()) return Failure{"the pattern is empty"};
  if (glob.starts_with('!')) return Failure{"a pattern cannot be negated; --show undoes --hide"};
  if (glob.starts_with('~') && glob != "~" && !glob.starts_with("~/")) {
    return Failure{"only ~/ stands for a home; for a name that starts with ~, write \\~"};
  }
  const size_t brace = glob.find('{');
  if (brace != std::string_view::npos && (brace == 0 || glob[brace - 1] != '\\') &&
      glob.find(',', brace) != std::string_view::npos) {
    return Failure{"braces are not expanded; repeat the option for each pattern"};
  }
  return {};
}

Outcome<Variable> parse_variable(std::string_view text) {
  const size_t equals = text.find('=');
  Variable variable{.name = std::string(text.substr(0, equals))};
  if (variable.name.empty()) return Failure{"the variable has no name; write NAME=VALUE"};
  if (equals != std::string_view::npos) variable.value = text.substr(equals + 1);
  return variable;
}

Outcome<std::vector<Variable>> parse_environment_file(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) {
    return Failure{"it holds NUL bytes, as UTF-16 does; save it as UTF-8"};
  }
  std::vector<Variable> variables;
  size_t number = 0;
  for (std::string_view line : lines(text)) {
    ++number;
    if (trim(line).empty() || trim(line).starts_with('#')) continue;
    auto variable = parse_environment_line(line.substr(line.find_first_not_of(" \t")));
    if (!variable.ok()) {
      return Failure{fmt::format("line {}: {}", number, variable.error().message)};
    }
    variables.push_back(variable.take());
  }
  return variables;
}

bool looks_like_shell_syntax(std::string_view value) {
  value = trim(value);
  const bool quoted =
      value.size() > 1 && (value[0] == '"' || value[0] == '\'') && value.back() == value[0];
  return quoted || value.find(" #") != std::string_view::npos;
}

Outcome<void> parse_capabilities(std::string_view text, CapabilityNames& names) {
  for (const std::string_view word : split(text, ',')) {
    if (lower_case(trim(word)) == "all") {
      names.all = true;
    } else if (const auto capability = sandbox::capability_named(trim(word))) {
      names.named |= *capability;
    } else {
      return Failure{fmt::format("'{}' is not ALL or a name from capabilities(7)", word)};
    }
  }
  return {};
}

Outcome<std::string> parse_host_name(std::string_view text) {
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '.' || c == '_';
  };
  if (text.empty() || text.size() > kMaxHostNameSize ||
      !std::all_of(text.begin(), text.end(), allowed)) {
    return Failure{fmt::format("expected 1 to {} letters, digits, dots, hyphens or underscores",
                               kMaxHostNameSize)};
  }
  return std::string(text);
}

}  // namespace cordon::cli
