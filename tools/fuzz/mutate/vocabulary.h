// What the generator knows beyond the descriptions. None of it is needed for a call to be fuzzed;
// it makes more calls succeed.
#pragma once

#include <span>

#include "tools/fuzz/program/program.h"

namespace cordon::fuzz {

// Values that suit the type of this name. Perhaps none.
std::span<const program::Value> usual_values(std::string_view type_name);

// Short programs that set something up. A variable is named for its sort of resource, with a
// number. The texts "$file", "$directory" and "$special" stand for some such path.
std::span<const program::Program> recipes();

// Everything below /dev, /proc and /sys, as a guest finds it.
std::span<const std::string> special_paths();

}  // namespace cordon::fuzz
