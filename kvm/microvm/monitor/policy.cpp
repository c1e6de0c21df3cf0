// What the monitor may ask of the host. Anything else kills it.
//
// Nothing here takes a path, makes a socket or a process, or reaches another process.
#include <fcntl.h>

#include "kvm/platform/policy_rules.h"
#include "platform/jail/common_rules.h"

namespace cordon::jail {
namespace {

// Each reason names the calls of protocol/calls.h that need the rule.
std::vector<Rule> call_rules() {
  constexpr uint64_t kAllocationModes = FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE |
                                        FALLOC_FL_ZERO_RANGE | FALLOC_FL_UNSHARE_RANGE |
                                        FALLOC_FL_COLLAPSE_RANGE | FALLOC_FL_INSERT_RANGE;
  return {
      allow(SYS_read, "kRead, at the file's position."),
      allow(SYS_write, "kWrite at that position, kWake of the event loop, and the last words."),
      allow(SYS_pread64, "kRead, at an offset."),
      allow(SYS_pwrite64, "kWrite, at an offset."),
      allow(SYS_pwritev2, {arg(2).is_int(1), arg(5).is_int(RWF_APPEND)}, "kWrite, at the end."),
      allow(SYS_sendmsg, {arg(2).is_int(MSG_NOSIGNAL)},
            "kSend. Every socket that the monitor has is half of a connected pair, of a type that "
            "cannot send to an address."),
      allow(SYS_recvmsg, {arg(2).is_int(MSG_CMSG_CLOEXEC)}, "kReceive."),
      allow(SYS_epoll_wait, "kWaitEvents."),
      allow(SYS_timerfd_settime, {arg(1).is_int(0), arg(3).is(0)}, "The deadline of kWaitEvents."),
      allow(SYS_epoll_ctl, "kWatch, and kClose of what may be watched."),
      allow(SYS_ioctl, {arg(1).is_int(FIONBIO)}, "kWatch makes a file non-blocking."),
      allow(SYS_close, "kClose."),
      allow(SYS_poll, {arg(1).is(1)}, "kPoll."),
      allow(SYS_fstat, "kStatus."),
      allow(SYS_ioctl, {arg(1).is_int(FIONREAD)}, "kStatus, of a pipe or a socket."),
      allow(SYS_lseek, "kSeek."),
      allow(SYS_ftruncate, "kAllocate, and the size of kCreateMemoryFile."),
      allow(SYS_fallocate, {arg(1).only(kAllocationModes)}, "kAllocate."),
      allow(SYS_fsync, "kSync."),
      allow(SYS_memfd_create, {arg(1).is_int(MFD_CLOEXEC)}, "kCreateMemoryFile."),
  };
}

}  // namespace

Policy policy() {
  return {"monitor", Otherwise::kKillProcess,
          joined({kvm::policy_rules(), waiting_rules(), call_rules(), runtime_rules()})};
}

}  // namespace cordon::jail
