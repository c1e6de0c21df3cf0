#include "sentry/fs/proc/subjects.h"

namespace cordon::sentry::proc {

std::vector<std::shared_ptr<Process>> System::processes() const {
  const auto space = pids.lock();
  return space != nullptr ? space->processes() : std::vector<std::shared_ptr<Process>>();
}

Thread::Thread(const std::shared_ptr<PidNamespace>& pids, const Task& task, Scope scope)
    : pids_(pids),
      process_(task.process().weak_from_this()),
      tid_(task.global_tid().in(*pids)),
      scope_(scope) {}

std::shared_ptr<Task> Thread::task() const {
  const auto pids = pids_.lock();
  auto task = pids != nullptr ? pids->find_task(tid_) : nullptr;
  return task != nullptr && &task->process() == process_.lock().get() ? task : nullptr;
}

// The files of a process that cannot be dumped are root's. Its directories stay its own, so that it
// can still list its descriptors; `inspection` keeps others out of those.
void Thread::describe(FileType type, Attributes& attributes) const {
  const auto owner = task();
  if (owner == nullptr) return;
  const Process::Settings& settings = owner->process().settings;
  if (type != FileType::kDirectory && !settings.dumpable) {
    attributes.uid = settings.home_users->uids.accept(0).value_or(0);
    attributes.gid = settings.home_users->gids.accept(0).value_or(0);
    return;
  }
  attributes.uid = owner->credentials().uid.effective;
  attributes.gid = owner->credentials().gid.effective;
}

std::shared_ptr<Task> target_of(const Query& query) {
  auto target = query.about<Thread>().task();
  CHECK(target != nullptr);
  return target;
}

int32_t shown(const Query& query, const GlobalPid& pid) {
  return pid.in(*query.about<Thread>().pids()).value;
}

Result<void> inspection(const Query& query) {
  if (!query.task.may_inspect(*target_of(query))) return Errno{EACCES};
  return {};
}

}  // namespace cordon::sentry::proc
