// Patterns that hide, show and protect paths. Nothing here touches a file.
#pragma once

#include <span>

#include "gofer/server/config.h"

namespace cordon::gofer {

// The way from the root of an export to a file.
using Names = std::span<const std::string>;

// Some file systems ignore case, and there another spelling would lead to the same file.
enum class Case : uint8_t { kIgnored, kCounts };

// A path, and what the rules make of it. Each `type` is the S_IFMT bits of what is there.
class Spot {
 public:
  // The root. `rules` must outlast this and all that comes of it.
  explicit Spot(std::span<const Rule> rules, Case letters = Case::kIgnored);

  [[nodiscard]] Spot child(const std::string& name) const;
  [[nodiscard]] Spot descendant(Names names) const;

  // By a rule that nothing undoes.
  [[nodiscard]] bool is_concealed() const { return covers(Rule::Effect::kConceal, S_IFREG); }
  [[nodiscard]] bool is_hidden(uint32_t type) const;
  // That includes the directories on the way to what a rule shows.
  [[nodiscard]] bool is_shown(uint32_t type) const;
  [[nodiscard]] bool is_protected(uint32_t type) const {
    return covers(Rule::Effect::kProtect, type);
  }

  // Whether such a rule names this directory on the way to something else. A leading ** does not.
  [[nodiscard]] bool leads_to(Rule::Effect effect) const;
  // Whether such a rule could match anything below.
  [[nodiscard]] bool may_hold(Rule::Effect effect) const;
  // Whether a path below here is treated just as the same one below `other` is.
  [[nodiscard]] bool is_like(const Spot& other) const {
    return progress_ == other.progress_ && matches_ == other.matches_;
  }
  // Rules that make of the paths below here, as a root, just what these do.
  [[nodiscard]] std::vector<Rule> rebased() const;

 private:
  // A rule, and how many of its names the path has used up.
  struct Progress {
    uint32_t rule;
    uint32_t used;
    auto operator<=>(const Progress&) const = default;
  };

  Spot() = default;
  void reach(Progress progress);
  [[nodiscard]] bool covers(Rule::Effect effect, uint32_t type) const;

  std::span<const Rule> rules_;
  Case case_ = Case::kIgnored;
  std::vector<Progress> progress_;    // In order.
  std::array<uint8_t, 4> matches_{};  // For each effect, a bit for each Rule::Scope.
};

// The pattern that matches just this name.
std::string literal_pattern(std::string_view name);
bool has_wildcards(std::string_view pattern);

}  // namespace cordon::gofer
