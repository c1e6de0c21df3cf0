// Acting on all the processes of one container.
#pragma once

#include <memory>
#include <vector>

namespace cordon::sentry {

class Process;
class Task;

// Those of `member`'s container that have not ended, in order of pid. An init is not among them.
std::vector<std::shared_ptr<Process>> cohort_of(const Task& member);

void pause_cohort(const Task& member, bool is_paused);
// Waits, though not for ever, until no task of a paused container is in guest code or in the
// middle of a call's work. `task` is one of run_as_init's.
void await_rest(Task& task);
// Kills them all, waits for that, and ends `init`. `task` is one of run_as_init's.
void end_cohort(Task& task, const std::shared_ptr<Task>& init);

}  // namespace cordon::sentry
