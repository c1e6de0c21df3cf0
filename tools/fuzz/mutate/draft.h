// A program that is being changed. Until `finish`, calls may use variables that nothing sets.
#pragma once

#include "platform/base/function_ref.h"
#include "tools/fuzz/mutate/dice.h"
#include "tools/fuzz/program/program.h"

namespace cordon::fuzz {

using Task = std::optional<program::Variable>;

// A value, and the type that its place has.
struct Node {
  program::Value* value;
  const describe::Type* type;
};

// Every value in the arguments of `call`, outermost first.
std::vector<Node> nodes_of(program::Call& call);

class Draft {
 public:
  std::vector<program::Call> calls;

  // Copies the calls of `other` to `position`, with variables of their own. Those of its first task
  // become `task`'s.
  void insert(size_t position, program::Program other, Task task = {});
  program::Variable declare(const describe::Type& sort);
  [[nodiscard]] const describe::Type& sort_of(program::Variable variable) const {
    return *sorts_[variable];
  }

  // Among what the calls before `position` set.
  [[nodiscard]] std::vector<program::Variable> variables(size_t position,
                                                         const describe::Type& sort) const;
  [[nodiscard]] std::vector<Task> tasks(size_t position) const;

  // Mends what refers to nothing, keeps within the limits, and names variables for their sorts.
  program::Program finish(Dice& dice) &&;

 private:
  std::vector<const describe::Type*> sorts_;  // Of resource, for each variable.
};

}  // namespace cordon::fuzz
