// The host calls of the KVM platform, for the policy of a process that holds one. Placeholder 0 is
// that process's own id.
#pragma once

#include <signal.h>
#include <sys/mman.h>

#include <linux/membarrier.h>

#include "kvm/vm/layout.h"
#include "kvm/vm/requests.h"
#include "platform/jail/policy.h"

namespace cordon::kvm {

inline std::vector<jail::Rule> policy_rules() {
  using jail::allow;
  using jail::arg;
  const auto request = [](uint64_t number) { return arg(1).is_int(static_cast<int64_t>(number)); };
  constexpr uint64_t kData = PROT_READ | PROT_WRITE;
  constexpr int kBlank = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
  constexpr uint64_t kLastVcpu = MAX_VCPUS - 1;
  return {
      allow(SYS_ioctl, {request(KVM_RUN), arg(2).is(0)}, "Runs a vCPU."),
      allow(SYS_clock_gettime, "Reads a thread's CPU time, and clocks that the vDSO lacks."),
      allow(SYS_tgkill, {arg(0).is_placeholder(0), arg(2).is_int(SIGURG)},
            "Brings one of this process's own threads out of the VM."),
      allow(SYS_rt_sigreturn, "Returns from that signal, and from a fault on a truncated file."),
      allow(SYS_ioctl, {request(kGetXsave)}, "Saves a guest thread's vector registers."),
      allow(SYS_ioctl, {request(kSetXsave)}, "Loads them."),
      allow(SYS_mmap, {arg(2).only(kData), arg(3).is_int(MAP_SHARED)},
            "Tries whether a file can be mapped, and maps the page that KVM has for a vCPU."),
      allow(SYS_mmap, {arg(2).only(kData), arg(3).is_int(MAP_SHARED | MAP_FIXED)},
            "Puts part of a file in the VM's memory. Never executable on the host."),
      allow(SYS_mmap, {arg(2).is_int(PROT_NONE), arg(3).is_int(kBlank)}, "Takes it out again."),
      allow(SYS_madvise, {arg(2).is_int(MADV_POPULATE_WRITE)},
            "Brings in memory that the guest is about to use."),
      allow(SYS_mincore, "Asks whether a page of the VM's memory is in use."),
      allow(SYS_ioctl, {request(KVM_SET_USER_MEMORY_REGION)}, "Gives the VM more memory."),
      allow(SYS_madvise, {arg(2).is_int(MADV_NOHUGEPAGE)}, "Lets that be freed page by page."),
      allow(SYS_ioctl, {request(KVM_CREATE_VCPU), arg(2).at_most(kLastVcpu)},
            "Adds a vCPU, when more guest threads run."),
      allow(SYS_ioctl, {request(kSetCpuid)}, "Tells a new vCPU its features."),
      allow(SYS_ioctl, {request(KVM_SET_XCRS)}, "Turns on its vector registers."),
      allow(SYS_ioctl, {request(kSetMsrs)}, "Says where its syscalls go."),
      allow(SYS_ioctl, {request(KVM_SET_DEVICE_ATTR)}, "Gives it the host's time-stamp counter."),
      allow(SYS_getpid, "The address for a vCPU's signal."),
      allow(SYS_gettid, "The rest of that address."),
      allow(SYS_membarrier, {arg(0).is_int(MEMBARRIER_CMD_PRIVATE_EXPEDITED), arg(1).is_int(0)},
            "Orders memory among guest threads."),
  };
}

}  // namespace cordon::kvm
