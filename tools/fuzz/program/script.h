// A program with its memory laid out: what is left for a guest to do is to copy bytes and to call.
//
// Steps start in order. Each starts when the one before has returned or blocked; one that has
// blocked stays so while others go on. If its own task is due again, time passes for it, then it is
// sent kImpatienceSignal, and if it still has not returned the new step is skipped. So is one whose
// task has died or never was. A task that has exec'd the guest again goes on with its next step.
#pragma once

#include <array>

#include "tools/fuzz/program/program.h"

namespace cordon::program {

struct Operand {
  uint64_t constant = 0;
  std::optional<Variable> variable;  // Its value is added.
};

// An integer in a step's data that comes from a variable, or goes to one.
struct Slot {
  Address address;
  const describe::Type* type;  // For its size and its sign.
  Operand operand;
};

// Memory that the call is expected to write.
struct Output {
  Range range;
  const describe::Type* type;  // What the description says is there.
};

struct Step {
  int32_t number = 0;  // A syscall's, or an Action.
  uint32_t task = 0;
  uint32_t new_task = 0;  // If not 0, the child that it makes is this one.
  std::array<Operand, 6> arguments;
  Address data_address;  // Written before the call. No other step uses the same memory.
  std::vector<std::byte> data;
  std::vector<Slot> inputs;    // Written over the data.
  std::vector<Slot> captures;  // Read after a call that has succeeded.
  std::vector<Output> outputs;
  std::optional<Variable> result;  // Set to what the call returns, or to minus its error.
  Meddling meddling;
};

// A step for each call. Past a limit of guest.h, the failure starts with "line N: ".
Outcome<std::vector<Step>> lay_out(const Program& program);

}  // namespace cordon::program
