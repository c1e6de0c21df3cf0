// What `cordon diff` does with a layer, and what it promises.
#pragma once

#include "tools/cordon/layer/layer.h"

namespace cordon::fuzz {

// Lists, sums up and makes a patch of each tree's changes. Unless the rules are the world's own,
// nothing is known to be secret.
void review(const layer::Layer& layer, bool has_own_rules);

// That the hunks between two texts turn the one into the other.
void check_hunks(std::string_view before, std::string_view after);

}  // namespace cordon::fuzz
