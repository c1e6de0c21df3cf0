// What this host offers, for `cordon doctor`. Each tries the real thing in a child process, and a
// failure names the cause and the cure. See also landlock_abi() in landlock.h.
#pragma once

#include "platform/base/result.h"

namespace cordon::jail {

// All the namespaces of a Cell, with its empty root. A sandbox needs these or Landlock.
Outcome<void> probe_namespaces();
// A sandbox needs both of these.
Outcome<void> probe_seccomp();
Outcome<void> probe_child_memory_access();

}  // namespace cordon::jail
