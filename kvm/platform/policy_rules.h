// The host calls of the KVM platform, for the policy of a process that holds one. Placeholder 0 is
// that process's own id.
#pragma once

#include <signal.h>
#include <sys/mman.h>

#include <linux/kvm.h>
#include <linux/membarrier.h>

#include "platform/jail/policy.h"

namespace cordon::kvm {

inline std::vector<jail::Rule> policy_rules() {
  using jail::allow;
  using jail::arg;
  const auto request = [](uint64_t number) { return arg(1).is_int(static_cast<int64_t>(number)); };
  return {
      allow(SYS_ioctl, {request(KVM_RUN), arg(2).is(0)}, "Runs a vCPU."),
      allow(SYS_clock_gettime, "Reads a thread's CPU time, and clocks that the vDSO lacks."),
  };
}

}  // namespace cordon::kvm
