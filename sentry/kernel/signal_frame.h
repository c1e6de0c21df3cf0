// The frames that signal handlers run on, and the alternate stack that may hold them.
#pragma once

#include "platform/base/cpu_state.h"
#include "sentry/abi/signal.h"

namespace cordon::sentry {

class Task;

// Saves the task's state on its stack, and points it at the handler. On failure nothing has
// changed.
Result<void> push_signal_frame(Task& task, const SignalInfo& info, const SignalAction& action);
// For rt_sigreturn. On failure the task's state is spoiled.
Result<void> pop_signal_frame(Task& task);
// Takes registers that the guest has chosen, but for the flags and the privilege that it may not.
void set_registers(Task& task, Registers wanted);

// As sigaltstack reports and sets it.
SignalStack get_signal_stack(const Task& task);
Result<void> set_signal_stack(Task& task, const SignalStack& stack);

// The most stack that a frame takes, for AT_MINSIGSTKSZ.
uint64_t signal_frame_size(const Task& task);

}  // namespace cordon::sentry
