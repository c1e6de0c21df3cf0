// What can be told of a call before it is made.
#pragma once

#include "platform/base/function_ref.h"
#include "tools/fuzz/program/program.h"

namespace cordon::program {

// Shows `see` each argument and each part of one, with the type of its place if that has one.
void visit_values(const Call& call, FunctionRef<void(const Value&, const describe::Type*)> see);

// Whether `test` holds for any of the call's strings.
bool has_text(const Call& call, FunctionRef<bool(std::string_view)> test);

// The call's own timeout in milliseconds, if it is short enough to be waited for in real time.
// Otherwise 0.
int short_timeout(const Call& call);

// Whether it has a pause, a failure or an event that only the fuzzer's machine can cause.
bool needs_fuzzer(const Call& call);

}  // namespace cordon::program
