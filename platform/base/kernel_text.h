// Reading and writing the host's small text files in /proc and /sys. Not for a confined role.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "platform/base/result.h"

namespace cordon::host {

Result<std::string> read_text(const std::string& path);
// In one call. Allocates nothing.
Result<void> write_text(const char* path, std::string_view text);

// What follows `key` and any blanks on the first line that starts with it, up to the line's end.
std::optional<std::string_view> field_of(std::string_view text, std::string_view key);
// The number that such a field starts with, or 0.
uint64_t number_of(std::string_view text, std::string_view key);

}  // namespace cordon::host
