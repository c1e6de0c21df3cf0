#include "tools/fuzz/mutate/draft.h"

#include <span>

namespace cordon::fuzz {
namespace {

using describe::Type;
using program::Value;
using program::Variable;

// Longer programs are slower, and find little more.
constexpr size_t kUsualCalls = 14;
constexpr size_t kMaxCalls = 24;
constexpr size_t kMaxTasks = 14;

template <class V, class F>
void walk(V& value, const F& visit) {
  visit(value);
  for (V& part : value.parts) walk(part, visit);
}

template <class F>
void each_variable_set(const program::Call& call, const F& visit) {
  if (call.result) visit(*call.result);
  for (const Value& argument : call.arguments) {
    walk(argument, [&](const Value& value) {
      if (value.kind == Value::Kind::kCapture) visit(value.variable);
    });
  }
}

void collect(Value& value, const Type& type, std::vector<Node>& nodes) {
  if (type.meaning == Type::Meaning::kPadding) return;
  nodes.push_back({&value, &type});
  const Type& memory = type.kind == Type::Kind::kPointer ? *type.inner : type;
  const Type& element = memory.kind == Type::Kind::kArray ? *memory.inner : memory;
  const bool is_scalar =
      element.kind == Type::Kind::kInteger || element.kind == Type::Kind::kPointer;
  for (size_t index = 0; index < value.parts.size(); ++index) {
    if (value.kind == Value::Kind::kStruct) {
      collect(value.parts[index], *value.type->fields[index].type, nodes);
    } else if (value.type != nullptr) {
      collect(value.parts[index],
              is_scalar && element.size == value.type->size ? element : *value.type, nodes);
    } else {
      collect(value.parts[index], is_scalar ? *program::catalog().find_type("data") : element,
              nodes);
    }
  }
}

// "tcp3" says that it is a TCP socket, which the description of socket() does not know.
const Type& sort_named(std::string_view name, const Type& otherwise) {
  const Type* sort =
      program::catalog().find_type(name.substr(0, name.find_last_not_of("0123456789") + 1));
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): the catalog owns every type.
  return sort != nullptr && sort->meaning == Type::Meaning::kResource ? *sort : otherwise;
}

}  // namespace

std::vector<Node> nodes_of(program::Call& call) {
  std::vector<Node> nodes;
  const describe::Signature& signature = call.signature();
  for (size_t index = 0; index < call.arguments.size(); ++index) {
    collect(call.arguments[index], program::Call::type_of(signature, index), nodes);
  }
  return nodes;
}

Variable Draft::declare(const Type& sort) {
  sorts_.push_back(&sort);
  return static_cast<Variable>(sorts_.size() - 1);
}

void Draft::insert(size_t position, program::Program other, Task task) {
  const auto base = static_cast<Variable>(sorts_.size());
  sorts_.resize(base + other.names.size());
  const auto adopt = [&](Variable& variable, const Type& type) {
    sorts_[base + variable] = &sort_named(other.names[variable], type);
    variable += base;
  };
  for (program::Call& call : other.calls) {
    call.task = call.task ? *call.task + base : task;
    if (call.result) adopt(*call.result, *call.signature().result);
    for (const auto [value, type] : nodes_of(call)) {
      if (value->kind == Value::Kind::kVariable) value->variable += base;
      if (value->kind == Value::Kind::kCapture) adopt(value->variable, *type);
    }
  }
  calls.insert(calls.begin() + static_cast<ptrdiff_t>(position),
               std::make_move_iterator(other.calls.begin()),
               std::make_move_iterator(other.calls.end()));
}

std::vector<Variable> Draft::variables(size_t position, const Type& sort) const {
  std::vector<Variable> found;
  for (const program::Call& call : std::span(calls).first(position)) {
    each_variable_set(call, [&](Variable variable) {
      if (sort_of(variable).is_sort_of(sort)) found.push_back(variable);
    });
  }
  return found;
}

std::vector<Task> Draft::tasks(size_t position) const {
  std::vector<Task> found{Task()};
  for (const program::Call& call : std::span(calls).first(position)) {
    if (call.result && program::starts_task(call.call->number)) found.push_back(call.result);
  }
  return found;
}

program::Program Draft::finish(Dice& dice) && {
  program::Program done;
  std::vector<std::optional<Variable>> renamed(sorts_.size());
  std::vector<Variable> old_names;
  const auto name = [&](Variable& variable) {
    old_names.push_back(variable);
    const std::string& sort = sort_of(variable).name;
    done.names.push_back((sort_of(variable).meaning == Type::Meaning::kResource ? sort : "n") +
                         std::to_string(old_names.size()));
    variable = *(renamed[variable] = static_cast<Variable>(old_names.size() - 1));
  };
  const auto mend = [&](Value& value) {
    if (value.kind != Value::Kind::kVariable) return;
    for (int tries = 0; !renamed[value.variable] && !old_names.empty() && tries < 8; ++tries) {
      if (const Variable other = dice.pick(old_names);
          sort_of(other).is_sort_of(sort_of(value.variable)))
        value.variable = other;
    }
    const std::optional<Variable> now = renamed[value.variable];
    value =
        now ? Value{Value::Kind::kVariable, value.number, *now} : Value{.number = dice.below(6)};
  };

  // Most changes add calls, so without this every program would soon be as long as it may.
  const size_t most = dice.percent(75) ? kUsualCalls : kMaxCalls;
  while (calls.size() > most) {
    size_t index = dice.below(calls.size());
    if (calls[index].result) index = dice.below(calls.size());  // Others may need it.
    calls.erase(calls.begin() + static_cast<ptrdiff_t>(index));
  }
  size_t task_count = 0;
  for (program::Call& call : calls) {
    if (program::starts_task(call.call->number) && ++task_count > kMaxTasks) continue;
    if (call.task) call.task = renamed[*call.task];
    for (Value& argument : call.arguments) walk(argument, mend);
    if (call.result) name(*call.result);
    for (Value& argument : call.arguments) {
      walk(argument, [&](Value& value) {
        if (value.kind == Value::Kind::kCapture) name(value.variable);
      });
    }
    done.calls.push_back(std::move(call));
  }
  return done;
}

}  // namespace cordon::fuzz
