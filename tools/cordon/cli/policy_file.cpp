// The only file that includes toml++.
#include "tools/cordon/cli/policy_file.h"

#include <algorithm>

#include <fmt/core.h>

#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

namespace cordon::cli {
namespace {

using Shape = Setting::Shape;

Setting setting_for(std::string_view key, const toml::node& node, Shape shape) {
  Setting setting{std::string(key), "", shape, node.source().begin.line};
  if (const auto* text = node.as_string()) {
    setting.value = text->get();
  } else if (const auto* integer = node.as_integer()) {
    setting.value = std::to_string(integer->get());
  } else if (const auto* real = node.as_floating_point()) {
    setting.value = fmt::format("{}", real->get());
  } else if (const auto* truth = node.as_boolean()) {
    setting.value = truth->get() ? "true" : "false";
    setting.shape = Shape::kTruth;
  } else {
    setting.shape = Shape::kUnusable;
  }
  return setting;
}

// Only text is taken, since 3.10 would turn into 3.1, and a key that was meant for the top level
// would often pass for a variable.
Outcome<void> add_variables(const toml::table& table, std::vector<Setting>& settings) {
  for (const auto& [name, node] : table) {
    Setting setting = setting_for("env", node, Shape::kElement);
    if (!node.is_string() || name.str().find_first_of("=-") != std::string_view::npos) {
      return Failure{fmt::format(
          "line {}: '{}' is in [env], which takes only NAME = \"text\"; options go above it",
          setting.line, name.str())};
    }
    setting.variable = name.str();
    setting.value = fmt::format("{}={}", name.str(), setting.value);
    settings.push_back(std::move(setting));
  }
  return {};
}

Outcome<std::vector<Setting>> flatten(const toml::table& document) {
  std::vector<Setting> settings;
  for (const auto& [key, node] : document) {
    if (const toml::array* list = node.as_array()) {
      if (list->empty()) {
        settings.push_back({std::string(key), "", Shape::kEmptyList, node.source().begin.line});
      }
      for (const toml::node& item : *list) {
        settings.push_back(setting_for(key, item, Shape::kElement));
      }
    } else if (key.str() == "env" && node.is_table()) {
      TRY(add_variables(*node.as_table(), settings));
    } else {
      settings.push_back(setting_for(key, node, Shape::kValue));
    }
  }
  std::ranges::stable_sort(settings, {}, &Setting::line);
  return settings;
}

Outcome<toml::table> parse_toml(std::string_view text) try {
  if (text.find('\0') != std::string_view::npos) {
    return Failure{"it holds NUL bytes, as UTF-16 does; save it as UTF-8"};
  }
  return toml::parse(text);
} catch (const toml::parse_error& error) {
  return Failure{fmt::format("line {}: not TOML: {}; a setting looks like key = \"text\"",
                             error.source().begin.line, error.description())};
}

}  // namespace

Outcome<std::vector<Setting>> parse_policy(std::string_view text) {
  return flatten(TRY(parse_toml(text)));
}

Outcome<ServerSettings> parse_server_settings(std::string_view text) {
  toml::table document = TRY(parse_toml(text));
  ServerSettings settings;
  if (const toml::table* templates = document["templates"].as_table()) {
    for (const auto& [name, node] : *templates) {
      if (!node.is_table()) {
        return Failure{fmt::format("line {}: a template is a table, as in [templates.{}]",
                                   node.source().begin.line, name.str())};
      }
      settings.templates[std::string(name.str())] = TRY(flatten(*node.as_table()));
    }
    document.erase("templates");
  }
  settings.own = TRY(flatten(document));
  return settings;
}

}  // namespace cordon::cli
