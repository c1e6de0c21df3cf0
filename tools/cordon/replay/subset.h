// Which calls a replay makes.
#pragma once

#include "platform/jail/seccomp.h"
#include "tools/cordon/replay/trace.h"

namespace cordon::replay {

// Compiled from linux_policy.cpp.
extern const jail::Program kLinuxFilter;

// A comparison keeps only the calls that are safe on Linux, and that its jail does not distort.
// It fails as lay_out does.
Outcome<Script> prepare(program::Program program, bool is_for_comparison);

}  // namespace cordon::replay
