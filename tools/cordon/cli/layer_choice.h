// Which layer, and which of its paths, the operands of diff, apply and discard mean.
#pragma once

#include "tools/cordon/cli/host_view.h"
#include "tools/cordon/layer/shelf.h"

namespace cordon::cli {

struct LayerChoice {
  layer::Layer layer;
  std::vector<std::string> paths;  // Relative to the workspace.
  bool is_on_shelf = false;
  std::vector<std::string> older;  // If none was named: the others that might have been meant.
};

// The first operand is the layer, if it is one. Otherwise that is the newest on the shelf for the
// current directory, and if there is none, a line has told the user so.
Outcome<std::optional<LayerChoice>> choose_layer(std::span<const std::string> operands,
                                                 layer::Layer::Access access, const HostView& host);

// If the sandbox has changed the git directory of a linked work tree, says so and returns true.
Outcome<bool> tell_of_commits(const layer::Layer& layer);

}  // namespace cordon::cli
