// How the launcher names its roles. The first handle of each is a Channel, on which the first
// message is its configuration.
#pragma once

namespace cordon::sandbox {

inline constexpr const char* kSentryRole = "cordon-sentry";
inline constexpr const char* kGoferRole = "cordon-gofer";
inline constexpr const char* kGatewayRole = "cordon-gateway";

}  // namespace cordon::sandbox
