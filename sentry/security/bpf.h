// The part of classic BPF that seccomp allows.
#pragma once

#include <span>

#include "sentry/abi/filter.h"

namespace cordon::sentry::bpf {

// Whether every path through `program` is safe to run, and ends by returning.
bool is_valid(std::span<const FilterInstruction> program);
// `program` is valid. Jumps go only forward, so this takes at most one step for each instruction.
uint32_t run(std::span<const FilterInstruction> program, const FilteredCall& call);

}  // namespace cordon::sentry::bpf
