// The main functions of the roles that hold a sentry. Each tells the launcher, on `channel`, why it
// cannot start.
#pragma once

#include "platform/base/channel.h"

namespace cordon::sandbox {

[[noreturn]] void run_seccomp_sentry(Channel channel);
[[noreturn]] void run_kvm_sentry(Channel channel);
[[noreturn]] void run_monitor(Channel channel);
[[noreturn]] void run_microvm_sentry(Channel channel);

}  // namespace cordon::sandbox
