// How the launcher names its roles. Each gets one handle: a Channel, on which the first message is
// its configuration.
#pragma once

namespace cordon::sandbox {

inline constexpr const char* kSentryRole = "cordon-sentry";
inline constexpr const char* kGoferRole = "cordon-gofer";

}  // namespace cordon::sandbox
