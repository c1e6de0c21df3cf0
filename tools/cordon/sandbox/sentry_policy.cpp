// What the sentry of the seccomp platform may ask of the host. Anything else kills it.
//
// To the common rules it adds only what reaches its own stubs, and it cannot signal by number.
#include <linux/membarrier.h>

#include "platform/jail/common_rules.h"

namespace cordon::jail {
namespace {

// Newer than the system's headers.
constexpr uint32_t kPidfdGetInfo = 0xc040ff0b;

std::vector<Rule> stub_rules() {
  return {
      allow(SYS_process_vm_readv, "Reads guest memory. Only stubs are within the sentry's reach."),
      allow(SYS_process_vm_writev, "Writes guest memory. Only stubs are within its reach."),
      allow(SYS_rt_sigtimedwait, "Collects a stub's answer, which the host signs with its pid."),
      allow(SYS_pidfd_send_signal, {arg(2).is(0), arg(3).is_int(0)},
            "Interrupts or kills a stub. The sentry can get a pidfd for nothing else."),
      allow(SYS_ioctl, {arg(1).is_int(kPidfdGetInfo)}, "Checks which stub a pidfd is for."),
      allow(SYS_waitid, "Reaps stubs."),
      allow(SYS_clock_gettime, "Reads a stub's CPU time, and clocks that the vDSO lacks."),
      allow(SYS_membarrier, {arg(0).is_int(MEMBARRIER_CMD_GLOBAL_EXPEDITED)},
            "Makes guest threads pass a memory barrier."),
      allow(SYS_madvise, {arg(2).is_int(MADV_REMOVE)}, "Frees a mailbox."),
  };
}

}  // namespace

Policy policy() {
  return {"sentry", Otherwise::kKillProcess,
          joined({waiting_rules(), stub_rules(), descriptor_rules(), runtime_rules()})};
}

}  // namespace cordon::jail
