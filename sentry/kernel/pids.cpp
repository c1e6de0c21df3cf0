#include "sentry/kernel/pids.h"

#include "sentry/kernel/task.h"

namespace cordon::sentry {
namespace {

bool leads_process(const Task& task) { return task.global_tid() == task.process().global_pid(); }

}  // namespace

Pid GlobalPid::in(const PidNamespace& viewer) const {
  return data_ && viewer.encloses(space()) ? data_->numbers[viewer.depth()] : Pid{};
}

PidNamespace::PidNamespace(Origin origin, std::shared_ptr<PidNamespace> parent)
    : Namespace(Kind::kPids, std::move(origin)),
      parent_(std::move(parent)),
      depth_(parent_ ? parent_->depth_ + 1 : 0) {}

const PidNamespace& PidNamespace::outermost() const {
  const PidNamespace* level = this;
  while (level->parent_) level = level->parent_.get();
  return *level;
}

bool PidNamespace::encloses(const PidNamespace& other) const {
  const PidNamespace* level = &other;
  while (level->depth_ > depth_) level = level->parent_.get();
  return level == this;
}

std::shared_ptr<Task> PidNamespace::find_task(Pid tid) const {
  const auto found = tasks_.find(tid);
  return found != tasks_.end() ? found->second : nullptr;
}

std::shared_ptr<Process> PidNamespace::find_process(Pid pid) const {
  const auto task = find_task(pid);
  return task && leads_process(*task) ? task->process().shared_from_this() : nullptr;
}

std::shared_ptr<ProcessGroup> PidNamespace::find_group(Pid pgid) const {
  const auto found = groups_.find(pgid);
  return found != groups_.end() ? found->second->shared_from_this() : nullptr;
}

std::vector<std::shared_ptr<Process>> PidNamespace::processes() const {
  std::vector<std::shared_ptr<Process>> processes;
  for (const auto& [tid, task] : tasks_) {
    if (leads_process(*task)) processes.push_back(task->process().shared_from_this());
  }
  return processes;
}

// The task limit is far below kMaxPid, so this ends.
Pid PidNamespace::free_number() {
  constexpr int32_t kFirstReused = 300;
  do {
    last_pid.value = last_pid.value + 1 < kMaxPid ? last_pid.value + 1 : kFirstReused;
  } while (tasks_.contains(last_pid) || groups_.contains(last_pid) || sessions_.contains(last_pid));
  return last_pid;
}

GlobalPid PidNamespace::allocate() {
  std::vector<Pid> numbers(depth_ + 1);
  for (PidNamespace* level = this; level != nullptr; level = level->parent_.get()) {
    numbers[level->depth_] = level->free_number();
  }
  return {shared_from_this(), std::move(numbers)};
}

void PidNamespace::add(const std::shared_ptr<Task>& task) {
  task->global_tid().for_each([&](PidNamespace& level, Pid tid) { level.tasks_[tid] = task; });
}

void PidNamespace::remove(const GlobalPid& tid) {
  // The table may have the last reference to the task whose tid this is.
  GlobalPid(tid).for_each([](PidNamespace& level, Pid number) { level.tasks_.erase(number); });
}

void PidNamespace::close() {
  is_closed_ = true;
  for (const auto& process : processes()) process->begin_exit(WaitStatus::killed(SIGKILL));
}

bool PidNamespace::is_closed() const {
  const PidNamespace* level = this;
  while (level != nullptr && !level->is_closed_) level = level->parent_.get();
  return level != nullptr;
}

}  // namespace cordon::sentry
