#include <algorithm>
#include <unordered_map>

#include <fmt/core.h>

#include "tools/fuzz/program/program.h"
#include "tools/fuzz/program/scanner.h"

namespace cordon::program {
namespace {

using describe::Type;
using Kind = Value::Kind;

constexpr int kMaxDepth = 12;
constexpr size_t kMaxArguments = 6;
// A few bytes of text can stand for a struct with dozens of fields, and each is a Value.
constexpr size_t kMaxValues = 65536;

bool is_scalar(const Type& type) {
  return type.kind == Type::Kind::kInteger || type.kind == Type::Kind::kPointer;
}

// Whether `value` can be laid out in a field or an element of `type`.
Outcome<void> check_fit(const Value& value, const Type& type, std::string_view place) {
  if (is_scalar(type) && value.is_memory() && type.size != 8) {
    return Failure{fmt::format("{} is too narrow for a pointer", place)};
  }
  if (!is_scalar(type) && !value.is_memory() &&
      (value.kind != Kind::kNumber || value.number != 0)) {
    return Failure{fmt::format("{} takes a string, a struct or a list", place)};
  }
  return {};
}

class Parser {
 public:
  Outcome<void> add_line(std::string_view line, uint32_t number) {
    in_ = Scanner(line);
    if (in_.at_end()) return {};
    if (program_.calls.size() == kMaxCalls) {
      return Failure{fmt::format("a program has at most {} calls", kMaxCalls)};
    }
    const auto first_new = static_cast<Variable>(program_.names.size());
    Call call{.line = number};
    TRY(read_heading(call));
    TRY(in_.expect('('));
    TRY(read_until(')', [&]() -> Outcome<void> {
      if (call.arguments.size() == kMaxArguments) return Failure{"a call has at most 6 arguments"};
      if (in_.next() == '>') return Failure{"only what is in a list or a struct can be captured"};
      call.arguments.push_back(TRY(read_value(0)));
      return {};
    }));
    TRY(read_meddling(call.meddling));

    // Only now, so that `fd = dup(fd)` means the older one.
    for (Variable added = first_new; added < program_.names.size(); ++added) {
      variables_[program_.names[added]] = added;
    }
    if (call.result) is_task_[*call.result] = starts_task(call.call->number);
    program_.calls.push_back(std::move(call));
    return {};
  }

  Program take() { return std::move(program_); }

 private:
  // [TASK:] [NAME =] CALL
  Outcome<void> read_heading(Call& call) {
    std::string_view name = in_.name();
    if (!name.empty() && in_.accept(':')) {
      const auto task = variables_.find(std::string(name));
      if (task == variables_.end() || !is_task_[task->second]) {
        return Failure{
            fmt::format("{} is not the result of an earlier fork, vfork or clone", name)};
      }
      call.task = task->second;
      name = in_.name();
    }
    if (!name.empty() && in_.accept('=')) {
      call.result = TRY(declare(name));
      name = in_.name();
    }
    if (name.empty()) return in_.unexpected("the name of a call");
    call.call = catalog().find_call(name);
    if (call.call == nullptr) return Failure{fmt::format("there is no call named {}", name)};
    return {};
  }

  Outcome<Variable> declare(std::string_view name) {
    if (name.empty()) return in_.unexpected("a name");
    if (name == "auto" || catalog().find_constant(name)) {
      return Failure{fmt::format("{} cannot be the name of a variable", name)};
    }
    if (program_.names.size() == kMaxVariables) {
      return Failure{fmt::format("a program has at most {} variables", kMaxVariables)};
    }
    program_.names.emplace_back(name);
    return static_cast<Variable>(program_.names.size() - 1);
  }

  Outcome<void> read_meddling(Meddling& meddling) {
    while (!in_.at_end()) {
      const Scanner before = in_;
      const std::string_view word = in_.name();
      uint32_t* setting = word == "pause"  ? &meddling.pause_at
                          : word == "for"  ? &meddling.pause_length
                          : word == "fail" ? &meddling.fail_at
                                           : nullptr;
      if (setting == nullptr) return before.unexpected("pause, for, fail or the end of the line");
      const uint64_t number = TRY(in_.number());
      if (number == 0 || number > kMaxCalls) {
        return Failure{fmt::format("{} takes a number from 1 to {}", word, kMaxCalls)};
      }
      *setting = static_cast<uint32_t>(number);
    }
    return {};
  }

  // Items with commas between them, and then `end`.
  template <class F>
  Outcome<void> read_until(char end, F read_item) {
    while (!in_.accept(end)) {
      TRY(read_item());
      if (in_.next() != end && !in_.accept(','))
        return in_.unexpected(fmt::format("`,` or `{}`", end));
    }
    return {};
  }

  Outcome<void> count_values(size_t more) {
    value_count_ += more;
    if (value_count_ <= kMaxValues) return {};
    return Failure{fmt::format("a program has at most {} values, with every field of its structs",
                               kMaxValues)};
  }

