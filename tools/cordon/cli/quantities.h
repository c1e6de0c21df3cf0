// Sizes, times and counts, as people type them. A failure leaves it to the caller to name the
// option.
#pragma once

#include <string>

#include "platform/base/duration.h"
#include "platform/base/result.h"

namespace cordon::cli {

// 512m, 512MiB or 1.5G. As in Docker, every unit is a power of 1024, and none means bytes.
Outcome<uint64_t> parse_size(std::string_view text, uint64_t least);
// 90s, 2m, 1h30m or 500ms. No unit means seconds.
Outcome<Duration> parse_duration(std::string_view text);
// 2 or 0.5, in thousandths.
Outcome<uint64_t> parse_cpus(std::string_view text);
Outcome<uint32_t> parse_task_count(std::string_view text);

std::string spell_size(uint64_t size);
std::string spell_duration(Duration time);

}  // namespace cordon::cli
