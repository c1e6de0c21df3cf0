// The default platform: guest code runs in stub processes, where seccomp traps every syscall.
#pragma once

#include <memory>
#include <vector>

#include "platform/platform.h"

namespace cordon::platform::seccomp {

// Where this process has the host's vDSO and the pages that it reads. The guest's vDSO reads the
// clocks through it.
struct HostVdso {
  std::vector<Range> mappings;  // In order of address.
  Address clock_gettime;        // Null if there is no vDSO.

  // Reads /proc/self/maps, so call it before giving up the file system.
  static HostVdso locate();
};

// Starts the thread that is parent to all stubs, and the template that they descend from. Stubs
// inherit this process's namespaces, Landlock domain and descriptor table, and have filters of
// their own. So call it on the only thread, after those are in place and before the sentry's filter
// (which must cover every thread) and any hostile input. It blocks all signals in this process.
Outcome<std::unique_ptr<Platform>> create_platform(const HostVdso& vdso);

}  // namespace cordon::platform::seccomp
