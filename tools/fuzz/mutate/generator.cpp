#include "tools/fuzz/mutate/generator.h"

#include <algorithm>
#include <set>

#include "tools/fuzz/mutate/forms.h"
#include "tools/fuzz/mutate/paths.h"
#include "tools/fuzz/mutate/vocabulary.h"

namespace cordon::fuzz {
namespace {

using describe::Type;
using program::Value;
using Kind = Value::Kind;
using Meaning = Type::Meaning;

const Type& type_named(std::string_view name) { return *program::catalog().find_type(name); }

bool is_scalar(const Type& type) {
  return type.kind == Type::Kind::kInteger || type.kind == Type::Kind::kPointer;
}

Value number(uint64_t value) { return {.number = value}; }

Value text_of(std::string text) {
  return {.kind = Kind::kText, .number = 1, .text = std::move(text)};
}

// The text form names the type of a list's elements.
Value list_of(const Type& element) {
  if (!is_scalar(element)) return {Kind::kList};
  if (element.kind == Type::Kind::kPointer)
    return {.kind = Kind::kList, .type = &type_named("pointer")};
  const Type* named = program::catalog().find_type(element.name);
  if (named == nullptr || named->size != element.size)
    named = &type_named("u" + std::to_string(8 * element.size));
  return {.kind = Kind::kList, .type = named};
}

const Type& root_of(const Type& sort) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): the catalog owns every type.
  return sort.inner != nullptr ? root_of(*sort.inner) : sort;
}

}  // namespace

uint64_t odd_number(Dice& dice) {
  if (dice.percent(45)) return dice.below(dice.percent(70) ? 4 : 70);
  if (dice.percent(15)) return -dice.below(4);
  if (dice.percent(8)) return dice.bits();
  constexpr std::array kPowers{7, 8, 10, 12, 15, 16, 20, 31, 32, 47, 63};
  return (uint64_t{1} << (dice.percent(70) ? dice.pick(kPowers)
                                           : static_cast<int>(dice.below(64)))) +
         dice.below(3) - 1;
}

void Generator::add_any_call() {
  const std::span forms = all_forms();
  const Form& form = dice_.pick(forms);
  add_call(*form.call, *form.signature);
}

void Generator::add_call_that_takes(program::Variable variable) {
  const std::span forms = forms_that_take(draft_.sort_of(variable));
  if (forms.empty()) return add_any_call();
  favourite_ = variable;
  const Form& form = dice_.pick(forms);
  add_call(*form.call, *form.signature);
}

void Generator::add_call_that_ends(program::Variable variable) {
  static const std::set<std::string_view> kEndings{"close", "munmap", "kill", "timer_delete"};
  std::vector<Form> forms;
  std::ranges::copy_if(forms_that_take(draft_.sort_of(variable)), std::back_inserter(forms),
                       [](const Form& form) { return kEndings.contains(form.call->name); });
  if (forms.empty()) return add_call_that_takes(variable);
  favourite_ = variable;
  const Form& form = dice_.pick(forms);
  add_call(*form.call, *form.signature);
}

void Generator::add_call_on_paths() {
  const std::span forms = forms_that_take(type_named("path"));
  const Form& form = dice_.pick(forms);
  add_call(*form.call, *form.signature);
}

void Generator::add_call(const describe::Call& call, const describe::Signature& signature) {
  program::Call made{&call, task_};
  for (const describe::Field& parameter : signature.parameters)
    made.arguments.push_back(value(*parameter.type));
  if (signature.result->meaning == Meaning::kResource)
    made.result = draft_.declare(*signature.result);
  draft_.calls.insert(draft_.calls.begin() + static_cast<ptrdiff_t>(position_++), std::move(made));
}

