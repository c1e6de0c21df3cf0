// How the launcher names its roles. The first handle of each is a Channel, on which the first
// message is its configuration.
#pragma once

#include "platform/jail/role.h"

namespace cordon::sandbox {

inline constexpr const char* kSentryRole = "cordon-sentry";
inline constexpr const char* kKvmSentryRole = "cordon-kvm-sentry";
inline constexpr const char* kMonitorRole = "cordon-monitor";
// The monitor starts this one, inside its VM.
inline constexpr const char* kMicrovmSentryRole = "cordon-microvm-sentry";
inline constexpr const char* kGoferRole = "cordon-gofer";
inline constexpr const char* kGatewayRole = "cordon-gateway";

// For kKvmSentryRole and kMonitorRole: /dev/kvm.
inline constexpr int kDeviceHandle = jail::kFirstHandle + 1;

}  // namespace cordon::sandbox
