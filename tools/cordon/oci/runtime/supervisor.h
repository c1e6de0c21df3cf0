// The life of the process that stands for a container.
#pragma once

#include "tools/cordon/oci/runtime/deputy.h"
#include "tools/cordon/oci/runtime/placement.h"

namespace cordon::oci {

// It reports once it is in the container's cgroup and network, which is when hooks run, and takes
// over once the command waits for `start`. It is the launcher of a new sandbox, or else only a
// proxy for its container in another's. Returns the command's status.
Outcome<int> supervise(Context& context, Principal& principal, Entry& entry, Config config,
                       const Placement& placement, const Attachment& attachment);

}  // namespace cordon::oci
