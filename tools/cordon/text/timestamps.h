// Times of day, as the time since 1970 and as RFC 3339 writes them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "platform/base/duration.h"

namespace cordon {

Duration time_of_day();
// In UTC, with so many digits of the second's fraction, from 1 to 9.
std::string format_time(Duration time, size_t digits = 3);
std::optional<Duration> parse_time(std::string_view text);

}  // namespace cordon
