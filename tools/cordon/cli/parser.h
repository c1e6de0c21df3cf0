// The options of one command, from its arguments or from a policy file.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>

#include "tools/cordon/cli/policy_file.h"

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's
class App;
}

namespace cordon::cli {

using Words = std::span<const std::string>;

class Parser {
 public:
  using Handler = std::function<Outcome<void>(const std::string&)>;
  using Censor = std::string (*)(std::string_view);

  struct Verb {
    std::string_view name;  // Empty for the options that come before any verb.
    std::string_view summary;
    std::string_view operands;
    // If so, the first operand ends the options. Otherwise only "--" does.
    bool runs_a_command = false;
  };

  explicit Parser(const Verb& verb);
  Parser(const Parser&) = delete;
  Parser& operator=(const Parser&) = delete;
  ~Parser();

  void flag(const char* names, const char* help, bool& is_set);
  // Calls `handler` each time that the option is given. An error quotes the value, or what `censor`
  // leaves of it.
  void option(const char* names, const char* value_name, const char* help, const Handler& handler,
              Censor censor = nullptr);
  void option(const char* names, const char* value_name, const char* help, std::string& text);
  // The same, for an option whose values add up.
  void list(const char* names, const char* value_name, const char* help, const Handler& handler,
            Censor censor = nullptr);

  // Returns the operands.
  Outcome<std::vector<std::string>> parse(Words words);
  // Does what the option of that name would.
  Outcome<void> apply(const Setting& setting);

  [[nodiscard]] bool wants_help() const { return wants_help_; }
  [[nodiscard]] std::string help() const;
  [[nodiscard]] std::string option_lines() const;
  [[nodiscard]] Failure usage_error(std::string_view what) const;

 private:
  struct Key {
    bool* flag = nullptr;
    Handler handler;
    Censor censor = nullptr;
    bool is_list = false;
  };

  void add_option(const char* names, const char* value_name, const char* help, const Key& key);
  Outcome<void> take_option(const std::string& word, Words& rest, std::vector<std::string>& out);
  [[nodiscard]] std::string nearest_key(std::string_view unknown) const;

  Verb verb_;
  std::unique_ptr<CLI::App> app_;
  std::map<std::string, Key> keys_;  // By each long name, without its dashes.
  bool wants_help_ = false;
};

}  // namespace cordon::cli
