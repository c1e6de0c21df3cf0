#include "sentry/kernel/namespaces.h"

#include "sentry/kernel/task.h"

namespace cordon::sentry {

std::shared_ptr<Task> PidNamespace::find_task(Pid tid) const {
  const auto found = tasks_.find(tid);
  return found != tasks_.end() ? found->second : nullptr;
}

std::shared_ptr<Process> PidNamespace::find_process(Pid pid) const {
  const auto task = find_task(pid);
  return task && task->process().pid() == pid ? task->process().shared_from_this() : nullptr;
}

std::shared_ptr<ProcessGroup> PidNamespace::find_group(Pid pgid) const {
  const auto found = groups_.find(pgid);
  return found != groups_.end() ? found->second->shared_from_this() : nullptr;
}

std::vector<std::shared_ptr<Process>> PidNamespace::processes() const {
  std::vector<std::shared_ptr<Process>> processes;
  for (const auto& [tid, task] : tasks_) {
    if (task->process().pid() == tid) processes.push_back(task->process().shared_from_this());
  }
  return processes;
}

// The task limit is far below kMaxPid, so this ends.
Pid PidNamespace::allocate() {
  constexpr int32_t kFirstReused = 300;
  do {
    last_.value = last_.value + 1 < kMaxPid ? last_.value + 1 : kFirstReused;
  } while (tasks_.contains(last_) || groups_.contains(last_) || sessions_.contains(last_));
  return last_;
}

void PidNamespace::add(const std::shared_ptr<Task>& task) {
  if (task->tid() != Pid{}) tasks_[task->tid()] = task;
}

void PidNamespace::close() {
  is_closed_ = true;
  for (const auto& process : processes()) process->begin_exit(WaitStatus::killed(SIGKILL));
}

}  // namespace cordon::sentry
