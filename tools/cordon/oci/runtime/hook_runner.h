// Each of these gives its hooks `state` on stdin, and stops at the first that fails.
#pragma once

#include "tools/cordon/oci/runtime/context.h"

namespace cordon::oci {

struct HookRun {
  const char* kind;  // As config.json has it.
  const std::vector<Hook>& hooks;
  const Entry& entry;
  Status status;
};

// In the bundle. If `joins_network`, in the namespaces of the container's process.
Outcome<void> run_on_host(const HookRun& run, bool joins_network = false);
// In the container, as its first command's user.
Outcome<void> run_inside(Context& context, const HookRun& run);

}  // namespace cordon::oci
