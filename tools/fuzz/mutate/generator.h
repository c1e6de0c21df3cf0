// Makes calls and values from their descriptions. Most are valid, and some are not.
#pragma once

#include "tools/fuzz/mutate/draft.h"

namespace cordon::fuzz {

class Generator {
 public:
  // What it makes is for `task`, at `position`. Calls that make what is needed are inserted there.
  Generator(Draft& draft, Dice& dice, size_t position, Task task)
      : draft_(draft), dice_(dice), position_(position), task_(task) {}

  // Each of these inserts, and moves on.
  void add_any_call();
  void add_call_that_takes(program::Variable variable);
  // As close does a descriptor.
  void add_call_that_ends(program::Variable variable);
  void add_call_on_paths();
  void add_recipe(const program::Program& recipe);

  program::Value value(const describe::Type& type);
  [[nodiscard]] size_t position() const { return position_; }

 private:
  using Type = describe::Type;
  using Value = program::Value;

  void add_call(const describe::Call& call, const describe::Signature& signature);
  Value integer(const Type& type);
  uint64_t flags(const Type& type);
  Value resource(const Type& sort);
  Value stand_in(const Type& sort);
  void provide(const Type& sort);
  Value pointer(const Type& type);
  Value output(const Type& type);
  Value memory(const Type& type);
  Value text(const Type& type);
  Value array(const Type& element, size_t count);
  std::string path();

  Draft& draft_;
  Dice& dice_;
  size_t position_;
  Task task_;
  int depth_ = 0;  // Of calls made for the sake of others.
  std::optional<program::Variable> favourite_;
};

uint64_t odd_number(Dice& dice);

}  // namespace cordon::fuzz
