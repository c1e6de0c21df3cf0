// What a control thread may ask of the host. It runs only the sentry's orders, so this is also what
// a fallen sentry gains through it. Guest threads inherit the filter, so it must trap rather than
// kill; for a control thread, which blocks every signal, a trap is fatal anyway.
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <linux/seccomp.h>

#include "platform/seccomp/host_calls.h"
#include "platform/seccomp/policies/guest_rules.h"

namespace cordon::jail {

Policy policy() {
  using platform::seccomp::kForkFlags;
  using platform::seccomp::kThreadFlags;
  constexpr uint64_t kProtections = PROT_READ | PROT_WRITE | PROT_EXEC;
  constexpr uint64_t kMapFlags =
      MAP_FIXED | MAP_SHARED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE | MAP_NORESERVE;
  const Condition sentry = arg(0).is_placeholder(0);

  std::vector<Rule> rules = guest_thread_rules();
  rules.insert(
      rules.end(),
      {
          allow(SYS_tgkill, {sentry, arg(2).is(SIGNAL_DONE)}, "Tells the sentry of success."),
          allow(SYS_tgkill, {sentry, arg(2).is(SIGNAL_FAILED)}, "Tells the sentry of failure."),
          allow(SYS_mmap, {arg(2).only(kProtections), arg(3).only(kMapFlags)},
                "Maps guest memory and mailboxes."),
          allow(SYS_munmap, "Unmaps them."),
          allow(SYS_mprotect, {arg(2).only(kProtections)}, "Protects guest memory."),
          allow(SYS_mremap, {arg(3).only(MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP)},
                "Moves guest memory."),
          allow(SYS_madvise, {arg(2).is(MADV_DONTNEED)}, "Gives guest memory back."),
          allow(SYS_madvise, {arg(2).is(MADV_POPULATE_READ)},
                "Brings guest pages in, as reading would."),
          allow(SYS_madvise, {arg(2).is(MADV_POPULATE_WRITE)}, "The same, as writing would."),
          allow(SYS_mlock2, "Keeps guest memory out of swap, within the caller's RLIMIT_MEMLOCK."),
          allow(SYS_munlock, "Undoes that."),
          allow(SYS_mincore, "Tells which guest pages are resident."),
          allow(SYS_getrusage, {arg(0).is(RUSAGE_SELF)}, "Tells how much has been resident."),
          allow(SYS_clone, {arg(0).is(kForkFlags)}, "Forks the address space."),
          allow(SYS_clone, {arg(0).is(kThreadFlags)}, "Starts a guest thread."),
          allow(SYS_prctl, {arg(0).is(PR_SET_PDEATHSIG), arg(1).is(SIGKILL)},
                "Makes a new child die with the sentry."),
          allow(SYS_seccomp, {arg(0).is(SECCOMP_SET_MODE_FILTER), arg(1).is(0)},
                "Puts a new guest thread under its own filter."),
      });
  return {"control thread", Otherwise::kTrap, std::move(rules)};
}

}  // namespace cordon::jail
