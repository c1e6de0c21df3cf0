#include "tools/cordon/replay/words.h"

#include <cstring>

#include <fmt/core.h>

namespace cordon::replay {
namespace {

constexpr size_t kWidth = 72;

std::string spell_result(const program::Call& call, const Fate& fate) {
  if (fate.has_failed()) {
    const char* name = strerrorname_np(static_cast<int>(-fate.result));
    return name != nullptr ? name : std::to_string(fate.result);
  }
  const describe::Type* type = call.signature().result;
  if (type != nullptr && type->name == "address") return fmt::format("{:#x}", fate.result);
  if (type == nullptr || type->meaning != describe::Type::Meaning::kFlags) {
    return std::to_string(fate.result);
  }
  return describe::spell(*type, static_cast<uint64_t>(fate.result));
}

std::string death_by(int signal) {
  if (signal == 0) return "its task ended";
  const describe::Type& type = *program::catalog().find_type("signal");
  return "its task died of " + describe::spell(type, static_cast<uint64_t>(signal));
}

}  // namespace

std::string outcome_of(const program::Call& call, const Fate& fate) {
  switch (fate.kind) {
    case Fate::Kind::kNotReached: return "not reached";
    case Fate::Kind::kNoTask: return "skipped: its task is gone";
    case Fate::Kind::kTaskBusy: return "skipped: its task is blocked";
    case Fate::Kind::kUnderWay: return "under way";
    case Fate::Kind::kBlocked: return "blocked";
    case Fate::Kind::kDied: return death_by(fate.signal);
    case Fate::Kind::kReturned: break;
  }
  return "= " + spell_result(call, fate);
}

std::string spell(const Detail& detail, size_t focus) {
  const size_t start = focus < kWidth ? 0 : focus - kWidth / 2;
  return fmt::format("{}{}{}{}{}", detail.name, detail.name.empty() ? "" : "=",
                     start == 0 ? "" : "...",
                     detail.text.substr(std::min(start, detail.text.size()), kWidth),
                     detail.text.size() > start + kWidth ? "..." : "");
}

std::string story_of(const Script& script, size_t index, const Fate& fate) {
  if (!script.omissions[index].empty()) return fmt::format("left out: {}", script.omissions[index]);
  std::string story;
  if (fate.has_blocked && fate.kind != Fate::Kind::kBlocked) {
    story = fate.was_interrupted ? "blocked, was interrupted, then " : "blocked, then ";
  }
  story += outcome_of(script.program.calls[index], fate);
  const size_t limit = story.size() + kWidth;
  for (Detail& detail : details_of(script.steps[index], fate)) {
    const bool is_blank = detail.text == "\"\"" || (detail.text == "0" && !detail.name.empty());
    if (is_blank || (detail.varies && !detail.name.empty())) continue;
    if (story.size() > limit) return story + ", ...";
    detail.name.erase(0, detail.name.find('.') + 1);
    story += ", " + spell(detail);
  }
  return story;
}

std::string title_of(const program::Call& call) {
  std::string title = call.call->name;
  for (const describe::Field& parameter : call.signature().parameters) {
    if (parameter.type->meaning != describe::Type::Meaning::kFixed) continue;
    title.append(" ").append(parameter.type->constants[0].name);
  }
  return title;
}

}  // namespace cordon::replay