  Outcome<Value> read_value(int depth) {
    TRY(count_values(1));
    if (depth > kMaxDepth) return Failure{fmt::format("values nest at most {} deep", kMaxDepth)};
    if (in_.accept('"')) return read_text();
    if (in_.accept('[')) return read_list(nullptr, depth);
    if (in_.accept('>')) {
      const Variable captured = TRY(declare(in_.name()));
      return Value{.kind = Kind::kCapture, .variable = captured};
    }
    const Scanner before = in_;
    const std::string_view name = in_.name();
    if (name == "auto") return Value{Kind::kAuto};
    if (name == "buffer" && in_.accept('(')) {
      const uint64_t size = TRY(read_size());
      TRY(in_.expect(')'));
      return Value{Kind::kBuffer, size};
    }
    if (in_.accept('{')) return read_struct(name, depth);
    if (in_.accept('[')) {
      const Type* type = catalog().find_type(name);
      if (type == nullptr || !is_scalar(*type)) {
        return Failure{fmt::format("{} is not a type of integer, such as i32 or pointer", name)};
      }
      return read_list(type, depth);
    }
    in_ = before;
    return read_sum();
  }

  Outcome<uint64_t> read_size() {
    const uint64_t size = TRY(in_.number());
    if (size > kData.size()) return Failure{fmt::format("a size is at most {}", kData.size())};
    return size;
  }

  Outcome<Value> read_text() {
    Value value{.kind = Kind::kText, .number = 1};
    value.text = TRY(in_.text());
    if (in_.accept('*')) value.number = TRY(read_size());
    return value;
  }

  // Numbers and constants joined by | or +. A variable may come first, if only + follows it.
  Outcome<Value> read_sum() {
    Value value;
    const Scanner before = in_;
    if (const auto found = variables_.find(std::string(in_.name())); found != variables_.end()) {
      value = {.kind = Kind::kVariable, .variable = found->second};
    } else {
      in_ = before;
      value.number = TRY(read_constant());
    }
    for (;;) {
      if (in_.accept('+')) {
        value.number += TRY(read_constant());
      } else if (value.kind == Kind::kNumber && in_.accept('|')) {
        value.number |= TRY(read_constant());
      } else {
        return value;
      }
    }
  }

  Outcome<uint64_t> read_constant() {
    if (in_.at_number()) return in_.number();
    const std::string_view name = in_.name();
    if (name.empty()) return in_.unexpected("a value");
    if (const auto constant = catalog().find_constant(name)) return *constant;
    return Failure{fmt::format("{} is neither a constant nor set by an earlier line", name)};
  }

  Outcome<Value> read_list(const Type* type, int depth) {
    Value list{.kind = Kind::kList, .type = type};
    TRY(read_until(']', [&]() -> Outcome<void> {
      const Value& part = list.parts.emplace_back(TRY(read_value(depth + 1)));
      if (type != nullptr) return check_fit(part, *type, type->name);
      if (!part.is_memory()) return Failure{"a list of integers needs their type, as in i32[1, 2]"};
      return {};
    }));
    return list;
  }

  Outcome<Value> read_struct(std::string_view name, int depth) {
    const Type* type = catalog().find_type(name);
    if (type == nullptr || type->kind != Type::Kind::kStruct) {
      return Failure{fmt::format("there is no struct named `{}`", name)};
    }
    TRY(count_values(type->fields.size()));
    Value value{.kind = Kind::kStruct, .type = type};
    value.parts.reserve(type->fields.size());
    for (const auto& field : type->fields) value.parts.push_back(Value::usual_for(*field.type));
    TRY(read_until('}', [&]() -> Outcome<void> {
      const size_t index = TRY(read_field_name(*type));
      value.parts[index] = TRY(read_value(depth + 1));
      return check_fit(value.parts[index], *type->fields[index].type, type->fields[index].name);
    }));
    return value;
  }

  Outcome<size_t> read_field_name(const Type& type) {
    const Scanner before = in_;
    const std::string_view name = in_.name();
    for (size_t index = 0; index < type.fields.size(); ++index) {
      if (type.fields[index].name != name || name == "_") continue;
      TRY(in_.expect('='));
      return index;
    }
    std::string names;
    for (const auto& field : type.fields) {
      if (field.name != "_") names += (names.empty() ? "" : ", ") + field.name;
    }
    return before.unexpected(fmt::format("a field of {} ({})", type.name, names));
  }

  Scanner in_{""};
  Program program_;
  size_t value_count_ = 0;
  std::unordered_map<std::string, Variable> variables_;
  std::array<bool, kMaxVariables> is_task_{};
};

}  // namespace

Outcome<Program> parse(std::string_view text) {
  Parser parser;
  uint32_t number = 0;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (const Outcome<void> added = parser.add_line(line, ++number); !added.ok()) {
      return Failure{fmt::format("line {}: {}", number, added.error().message)};
    }
  }
  return parser.take();
}

}  // namespace cordon::program
