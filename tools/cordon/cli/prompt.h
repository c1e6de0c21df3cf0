// Asks the user a question that the guest must not be able to answer.
#pragma once

#include <string_view>

#include "netstack/gateway/policy/config.h"
#include "platform/base/function_ref.h"

namespace cordon::cli {

// On the controlling terminal. The caller sees to it that nothing of the sandbox's reads or writes
// that meanwhile. Fails if there is no such terminal or it is another job's. Gives up, with kNo,
// when a signal is waiting or the question is no longer `relevant`.
Outcome<gateway::Answer> ask_user(std::string_view question, FunctionRef<bool()> relevant);

}  // namespace cordon::cli
