#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace cordon::sandbox {

// In order of number, in lower case and without "cap_".
std::vector<std::string_view> capability_names();
// The set with only that capability. The name may be in either case, with or without "CAP_".
std::optional<uint64_t> capability_named(std::string_view name);

}  // namespace cordon::sandbox
