#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "platform/base/result.h"
#include "sentry/abi/types.h"

namespace cordon::sentry {

class MountNamespace;
class Process;
class ProcessGroup;
class Session;
class Task;

// An `id` is from Kernel::unique_id, and is what /proc/PID/ns shows.
struct UserNamespace {
  uint64_t id;
};

struct IpcNamespace {
  uint64_t id;
};

struct UtsNamespace {
  static constexpr size_t kMaxNameSize = 64;

  uint64_t id;
  std::string host_name;
  std::string domain_name = "(none)";
};

// What a container's processes have in common, whichever namespaces they share with others.
struct Cohort {
  bool is_paused = false;  // None of them returns to guest code.
};

inline constexpr Pid kFirstPid{1};

// Gives out pids, and finds what they name.
class PidNamespace {
 public:
  static constexpr int32_t kMaxPid = 4 << 20;

  explicit PidNamespace(uint64_t id) : id_(id) {}

  [[nodiscard]] uint64_t id() const { return id_; }
  // Null if there is none. A process and its first task last until the process is reaped.
  [[nodiscard]] std::shared_ptr<Task> find_task(Pid tid) const;
  [[nodiscard]] std::shared_ptr<Process> find_process(Pid pid) const;
  [[nodiscard]] std::shared_ptr<ProcessGroup> find_group(Pid pgid) const;
  // In order of pid.
  [[nodiscard]] std::vector<std::shared_ptr<Process>> processes() const;
  [[nodiscard]] size_t task_count() const { return tasks_.size(); }
  [[nodiscard]] Pid last_pid() const { return last_; }

  // A number that no task, process group or session has.
  Pid allocate();
  void add(const std::shared_ptr<Task>& task);
  void remove(Pid tid) { tasks_.erase(tid); }
  // Its first process has ended. This kills the others, and no more may start.
  void close();
  [[nodiscard]] bool is_closed() const { return is_closed_; }

 private:
  friend class ProcessGroup;
  friend class Session;

  uint64_t id_;
  Pid last_;
  bool is_closed_ = false;
  std::map<Pid, std::shared_ptr<Task>> tasks_;
  std::map<Pid, ProcessGroup*> groups_;
  std::map<Pid, Session*> sessions_;
};

// The user namespace goes with the credentials.
struct Namespaces {
  std::shared_ptr<MountNamespace> mounts;
  std::shared_ptr<PidNamespace> pids;
  std::shared_ptr<UtsNamespace> uts;
  std::shared_ptr<IpcNamespace> ipc;
  std::shared_ptr<Cohort> cohort;
};

}  // namespace cordon::sentry
