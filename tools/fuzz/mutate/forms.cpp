#include "tools/fuzz/mutate/forms.h"

#include <algorithm>
#include <cmath>

namespace cordon::fuzz {
namespace {

using describe::Type;

template <class Test>
std::vector<Form> forms_where(Test test) {
  constexpr double kWeight = 12;
  std::vector<Form> forms;
  for (const auto& [number, call] : program::catalog().calls()) {
    const auto add = [&, &call = call](const describe::Signature& signature, double weight) {
      if (test(signature))
        forms.insert(forms.end(), static_cast<size_t>(std::ceil(weight)), {&call, &signature});
    };
    if (!call.is_implemented) continue;
    add(call.usual, number == program::kOutside ? 4 * kWeight : kWeight);
    for (const describe::Signature& variant : call.variants) {
      add(variant, kWeight / std::sqrt(call.variants.size()));
    }
  }
  return forms;
}

template <class Test>
std::span<const Form> remembered(std::map<std::string, std::vector<Form>>& memory, const Type& sort,
                                 Test test) {
  const auto [entry, is_new] = memory.try_emplace(sort.name);
  if (is_new) entry->second = forms_where(test);
  return entry->second;
}

}  // namespace

std::span<const Form> all_forms() {
  static const auto kForms = forms_where([](const describe::Signature& /*any*/) { return true; });
  return kForms;
}

std::span<const Form> forms_that_take(const Type& sort) {
  static std::map<std::string, std::vector<Form>> memory;
  return remembered(memory, sort, [&](const describe::Signature& signature) {
    return std::any_of(signature.parameters.begin(), signature.parameters.end(),
                       [&](const describe::Field& parameter) {
                         const Type& type = *parameter.type;
                         if (type.kind == Type::Kind::kPointer)
                           return sort.kind == Type::Kind::kText && type.inner == &sort;
                         return type.meaning == Type::Meaning::kResource && sort.is_sort_of(type);
                       });
  });
}

std::span<const Form> forms_that_give(const Type& sort) {
  static std::map<std::string, std::vector<Form>> memory;
  return remembered(memory, sort, [&](const describe::Signature& signature) {
    // This also looks through pointers and arrays.
    return signature.result->is_sort_of(sort) ||
           std::any_of(signature.parameters.begin(), signature.parameters.end(),
                       [&](const describe::Field& parameter) {
                         return parameter.type->direction == Type::Direction::kOut &&
                                parameter.type->is_sort_of(sort);
                       });
  });
}

}  // namespace cordon::fuzz
