// Other processes of the host. Not for a confined role.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "platform/base/result.h"
#include "platform/base/unique_fd.h"

namespace cordon {

// What a shell adds to the number of a fatal signal, to make an exit status.
inline constexpr int kKilledBySignal = 128;

namespace host {

// A pidfd, which is not valid if there is no such process.
UniqueFd open_process(pid_t pid);
// ESRCH once it has been reaped.
Result<void> signal_process(const UniqueFd& process, int signal);
// Waits for a child, and returns its status as a shell would give it.
int reap(pid_t child);
// As exec takes them. They point into `words`.
std::vector<char*> pointers_to(std::vector<std::string>& words);

}  // namespace host
}  // namespace cordon
