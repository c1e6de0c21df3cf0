#pragma once

#include <string>
#include <string_view>

namespace cordon::fuzz {

// These take and give programs as text. What does not parse counts as empty. The result is no
// longer than `max_size`.
std::string mutate(std::string_view text, uint64_t seed, size_t max_size);
std::string cross(std::string_view first, std::string_view second, uint64_t seed, size_t max_size);

}  // namespace cordon::fuzz
