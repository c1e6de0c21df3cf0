// What seccomp and Landlock take from the guest.
#pragma once

#include <array>

#include "sentry/abi/types.h"

namespace cordon::sentry {

struct FilterInstruction {
  uint16_t code;
  uint8_t if_true;
  uint8_t if_false;
  uint32_t operand;
};
static_assert(sizeof(FilterInstruction) == 8);

struct FilterProgram {
  uint16_t count;
  std::array<uint16_t, 3> padding;
  Address instructions;
};
static_assert(sizeof(FilterProgram) == 16);

// What a filter is shown.
struct FilteredCall {
  int32_t number;
  uint32_t architecture;
  uint64_t instruction_pointer;
  std::array<uint64_t, 6> arguments;
};
static_assert(sizeof(FilteredCall) == 64);

// The rights that a ruleset is about.
struct LandlockRuleset {
  uint64_t files;
  uint64_t ports;
  uint64_t scopes;
};

// It is packed, so its rights are not aligned.
struct LandlockPathRule {
  std::array<uint32_t, 2> rights;
  Fd parent;
};
static_assert(sizeof(LandlockPathRule) == 12);

struct LandlockPortRule {
  uint64_t rights;
  uint64_t port;
};

}  // namespace cordon::sentry
