#pragma once

#include "platform/base/result.h"

namespace cordon::image {

// Moves the files of an unpacked layer onto the tree of those below it, and obeys its whiteouts.
// It follows no symbolic link in either. Nothing else may be using them.
Result<void> stack_layer(int layer, int tree);

}  // namespace cordon::image
