#include "tools/fuzz/targets/syscalls/used_trees.h"

#include <algorithm>

#include "platform/base/ascii.h"

namespace cordon::fuzz {

using program::Event;
using program::Value;

UsedTrees::UsedTrees(const program::Program& program) {
  for (const program::Call& call : program.calls) {
    if (call.call->number == program::kOutside) add_needs(call);
    for (const Value& argument : call.arguments) add_names(argument);
  }
}

bool UsedTrees::has(std::string_view tree) const {
  return has_all_ || std::find(names_.begin(), names_.end(), tree.substr(1)) != names_.end();
}

void UsedTrees::add_names(const Value& value) {
  if (!value.text.empty()) {
    for (const std::string_view name : split(value.text, '/')) names_.push_back(name);
  }
  for (const Value& part : value.parts) add_names(part);
}

void UsedTrees::add_needs(const program::Call& outside) {
  const bool is_known =
      !outside.arguments.empty() && outside.arguments[0].kind == Value::Kind::kNumber;
  switch (is_known ? static_cast<Event>(outside.arguments[0].number) : Event::kExec) {
    case Event::kExec: has_all_ = true; break;  // A second container has mounts in each.
    case Event::kSignal:
    case Event::kType:
    case Event::kResize:
    case Event::kHangUp:
    case Event::kDrain: names_.emplace_back("dev"); break;  // For the terminal.
    default: break;
  }
}

}  // namespace cordon::fuzz
