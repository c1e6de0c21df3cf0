// The only file that includes CLI11, which is slow to compile.
#include "tools/cordon/cli/parser.h"

#include <algorithm>
#include <numeric>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <fmt/core.h>

#include "platform/base/ascii.h"

namespace cordon::cli {
namespace {

bool is_dockers_habit(std::string_view word) {
  return word == "--rm" || word == "--interactive" || word == "--tty" ||
         word.find_first_not_of("it", 1) == std::string_view::npos;
}

bool is_dockers_way_to_publish(std::string_view name) {
  return name == "-P" || name == "--publish-all" || name == "--expose";
}

bool takes_value(const CLI::Option& option) { return option.get_items_expected_max() > 0; }

Outcome<void> handle(std::string_view name, const std::string& value,
                     const Parser::Handler& handler, Parser::Censor censor) {
  const auto outcome = handler(value);
  if (outcome.ok()) return {};
  return Failure{fmt::format("{} '{}': {}", name, censor != nullptr ? censor(value) : value,
                             outcome.error().message)};
}

// How many letters must be added or removed to turn one into the other. Replacing one counts twice,
// so that a key is nearest to its own abbreviations.
size_t distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t cost = letter == to[i - 1] ? diagonal : std::min(row[i], row[i - 1]) + 1;
      diagonal = std::exchange(row[i], cost);
    }
  }
  return row.back();
}

}  // namespace

Parser::Parser(const Verb& verb) : verb_(verb), app_(std::make_unique<CLI::App>()) {
  app_->set_help_flag();
  app_->add_flag("-h,--help", wants_help_, "Print this help");
}

Parser::~Parser() = default;

void Parser::flag(const char* names, const char* help, bool& is_set) {
  for (const std::string& name : app_->add_flag(names, is_set, help)->get_lnames()) {
    keys_[name].flag = &is_set;
  }
}

void Parser::add_option(const char* names, const char* value_name, const char* help,
                        const Key& key) {
  CLI::Option* option = app_->add_option(names)->description(help)->type_name(value_name);
  option->take_all()->each([option, key](const std::string& value) {
    const auto outcome = handle(option->get_name(), value, key.handler, key.censor);
    if (!outcome.ok()) throw CLI::ParseError(outcome.error().message, 1);
  });
  for (const std::string& name : option->get_lnames()) keys_[name] = key;
}

void Parser::option(const char* names, const char* value_name, const char* help,
                    const Handler& handler, Censor censor) {
  add_option(names, value_name, help, {.handler = handler, .censor = censor});
}

void Parser::option(const char* names, const char* value_name, const char* help,
                    std::string& text) {
  option(names, value_name, help, [&text](const std::string& value) -> Outcome<void> {
    if (value.empty()) return Failure{"the value is empty"};
    text = value;
    return {};
  });
}

void Parser::list(const char* names, const char* value_name, const char* help,
                  const Handler& handler, Censor censor) {
  add_option(names, value_name, help, {.handler = handler, .censor = censor, .is_list = true});
}

// CLI11 never sees the operands, because it would find options, lists and separators in them.
Outcome<std::vector<std::string>> Parser::parse(Words words) {
  std::vector<std::string> options;
  std::vector<std::string> operands;
  while (!words.empty() && (operands.empty() || !verb_.runs_a_command)) {
    const std::string& word = words[0];
    words = words.subspan(1);
    if (word == "--") break;
    if (word.size() > 1 && word.starts_with('-')) {
      TRY(take_option(word, words, options));
    } else {
      operands.push_back(word);
    }
  }
  operands.insert(operands.end(), words.begin(), words.end());
  std::reverse(options.begin(), options.end());
  try {
    app_->parse(options);
  } catch (const CLI::Error& error) {
    return Failure{error.what()};
  }
  if (verb_.operands.empty() && !operands.empty()) {
    return usage_error(fmt::format("unexpected argument '{}'", operands[0]));
  }
  return operands;
}

