#pragma once

#include "tools/cordon/cli/options.h"
#include "tools/cordon/cli/parser.h"

namespace cordon::cli {

// Each option of `cordon do` that a policy file can hold too. `options` must outlast `parser`.
void add_sandbox_options(Parser& parser, SandboxOptions& options);

}  // namespace cordon::cli
