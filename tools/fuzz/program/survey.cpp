#include "tools/fuzz/program/survey.h"

namespace cordon::program {
namespace {

using describe::Type;
using Kind = Value::Kind;
using Visitor = FunctionRef<void(const Value&, const Type*)>;

void visit(const Value& value, const Type* place, Visitor see) {
  see(value, place);
  for (size_t index = 0; index < value.parts.size(); ++index) {
    const Type* inner = value.kind == Kind::kStruct ? value.type->fields[index].type : value.type;
    visit(value.parts[index], inner, see);
  }
}

}  // namespace

void visit_values(const Call& call, Visitor see) {
  const describe::Signature& signature = call.signature();
  for (size_t index = 0; index < call.arguments.size(); ++index) {
    visit(call.arguments[index], &Call::type_of(signature, index), see);
  }
}

bool has_text(const Call& call, FunctionRef<bool(std::string_view)> test) {
  bool is_found = false;
  visit_values(call, [&](const Value& value, const Type* /*place*/) {
    is_found = is_found || (value.kind == Kind::kText && test(value.text));
  });
  return is_found;
}

int short_timeout(const Call& call) {
  constexpr double kLongest = 1000;
  double milliseconds = 0;
  visit_values(call, [&](const Value& value, const Type* place) {
    if (value.kind != Kind::kNumber || place == nullptr) return;
    const auto number = static_cast<double>(value.number);
    if (place->name == "seconds") milliseconds += number * 1e3;
    if (place->name == "milliseconds") milliseconds += number;
    if (place->name == "microseconds") milliseconds += number / 1e3;
    if (place->name == "nanoseconds") milliseconds += number / 1e6;
  });
  return milliseconds > 0 && milliseconds <= kLongest ? static_cast<int>(milliseconds) + 1 : 0;
}

bool needs_fuzzer(const Call& call) {
  return call.call->number == kOutside || call.meddling.pause_at != 0 || call.meddling.fail_at != 0;
}

}  // namespace cordon::program
