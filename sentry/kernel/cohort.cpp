#include "sentry/kernel/cohort.h"

#include <algorithm>

#include "sentry/kernel/census.h"
#include "sentry/kernel/task.h"

namespace cordon::sentry {
namespace {

// These waits are rare and short, so tasks are spared announcing each change of state.
constexpr Duration kNap = Duration::milliseconds(2);
constexpr Duration kTimeToRest = Duration::seconds(5);

bool is_busy(const std::shared_ptr<Process>& process) {
  return std::ranges::any_of(process->tasks(), [](const Task* task) {
    return task->state() == Task::State::kInGuest || task->state() == Task::State::kInKernel;
  });
}

}  // namespace

std::vector<std::shared_ptr<Process>> cohort_of(const Task& member) {
  std::vector<std::shared_ptr<Process>> processes = member.pids().processes();
  std::erase_if(processes, [&](const std::shared_ptr<Process>& process) {
    return process->is_zombie() || process->parent() == nullptr ||
           process->leader().namespaces().cohort != member.namespaces().cohort;
  });
  return processes;
}

// A task that waits is left to, since an interruption would make some calls fail with EINTR.
void pause_cohort(const Task& member, bool is_paused) {
  member.namespaces().cohort->is_paused = is_paused;
  for (const auto& process : cohort_of(member)) {
    for (Task* task : process->tasks()) {
      if (!is_paused) task->wake();
      if (is_paused && task->state() == Task::State::kInGuest) task->interrupt();
    }
  }
}

void await_rest(Task& task) {
  const Deadline deadline = task.kernel().monotonic() + kTimeToRest;
  while (task.namespaces().cohort->is_paused && task.kernel().monotonic() < deadline &&
         std::ranges::any_of(cohort_of(task), is_busy)) {
    task.sleep(task.kernel().monotonic() + kNap);
  }
}

void end_cohort(Task& task, const std::shared_ptr<Task>& init) {
  for (;;) {
    const auto processes = cohort_of(task);
    if (processes.empty() && init->process().children().empty()) break;
    for (const auto& process : processes) process->begin_exit(WaitStatus::killed(SIGKILL));
    task.sleep(task.kernel().monotonic() + kNap);
  }
  std::erase(task.kernel().subsystem<Census>().inits, init);
  init->finish();
}

}  // namespace cordon::sentry