void Generator::add_recipe(const program::Program& recipe) {
  program::Program copy = recipe;
  for (program::Call& call : copy.calls) {
    for (Value& argument : call.arguments) {
      if (argument.text == "$file") argument.text = dice_.percent(50) ? path() : some_file(dice_);
      if (argument.text == "$directory") argument.text = some_directory(dice_);
      if (argument.text == "$special") argument.text = some_special_file(dice_);
    }
  }
  draft_.insert(position_, std::move(copy), task_);
  position_ += recipe.calls.size();
}

Value Generator::value(const Type& type) {
  if (type.meaning == Meaning::kPadding) return {};
  if (type.name == "data" && type.size != 0) return text(type);
  if (const std::span usual = usual_values(type.name);
      !usual.empty() && dice_.percent(type.constants.empty() ? 90 : 55)) {
    return dice_.pick(usual);
  }
  if (type.kind == Type::Kind::kInteger) return integer(type);
  return type.kind == Type::Kind::kPointer ? pointer(type) : memory(type);
}

Value Generator::integer(const Type& type) {
  if (dice_.percent(2)) return number(type.narrow(odd_number(dice_)));
  switch (type.meaning) {
    case Meaning::kChoice:
    case Meaning::kFixed: return number(dice_.pick(type.constants).value);
    case Meaning::kFlags: return number(flags(type));
    case Meaning::kMode: return number(flags(type) | dice_.below(010000));
    case Meaning::kSignals:
      return number(dice_.percent(50) ? ~uint64_t{0} >> dice_.below(2)
                                      : uint64_t{1} << dice_.below(64));
    case Meaning::kResource: return resource(type);
    case Meaning::kSize:
    case Meaning::kCount: return dice_.percent(95) ? Value{Kind::kAuto} : number(dice_.below(40));
    default: return number(dice_.percent(30) ? 0 : type.narrow(odd_number(dice_)));
  }
}

uint64_t Generator::flags(const Type& type) {
  uint64_t bits = type.unnamed_flags & dice_.bits() & dice_.bits();
  size_t choices = 0;
  const size_t wanted = dice_.below(4);
  for (const describe::Constant& constant : type.constants) {
    if (type.choice_mask != 0 && (constant.value & ~type.choice_mask) == 0) {
      if (dice_.below(++choices) == 0) bits = (bits & ~type.choice_mask) | constant.value;
    } else if (dice_.below(type.constants.size() + 2) < wanted) {
      bits |= constant.value;
    }
  }
  return type.narrow(bits);
}

Value Generator::resource(const Type& sort) {
  if (favourite_ && draft_.sort_of(*favourite_).is_sort_of(sort)) {
    return {Kind::kVariable, 0, *std::exchange(favourite_, std::nullopt)};
  }
  const bool is_descriptor = root_of(sort).name == "fd";
  if (dice_.percent(is_descriptor && sort.constants.empty() ? 6 : 40)) return stand_in(sort);
  const Type& wanted = dice_.percent(12) || sort.name == "word" ? root_of(sort) : sort;
  std::vector<program::Variable> found = draft_.variables(position_, wanted);
  if (depth_ < 2 && (found.empty() || dice_.percent(8))) {
    provide(wanted);
    found = draft_.variables(position_, wanted);
  }
  if (found.empty()) return stand_in(sort);
  const uint64_t offset =
      sort.name == "address" && dice_.percent(40) ? dice_.below(4) * kPageSize : 0;
  return {Kind::kVariable, offset, dice_.percent(40) ? found.back() : dice_.pick(found)};
}

Value Generator::stand_in(const Type& sort) {
  if (sort.name == "word") return number(program::kScratch.start.value + 4 * dice_.below(3));
  if (sort.name == "address" && dice_.percent(60))
    return number(program::kScratch.start.value + kPageSize * dice_.below(18));
  if (!sort.constants.empty()) return number(dice_.pick(sort.constants).value);
  if (sort.name == "pid") return number(dice_.percent(50) ? 0 : dice_.below(8) - 3);
  return number(dice_.below(7));
}

