#pragma once

#include "platform/jail/seccomp.h"

namespace cordon::platform::seccomp {

// Compiled from policies/. The control thread's takes the sentry's pid.
extern const jail::Program kControlThreadFilter;
extern const jail::Program kGuestThreadFilter;

}  // namespace cordon::platform::seccomp
