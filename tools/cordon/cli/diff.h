#pragma once

#include <functional>

#include "tools/cordon/cli/command_line.h"
#include "tools/cordon/layer/layer.h"

namespace cordon::cli {

// What `cordon diff` prints, in pieces. `paths` take the place of the command's operands, and are
// relative to the workspace.
using DiffWriter = std::function<Outcome<void>(const std::string&)>;
Outcome<void> write_diff(const DiffCommand& command, const layer::Layer& layer,
                         const std::vector<std::string>& paths, const DiffWriter& write);

}  // namespace cordon::cli
