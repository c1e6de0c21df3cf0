// Reads git's index, of versions 2 to 4, which a guest may have written.
#pragma once

#include <cstdint>
#include <string_view>

#include "platform/base/function_ref.h"

namespace cordon::layer {

// What is staged at a path. The rest of an entry only says what the file last looked like.
struct IndexEntry {
  std::string_view path;
  std::string_view mode;
  std::string_view object;  // Its id, and then the stage and other flags.
};

// Visits nothing, and returns false, if `bytes` is no index.
bool read_index(std::string_view bytes, FunctionRef<void(const IndexEntry&)> visit);

}  // namespace cordon::layer
