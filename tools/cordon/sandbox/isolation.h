// The tiers of isolation.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "platform/base/result.h"

namespace cordon::sandbox {

// In order of strength.
enum class Isolation : uint8_t { kSeccomp, kKvm, kMicrovm };

inline constexpr std::array kIsolations{Isolation::kSeccomp, Isolation::kKvm, Isolation::kMicrovm};

// As in --isolation.
std::string_view name_of(Isolation isolation);
Outcome<Isolation> parse_isolation(std::string_view word);

Failure cannot_start(Isolation isolation, const Failure& reason);

// The host process that holds the sentry, for messages: "sentry" or "monitor".
std::string_view holder_of_sentry(Isolation isolation);

// How many descriptors that process can spare for the sentry, if it may have `limit` in all.
uint64_t descriptors_for_sentry(Isolation isolation, uint64_t limit);

}  // namespace cordon::sandbox
