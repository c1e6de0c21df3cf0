#pragma once

#include "platform/base/result.h"
#include "tools/cordon/sandbox/sandbox.h"

namespace cordon::cli {

// Starts a sandbox on that tier, and runs `cordon --version` in it, which needs no other file.
Outcome<void> try_isolation(sandbox::Isolation isolation);

// Waits for the one command of a sandbox, which a failure calls `name`.
Outcome<void> await_success(sandbox::Sandbox& sandbox, std::string_view name,
                            std::optional<int> seconds);

}  // namespace cordon::cli
