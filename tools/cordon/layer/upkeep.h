// Changes to how a layer stores a tree, which leave what the guest would find as it is. Each may be
// interrupted at any point.
#pragma once

#include "tools/cordon/layer/changes.h"

namespace cordon::layer {

// A file or directory that the guest has moved is still stored at its old place on the host. This
// copies each into the layer, so that the old place may change.
Outcome<void> settle_moves(const View& view);

// Drops what the host now has as well, so that the host's later edits show through. `changes` is
// all that still differs. Moves must have been settled.
Result<void> prune(const View& view, const std::vector<Change>& changes);

}  // namespace cordon::layer
