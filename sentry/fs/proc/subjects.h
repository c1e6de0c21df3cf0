// What the files of /proc are about.
#pragma once

#include <array>
#include <memory>

#include "sentry/fs/synthetic/tree.h"
#include "sentry/kernel/task.h"

namespace cordon::sentry::proc {

using synthetic::Query;
using synthetic::Text;

// The sandbox as a whole: everything outside the directories of processes.
struct System final : synthetic::Subject {
  // The tasks own their mounts, and so this.
  std::weak_ptr<PidNamespace> pids;
  std::string boot_id;  // Empty until it is read.

  // Nothing samples the load, since an idle sandbox must not wake. These advance when read.
  Duration sampled_at;
  platform::CpuTime cpu_time;
  std::array<double, 3> load_averages{};

  [[nodiscard]] std::vector<std::shared_ptr<Process>> processes() const;
};

// A thread, alone or standing for its whole process. It may be a zombie, or an init.
class Thread : public synthetic::Subject {
 public:
  enum class Scope { kProcess, kThread };

  // `pids` is the namespace that this /proc shows.
  Thread(const std::shared_ptr<PidNamespace>& pids, const Task& task, Scope scope);

  // Null once it has been reaped. Follows the tid, which exec can hand to another thread.
  [[nodiscard]] std::shared_ptr<Task> task() const;
  [[nodiscard]] Scope scope() const { return scope_; }
  // Not null while the task exists.
  [[nodiscard]] std::shared_ptr<PidNamespace> pids() const { return pids_.lock(); }

  [[nodiscard]] bool exists() const override { return task() != nullptr; }
  void describe(FileType type, Attributes& attributes) const override;

 private:
  std::weak_ptr<PidNamespace> pids_;
  std::weak_ptr<Process> process_;
  Pid tid_;
  Scope scope_;
};

// The task that a query about a Thread is about. The tree has just checked that it exists, so call
// this before anything that gives up the kernel lock.
std::shared_ptr<Task> target_of(const Query& query);

// A pid, as the /proc of such a query shows it.
int32_t shown(const Query& query, const GlobalPid& pid);

// A guard: EACCES unless the task that asks may inspect the target.
Result<void> inspection(const Query& query);

}  // namespace cordon::sentry::proc
