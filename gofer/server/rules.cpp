#include "gofer/server/rules.h"

#include <fnmatch.h>
#include <strings.h>

#include <algorithm>

namespace cordon::gofer {
namespace {

using Effect = Rule::Effect;
using Scope = Rule::Scope;

constexpr std::string_view kSpecial = "*?[\\";

constexpr uint8_t bit(Scope scope) { return static_cast<uint8_t>(1U << static_cast<int>(scope)); }

bool matches(const std::string& pattern, const std::string& name, Case letters) {
  if (letters == Case::kCounts) return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  if (!has_wildcards(pattern)) {
    return pattern.size() == name.size() && strcasecmp(pattern.c_str(), name.c_str()) == 0;
  }
  return fnmatch(pattern.c_str(), name.c_str(), FNM_CASEFOLD) == 0;
}

}  // namespace

Spot::Spot(std::span<const Rule> rules, Case letters) : rules_(rules), case_(letters) {
  for (uint32_t rule = 0; rule < rules.size(); ++rule) reach({rule, 0});
}

// ** may stand for no name at all, except at the end.
void Spot::reach(Progress progress) {
  const Rule& rule = rules_[progress.rule];
  if (progress.used == rule.names.size()) {
    matches_[static_cast<size_t>(rule.effect)] |= bit(rule.scope);
    return;
  }
  const auto place = std::lower_bound(progress_.begin(), progress_.end(), progress);
  if (place != progress_.end() && *place == progress) return;
  progress_.insert(place, progress);
  if (rule.names[progress.used] == Rule::kAnyDepth && progress.used + 1 < rule.names.size()) {
    reach({progress.rule, progress.used + 1});
  }
}

Spot Spot::child(const std::string& name) const {
  Spot next;
  next.rules_ = rules_;
  next.case_ = case_;
  for (size_t effect = 0; effect < matches_.size(); ++effect) {
    if (covers(static_cast<Effect>(effect), S_IFDIR)) next.matches_[effect] = bit(Scope::kAnything);
  }
  next.progress_.reserve(progress_.size());
  for (const auto [rule, used] : progress_) {
    const std::string& pattern = rules_[rule].names[used];
    if (pattern == Rule::kAnyDepth) {
      next.reach({rule, used});
      if (used + 1 == rules_[rule].names.size()) next.reach({rule, used + 1});
    } else if (matches(pattern, name, case_)) {
      next.reach({rule, used + 1});
    }
  }
  return next;
}

Spot Spot::descendant(Names names) const {
  Spot spot = *this;
  for (const std::string& name : names) spot = spot.child(name);
  return spot;
}

bool Spot::covers(Effect effect, uint32_t type) const {
  uint8_t scopes = bit(Scope::kAnything);
  if (type == S_IFREG) scopes |= bit(Scope::kRegularFiles);
  if (type == S_IFDIR) scopes |= bit(Scope::kDirectories);
  if (type == S_IFLNK) scopes |= bit(Scope::kSymlinks);
  return (matches_[static_cast<size_t>(effect)] & scopes) != 0;
}

bool Spot::is_hidden(uint32_t type) const {
  return is_concealed() || (covers(Effect::kHide, type) && !is_shown(type));
}

bool Spot::is_shown(uint32_t type) const {
  return covers(Effect::kShow, type) || (type == S_IFDIR && leads_to(Effect::kShow));
}

bool Spot::leads_to(Effect effect) const {
  return std::ranges::any_of(progress_, [&](Progress progress) {
    const Rule& rule = rules_[progress.rule];
    return rule.effect == effect &&
           std::ranges::any_of(Names(rule.names).first(progress.used),
                               [](const std::string& name) { return name != Rule::kAnyDepth; });
  });
}

bool Spot::may_hold(Effect effect) const {
  return covers(effect, S_IFDIR) || std::ranges::any_of(progress_, [&](Progress progress) {
           return rules_[progress.rule].effect == effect;
         });
}

std::vector<Rule> Spot::rebased() const {
  std::vector<Rule> rules;
  for (const auto [index, used] : progress_) {
    const Rule& rule = rules_[index];
    // The ** before it is here too, and stands for this.
    if (used != 0 && rule.names[used - 1] == Rule::kAnyDepth) continue;
    rules.push_back({rule.effect, {rule.names.begin() + used, rule.names.end()}, rule.scope});
  }
  for (size_t effect = 0; effect < matches_.size(); ++effect) {
    for (const Scope scope :
         {Scope::kAnything, Scope::kRegularFiles, Scope::kDirectories, Scope::kSymlinks}) {
      if ((matches_[effect] & bit(scope)) == 0) continue;
      rules.push_back({static_cast<Effect>(effect), {}, scope});
    }
  }
  return rules;
}

std::string literal_pattern(std::string_view name) {
  std::string pattern;
  for (const char c : name) {
    if (kSpecial.find(c) != std::string_view::npos) pattern += '\\';
    pattern += c;
  }
  return pattern;
}

bool has_wildcards(std::string_view pattern) {
  return pattern.find_first_of(kSpecial) != std::string_view::npos;
}

}  // namespace cordon::gofer
