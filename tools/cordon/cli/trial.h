#pragma once

#include "platform/base/result.h"
#include "tools/cordon/sandbox/isolation.h"

namespace cordon::cli {

// Starts a sandbox on that tier, and runs `cordon --version` in it, which needs no other file.
Outcome<void> try_isolation(sandbox::Isolation isolation);

}  // namespace cordon::cli
