// Runs a script on the host's own kernel, in a jail.
//
// The jail is new user, mount, pid, network, IPC, UTS and cgroup namespaces. Its root is a small
// tmpfs, with a /proc of its own processes and a devpts of its own. All that it has of the host's
// is read-only mounts of six devices: null, zero, full, random, urandom and tty. On the host it is
// the caller, or nobody in place of root. It runs under conditions.h and linux_policy.cpp.
#pragma once

#include "tools/cordon/replay/trace.h"

namespace cordon::replay {

// Call it while this process has one thread. `is_root` is whether the caller was root before it
// entered any user namespace of its own. A failure means that nothing ran.
Outcome<Trace> run_on_linux(const Script& script, bool is_root);

}  // namespace cordon::replay
