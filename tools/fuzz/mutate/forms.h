// The calls that the generator picks from: everything that the syscall table implements.
#pragma once

#include <span>

#include "tools/fuzz/program/program.h"

namespace cordon::fuzz {

struct Form {
  const describe::Call* call;
  const describe::Signature* signature;
};

// In these a form comes as often as it should be picked. A sub-table counts for more than one call,
// but for less than its rows would.
std::span<const Form> all_forms();
// Those with a parameter that a resource of this sort suits, or that points to a path.
std::span<const Form> forms_that_take(const describe::Type& sort);
std::span<const Form> forms_that_give(const describe::Type& sort);

}  // namespace cordon::fuzz
