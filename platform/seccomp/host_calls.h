// The arguments of stubs' host calls that both the orders and the filters spell out.
#pragma once

#include <sched.h>
#include <signal.h>

#include <cstdint>

namespace cordon::platform::seccomp {

// Sharing the sentry's descriptors lets an order name a file to map. A guest thread is a process,
// so that it can be killed alone.
inline constexpr uint64_t kForkFlags = CLONE_FILES | CLONE_FS | CLONE_PARENT | CLONE_PIDFD;
inline constexpr uint64_t kThreadFlags = kForkFlags | CLONE_VM;

inline constexpr int kFaultSignals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};

}  // namespace cordon::platform::seccomp
