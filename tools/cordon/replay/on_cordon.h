// Runs a script in a sandbox of its own.
#pragma once

#include "tools/cordon/replay/trace.h"
#include "tools/cordon/sandbox/isolation.h"

namespace cordon::replay {

// Its host files are in a new directory of `scratch`. A failure means that nothing ran.
Outcome<Trace> run_on_cordon(const Script& script, sandbox::Isolation isolation,
                             const std::string& scratch);

}  // namespace cordon::replay
