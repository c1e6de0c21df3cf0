#pragma once

#include <iterator>

#include "tools/fuzz/machine/split_mix.h"

namespace cordon::fuzz {

class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(seed) {}

  uint64_t bits() { return split_mix(state_); }
  // `limit` is not 0.
  size_t below(size_t limit) { return bits() % limit; }
  bool percent(size_t chance) { return below(100) < chance; }
  // `things` is not empty.
  template <class Things>
  auto& pick(Things& things) {
    return things[below(std::size(things))];
  }

 private:
  uint64_t state_;
};

}  // namespace cordon::fuzz