void Generator::provide(const Type& sort) {
  std::vector<const program::Program*> suitable;
  for (const program::Program& recipe : recipes()) {
    const bool gives_one =
        std::any_of(recipe.names.begin(), recipe.names.end(), [&](std::string_view name) {
          return type_named(name.substr(0, name.size() - 1)).is_sort_of(sort);
        });
    if (gives_one) suitable.push_back(&recipe);
  }
  const std::span forms = forms_that_give(sort);
  ++depth_;
  if (!suitable.empty() && (forms.empty() || dice_.percent(70))) {
    add_recipe(*dice_.pick(suitable));
  } else if (!forms.empty()) {
    const Form& form = dice_.pick(forms);
    add_call(*form.call, *form.signature);
  }
  --depth_;
}

Value Generator::pointer(const Type& type) {
  if (dice_.percent(type.inner->kind == Type::Kind::kText ? 2 : 12)) return {};
  // What starts here runs off the end of its mapping.
  if (dice_.percent(1)) return number(program::kScratch.end.value - dice_.below(24));
  if (dice_.percent(2)) return resource(type_named("address"));
  if (type.direction == Type::Direction::kOut) return output(*type.inner);
  if (is_scalar(*type.inner)) return array(*type.inner, 1);
  if (type.inner->name == "data" && dice_.percent(10)) return value(type_named("netlink_request"));
  return value(*type.inner);
}

Value Generator::output(const Type& type) {
  const Type& element = type.kind == Type::Kind::kArray ? *type.inner : type;
  if (element.meaning == Meaning::kResource && type.size != 0) {
    Value list = list_of(element);
    while (list.parts.size() < type.size / element.size)
      list.parts.push_back({Kind::kCapture, 0, draft_.declare(element)});
    return list;
  }
  if (type.size != 0) return {Kind::kBuffer, type.size};
  constexpr std::array<size_t, 12> kSizes{0, 1, 4, 8, 16, 32, 128, 128, 256, 4096, 5000, 100000};
  return {Kind::kBuffer, element.size != 0 ? element.size * dice_.below(6) : dice_.pick(kSizes)};
}

Value Generator::memory(const Type& type) {
  if (type.kind == Type::Kind::kText) return text(type);
  if (type.kind == Type::Kind::kUnion) return value(*dice_.pick(type.fields).type);
  if (type.kind == Type::Kind::kArray) {
    return array(*type.inner, type.count != 0     ? type.count
                              : dice_.percent(50) ? 1
                                                  : dice_.below(4));
  }
  Value made{.kind = Kind::kStruct, .type = program::catalog().find_type(type.name)};
  // Large structs are mostly refused unless most of their fields are left alone.
  const size_t chance = type.fields.size() > 6 ? 65 : 95;
  for (const describe::Field& field : type.fields) {
    made.parts.push_back(dice_.percent(chance) ? value(*field.type)
                                               : Value::usual_for(*field.type));
  }
  return made;
}

Value Generator::array(const Type& element, size_t count) {
  Value list = list_of(element);
  while (list.parts.size() < count) list.parts.push_back(value(element));
  if (element.kind == Type::Kind::kPointer) list.parts.emplace_back();
  return list;
}

Value Generator::text(const Type& type) {
  if (type.name == "path") return text_of(path());
  std::string bytes(dice_.below((type.size != 0 ? type.size : 24) + 1), '\0');
  for (char& byte : bytes) byte = static_cast<char>(dice_.below(dice_.percent(70) ? 128 : 256));
  return text_of(std::move(bytes));
}

std::string Generator::path() {
  std::vector<const std::string*> used;
  for (const program::Call& call : draft_.calls) {
    for (const Value& argument : call.arguments) {
      if (argument.text.find('/') != std::string::npos) used.push_back(&argument.text);
    }
  }
  if (!used.empty() && dice_.percent(65)) return path_near(*dice_.pick(used), dice_);
  if (dice_.percent(15)) return some_special_file(dice_);
  return dice_.percent(20) ? some_directory(dice_) : some_file(dice_);
}

}  // namespace cordon::fuzz
