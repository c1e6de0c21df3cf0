#pragma once

#include <string>
#include <string_view>

namespace cordon::layer {

// The hunks of a unified diff, with three lines of context. They are the shortest unless the texts
// differ in thousands of lines, so that no text can make this slow.
std::string unified_hunks(std::string_view before, std::string_view after);

}  // namespace cordon::layer
