// A good use of every monitor call, for tests to spoil one argument at a time.
#pragma once

#include "tests/microvm/harness.h"

namespace cordon::microvm::test {

struct Argument {
  enum class Type {
    kNumber,  // Any is taken.
    kFile,
    kSpace,
    kContext,
    kAnyHandle,
    kInput,    // The address of `extent` bytes that the monitor reads,
    kOutput,   // or writes,
    kName,     // or need not touch.
    kBounded,  // At most `extent`.
  };

  Type type;
  uint64_t good;
  uint64_t extent = 0;
  bool is_aligned = false;
};

struct Sample {
  std::string name;
  Call call;
  std::vector<Argument> arguments;
  // Whether the good call returns at once, and leaves it good.
  bool can_repeat = true;

  [[nodiscard]] Arguments good() const;
};

struct Samples {
  explicit Samples(Vm& vm);

  Handle file;
  Vm::Guest guest;
  std::vector<Sample> all;

 private:
  UniqueFd peer_;
};

}  // namespace cordon::microvm::test
