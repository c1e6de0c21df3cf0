#pragma once

#include <linux/futex.h>

#include "platform/jail/policy.h"
#include "platform/stub/pages.h"

namespace cordon::jail {

// The guest can make each of these with any arguments, by jumping into the stub.
inline std::vector<Rule> guest_thread_rules() {
  const Condition in_stub = arg(0).masked_is(~uint64_t{UINT32_MAX}, stub::kBase);
  return {
      allow(SYS_rt_sigreturn,
            "Starts a thread, or resumes the stub. It changes only the calling thread."),
      allow(SYS_sched_yield, "Lets the sentry run while the thread waits for its answer."),
      allow(SYS_futex, {in_stub, arg(1).is(FUTEX_WAIT)}, "Sleeps on a page of the stub."),
      allow(SYS_futex, {in_stub, arg(1).is(FUTEX_WAKE)}, "Wakes the sentry, through a mailbox."),
      allow(SYS_exit, "Ends a thread that could not confine itself."),
  };
}

}  // namespace cordon::jail
