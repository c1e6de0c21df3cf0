// What the launcher does to a layer before and after a sandbox uses it.
#pragma once

#include "tools/cordon/layer/layer.h"

namespace cordon::layer {

// Returns the name that each of `trees` has in the layer's `trees_path`.
Outcome<std::vector<std::string>> begin_run(Layer& layer, const std::vector<StoredTree>& trees);

// Once the sandbox has gone. If the launcher is killed first, whoever next writes to the layer
// does this.
Outcome<void> end_run(Layer& layer);

}  // namespace cordon::layer
