// What `cordon apply` promises of the workspace.
#pragma once

#include <set>

#include "tools/cordon/layer/apply.h"

namespace cordon::fuzz {

// Applies a layer whose rules are the world's own. `edits` are files that the host has written
// since the last run.
void apply_and_check(int scratch, layer::Layer& layer, const layer::Consent& consent,
                     const std::set<std::string>& edits);

}  // namespace cordon::fuzz
