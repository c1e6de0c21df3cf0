#pragma once

#include "tools/cordon/layer/changes.h"

namespace cordon::layer {

// The change as git would show it, under this name, which is quoted as git does. The lines of the
// file are as they stand. Empty for what such a diff cannot say, as of a directory.
Result<std::string> patch_for(const View& view, const Change& change, const std::string& name);

}  // namespace cordon::layer
