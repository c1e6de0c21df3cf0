// The library checks the text and decodes values. It cannot say where a value lies, which an edit
// in place needs, so a scanner that assumes valid JSON finds that out.
#include "tools/cordon/cli/daemon_json.h"

#include <algorithm>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace cordon::cli {
namespace {

using nlohmann::json;

constexpr std::string_view kBlanks = " \t\r\n";
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

// These are offsets in the text.
struct Member {
  std::string key;
  size_t start = 0;
  size_t value = 0;
  size_t end = 0;
};

struct Object {
  size_t open = 0;
  size_t close = 0;
  std::vector<Member> members;
};

size_t end_of_string(std::string_view text, size_t quote) {
  size_t at = quote + 1;
  while (text[at] != '"') at += text[at] == '\\' ? 2 : 1;
  return at + 1;
}

size_t end_of_value(std::string_view text, size_t at) {
  size_t depth = 0;
  while (depth > 0 || (text[at] != ',' && text[at] != '}')) {
    if (text[at] == '{' || text[at] == '[') ++depth;
    if (text[at] == '}' || text[at] == ']') --depth;
    at = text[at] == '"' ? end_of_string(text, at) : at + 1;
  }
  return text.find_last_not_of(kBlanks, at - 1) + 1;
}

json decode(std::string_view text, size_t start, size_t end) {
  return json::parse(text.substr(start, end - start));
}

Object object_at(std::string_view text, size_t open) {
  Object object{.open = open, .close = text.find_first_of("\"}", open)};
  while (text[object.close] == '"') {
    const size_t start = object.close;
    const size_t after_key = end_of_string(text, start);
    const size_t value = text.find_first_not_of(kBlanks, text.find(':', after_key) + 1);
    const size_t end = end_of_value(text, value);
    object.members.push_back({decode(text, start, after_key), start, value, end});
    object.close = text.find_first_of("\"}", end);
  }
  return object;
}

Object top_of(std::string_view text) { return object_at(text, text.find('{')); }

// Go takes null for a missing value, but the member is there to be replaced.
bool is_null(std::string_view text, const Member& member) { return text[member.value] == 'n'; }

Outcome<std::optional<Member>> find(const Object& object, std::string_view key) {
  if (std::ranges::count(object.members, key, &Member::key) > 1) {
    return Failure{fmt::format("\"{}\" appears twice; keep one", key)};
  }
  const auto found = std::ranges::find(object.members, key, &Member::key);
  return found == object.members.end() ? std::nullopt : std::optional(*found);
}

// Null if it is missing.
Outcome<json> value_of(std::string_view text, const Object& object, std::string_view key) {
  const auto member = TRY(find(object, key));
  return member ? decode(text, member->value, member->end) : json();
}

// The object that `keys` lead to from the top.
Outcome<std::optional<Object>> descend(std::string_view text,
                                       std::initializer_list<std::string_view> keys) {
  Object object = top_of(text);
  for (const std::string_view key : keys) {
    const auto member = TRY(find(object, key));
    if (!member || is_null(text, *member)) return std::nullopt;
    if (text[member->value] != '{') {
      return Failure{fmt::format("\"{}\" must be an object, in braces", key)};
    }
    object = object_at(text, member->value);
  }
  return object;
}

// The line break and the indentation that come before `at`. Empty if it does not start a line.
std::string margin_before(std::string_view text, size_t at) {
  const size_t start = text.find_last_not_of(kBlanks, at - 1) + 1;
  const std::string_view blanks = text.substr(start, at - start);
  const size_t newline = blanks.rfind('\n');
  if (newline == std::string_view::npos) return {};
  return std::string(blanks.substr(newline - (newline > 0 && blanks[newline - 1] == '\r' ? 1 : 0)));
}

// What would come before a member of an empty object that is `depth` objects below the top.
std::string margin_at_depth(std::string_view text, int depth) {
  const Object top = top_of(text);
  std::string margin = top.members.empty() ? "\n  " : margin_before(text, top.members[0].start);
  if (margin.empty()) return {};
  const std::string step = margin.substr(margin.find('\n') + 1);
  margin.resize(margin.size() - step.size());
  for (int level = 0; level <= depth; ++level) margin += step;
  return margin;
}

// Replaces the member's value, or adds the member at the end, laid out like its neighbours.
Outcome<void> put(std::string& text, std::initializer_list<std::string_view> keys,
                  const std::string& key, const std::string& value) {
  const Object object = TRY(descend(text, keys)).value();
  const std::string member = fmt::format("{}: {}", json(key).dump(), value);
  if (const auto old = TRY(find(object, key))) {
    text.replace(old->value, old->end - old->value, value);
  } else if (object.members.empty()) {
    const int depth = static_cast<int>(keys.size());
    text.replace(object.open + 1, object.close - object.open - 1,
                 margin_at_depth(text, depth) + member + margin_at_depth(text, depth - 1));
  } else {
    const Member& last = object.members.back();
    const std::string margin = margin_before(text, last.start);
    text.insert(last.end, "," + (margin.empty() ? " " : margin) + member);
  }
  return {};
}

// Without the name of the exception's class, and without the text that it quotes from the file,
// which may be long or hold a proxy's password.
std::string reason_of(const json::exception& error) {
  std::string_view reason = error.what();
  reason.remove_prefix(reason.find(' ') + 1);
  return std::string(reason.substr(0, reason.find("; last read")).substr(0, 200));
}

}  // namespace

