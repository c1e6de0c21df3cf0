// Futexes with an owner, as behind PTHREAD_PRIO_INHERIT. The word holds the owner's tid, and an
// unlock hands it to the longest waiter. The host does the scheduling, so no priority is inherited.
#pragma once

#include "sentry/kernel/futex.h"

namespace cordon::sentry {

// EDEADLK if the caller owns it, and ESRCH if nobody has the owner's tid. Without a `deadline` it
// does not wait, and gives EAGAIN.
Result<void> lock_futex(const Futex& futex, std::optional<Deadline> deadline);
// EPERM unless the caller owns it.
Result<void> unlock_futex(const Futex& futex);

// A task has exited, and may have owned some.
void note_exit_to_lock_waiters(Kernel& kernel);

}  // namespace cordon::sentry