// Takes --name=VALUE, --name VALUE, -nVALUE, -n=VALUE and -n VALUE, as Docker does.
Outcome<void> Parser::take_option(const std::string& word, Words& rest,
                                  std::vector<std::string>& out) {
  const std::string name = word.substr(0, word.starts_with("--") ? word.find('=') : 2);
  const CLI::Option* option = app_->get_option_no_throw(name);
  if (option == nullptr && verb_.name == "do" && is_dockers_habit(word)) {
    return Failure{fmt::format(
        "{} is not needed: stdin and the terminal are always passed on, and no sandbox is kept",
        word)};
  }
  if (option == nullptr && verb_.name == "do" && is_dockers_way_to_publish(name)) {
    return Failure{fmt::format("{} is not supported; name each port with -p HOSTPORT:PORT", name)};
  }
  if (option == nullptr) return usage_error(fmt::format("unknown option '{}'", name));
  if (!takes_value(*option)) {
    out.push_back(word);
    return {};
  }
  out.push_back(name);
  if (word != name) {
    out.push_back(word.substr(name.size() + (word[name.size()] == '=' ? 1 : 0)));
    return {};
  }
  if (rest.empty() || rest[0] == "--") {
    return usage_error(fmt::format("{} needs a value, {}", name, option->get_type_name()));
  }
  out.push_back(rest[0]);
  rest = rest.subspan(1);
  return {};
}

Outcome<void> Parser::apply(const Setting& setting) {
  if (keys_.contains(setting.variable)) {
    return Failure{fmt::format("'{}' is in [env], but is an option; move it above that table",
                               setting.variable)};
  }
  const auto found = keys_.find(setting.key);
  if (found == keys_.end()) {
    return Failure{fmt::format("unknown key '{}'; the nearest valid key is '{}'", setting.key,
                               nearest_key(setting.key))};
  }
  const Key& key = found->second;
  if (setting.shape == Setting::Shape::kUnusable) {
    return Failure{setting.key + " takes no table, date or nested list; keys go at the top level"};
  }
  if ((key.flag != nullptr) != (setting.shape == Setting::Shape::kTruth)) {
    return Failure{setting.key + (key.flag != nullptr ? " takes true or false, without quotes"
                                                      : " takes a value, not true or false")};
  }
  if (key.flag != nullptr) {
    *key.flag = setting.value == "true";
    return {};
  }
  if (setting.shape == Setting::Shape::kElement && !key.is_list) {
    return Failure{setting.key + " takes one value, not a list"};
  }
  if (setting.shape == Setting::Shape::kEmptyList) return {};
  if (setting.value.find('\0') != std::string::npos) return Failure{setting.key + " holds a NUL"};
  return handle(setting.key, setting.value, key.handler, key.censor);
}

std::string Parser::nearest_key(std::string_view unknown) const {
  std::string wanted = lower_case(trim(unknown.substr(0, 64), "-"));
  std::replace(wanted.begin(), wanted.end(), '_', '-');
  const auto remoteness = [&](const auto& key) {
    const std::string& name = key.first;
    return static_cast<double>(distance(wanted, name)) /
           static_cast<double>(wanted.size() + name.size());
  };
  return std::ranges::min_element(keys_, {}, remoteness)->first;
}

std::string Parser::help() const {
  return fmt::format("Usage: cordon {} [options]{}\n\n{}.\n\nOptions:\n{}", verb_.name,
                     verb_.operands, verb_.summary, option_lines());
}

std::string Parser::option_lines() const {
  std::string text;
  for (const CLI::Option* option : app_->get_options()) {
    const auto& letters = option->get_snames();
    const std::string spelling =
        fmt::format("{:4}{} {}", letters.empty() ? "" : "-" + letters[0] + ",", option->get_name(),
                    takes_value(*option) ? option->get_type_name() : "");
    text += fmt::format("  {:32} {}\n", spelling, option->get_description());
  }
  return text;
}

Failure Parser::usage_error(std::string_view what) const {
  return {
      fmt::format("{}; see 'cordon {}{}--help'", what, verb_.name, verb_.name.empty() ? "" : " ")};
}

}  // namespace cordon::cli
