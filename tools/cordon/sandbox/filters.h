#pragma once

#include "platform/jail/seccomp.h"

namespace cordon::sandbox {

// Compiled from sentry_policy.cpp.
extern const jail::Program kSentryFilter;

}  // namespace cordon::sandbox
