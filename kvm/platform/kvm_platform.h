// The platform that runs guest code in ring 3 of a VM.
#pragma once

#include <memory>

#include "platform/base/result.h"
#include "platform/base/unique_fd.h"
#include "platform/platform.h"

namespace cordon::kvm {

class VmPlatform : public platform::Platform {
 public:
  // For a sentry inside the VM. Guests cannot use up its memory, or keep it from running.
  virtual Result<std::unique_ptr<platform::AddressSpace>> create_kernel_space() = 0;
};

struct Backend {
  std::unique_ptr<VmPlatform> platform;
  std::unique_ptr<platform::Host> host;  // Its clocks are those of the platform's vDSO.
};

// How many descriptors the platform may hold, in a process whose hard limit is `limit`.
uint64_t descriptors_taken(uint64_t limit);

// Makes a VM, and closes `device`, which is /dev/kvm. It installs handlers for SIGBUS and SIGURG,
// and unblocks both in this thread, from which every thread that uses the platform must descend.
// From then on the platform makes only the host calls in policy_rules.h, and the C library's.
//
// Any sequence of changes inside the guest range is safe, whether or not it makes sense.
Outcome<Backend> create_backend(UniqueFd device);

}  // namespace cordon::kvm