Outcome<DaemonJson> DaemonJson::parse(std::string text) {
  const size_t mark = text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0;
  if (text.find_first_not_of(kBlanks, mark) == std::string::npos) return DaemonJson("{}\n");
  // The library would take one for the end of the text.
  if (text.find('\0') != std::string::npos) return Failure{"it holds a NUL; save it as UTF-8"};
  try {
    if (!json::parse(text).is_object()) return Failure{"it must hold one JSON object, in braces"};
  } catch (const json::exception& error) {
    return Failure{"it is not valid JSON: " + reason_of(error)};
  }
  return DaemonJson(std::move(text));
}

Outcome<bool> DaemonJson::is_default_runtime(const std::string& name) const {
  return TRY(value_of(text_, top_of(text_), "default-runtime")) == name;
}

Outcome<std::optional<DockerRuntime>> DaemonJson::runtime(const std::string& name) const {
  const auto entry = TRY(descend(text_, {"runtimes", name}));
  if (!entry) return std::nullopt;
  const json path = TRY(value_of(text_, *entry, "path"));
  const json arguments = TRY(value_of(text_, *entry, "runtimeArgs"));
  try {
    DockerRuntime found;
    if (!path.is_null()) path.get_to(found.path);
    if (!arguments.is_null()) arguments.get_to(found.arguments);
    return found;
  } catch (const json::type_error&) {
    return Failure{fmt::format(
        R"(in "{}", "path" must be a string, and "runtimeArgs" a list of strings)", name)};
  }
}

Outcome<void> DaemonJson::set_runtime(const std::string& name, const DockerRuntime& wanted) try {
  if (!TRY(descend(text_, {"runtimes"}))) TRY(put(text_, {}, "runtimes", "{}"));
  if (!TRY(descend(text_, {"runtimes", name}))) TRY(put(text_, {"runtimes"}, name, "{}"));
  const DockerRuntime old = TRY(runtime(name)).value();
  if (old.path != wanted.path) {
    TRY(put(text_, {"runtimes", name}, "path", json(wanted.path).dump()));
  }
  if (old.arguments != wanted.arguments) {
    TRY(put(text_, {"runtimes", name}, "runtimeArgs", json(wanted.arguments).dump()));
  }
  return {};
} catch (const json::type_error&) {
  return Failure{fmt::format("JSON cannot hold '{}', which is not UTF-8", wanted.path)};
}

// An empty "runtimes" stays, since a reload of dockerd leaves alone what the file does not mention.
Outcome<void> DaemonJson::remove_runtime(const std::string& name) {
  const auto runtimes = TRY(descend(text_, {"runtimes"}));
  if (!runtimes) return {};
  const std::vector<Member>& members = runtimes->members;
  const auto entry = std::ranges::find(members, name, &Member::key);
  if (entry == members.end()) return {};
  const auto erase = [&](size_t start, size_t end) { text_.erase(start, end - start); };
  if (members.size() == 1) {
    erase(runtimes->open + 1, runtimes->close);
  } else if (entry == members.begin()) {
    erase(entry->start, std::next(entry)->start);
  } else {
    erase(std::prev(entry)->end, entry->end);
  }
  return {};
}

}  // namespace cordon::cli
