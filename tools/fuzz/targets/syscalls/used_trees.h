#pragma once

#include "tools/fuzz/program/program.h"

namespace cordon::fuzz {

// The trees, such as /proc, that a program could have a use for. It must outlive this.
class UsedTrees {
 public:
  explicit UsedTrees(const program::Program& program);

  [[nodiscard]] bool has(std::string_view tree) const;

 private:
  void add_names(const program::Value& value);
  void add_needs(const program::Call& outside);

  bool has_all_ = false;
  std::vector<std::string_view> names_;
};

}  // namespace cordon::fuzz
