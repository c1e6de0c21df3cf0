#include "tools/cordon/oci/registry/followers.h"

#include <unistd.h>

#include "platform/base/processes.h"
#include "tools/cordon/sandbox/meter.h"

namespace cordon::oci {

void Followers::add(pid_t pid) {
  forget_reaped();
  UniqueFd process = host::open_process(pid);
  if (process.valid()) processes_.push_back(std::move(process));
}

// Before Linux 6.9, a pidfd tells of the exit but not of the reaping.
void Followers::await() {
  constexpr useconds_t kNap = 1000;
  const Duration deadline = sandbox::monotonic_now() + Duration::seconds(2);
  for (forget_reaped(); !processes_.empty() && sandbox::monotonic_now() < deadline;
       forget_reaped()) {
    usleep(kNap);
  }
}

void Followers::forget_reaped() {
  std::erase_if(processes_,
                [](const UniqueFd& process) { return !host::signal_process(process, 0).ok(); });
}

}  // namespace cordon::oci
