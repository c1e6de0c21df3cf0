#include "sentry/describe/type.h"

#include <fmt/core.h>

namespace cordon::describe {
namespace {

using Meaning = Type::Meaning;

std::string spell_number(const Type& type, uint64_t value) {
  constexpr int64_t kLargestDecimal = int64_t{1} << 32;
  const auto number = static_cast<int64_t>(value);
  const bool is_bits = type.kind == Type::Kind::kPointer || type.meaning == Meaning::kBits ||
                       type.meaning == Meaning::kFlags || type.meaning == Meaning::kSignals;
  if (type.meaning == Meaning::kMode && value != 0) return fmt::format("0{:o}", value);
  if (value < 10 || (!is_bits && number > -kLargestDecimal && number < kLargestDecimal)) {
    return std::to_string(number);
  }
  return fmt::format("{:#x}", value);
}

std::string spell_flags(const Type& type, uint64_t value) {
  std::string text;
  uint64_t rest = value;
  bool has_choice = false;
  for (const Constant& constant : type.constants) {
    const uint64_t bits = type.narrow(constant.value);
    if (type.choice_mask != 0 && (bits & ~type.choice_mask) == 0) {
      if (has_choice || (value & type.choice_mask) != bits) continue;
      has_choice = true;
    } else if (bits == 0 ? value != 0 || !text.empty() : (rest & bits) != bits) {
      continue;
    }
    rest &= ~bits;
    if (!text.empty()) text += '|';
    text += constant.name;
  }
  if (text.empty()) return spell_number(type, rest);
  return rest == 0 ? text : text + '|' + spell_number(type, rest);
}

}  // namespace

std::string spell(const Type& type, uint64_t value) {
  if (type.kind == Type::Kind::kPointer && value == 0) return "NULL";
  if (type.meaning == Meaning::kFlags || type.meaning == Meaning::kMode) {
    return spell_flags(type, value);
  }
  for (const Constant& constant : type.constants) {
    if (type.narrow(constant.value) == value) return std::string(constant.name);
  }
  return spell_number(type, value);
}

}  // namespace cordon::describe
