#pragma once

#include "platform/jail/seccomp.h"

namespace cordon::sandbox {

// Compiled from sentry_policy.cpp.
extern const jail::Program kSentryFilter;
// Compiled from kvm_sentry_policy.cpp. Its placeholder is the process's own id.
extern const jail::Program kKvmSentryFilter;

}  // namespace cordon::sandbox
