// Pids, and the namespaces that give them out.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "sentry/abi/types.h"
#include "sentry/kernel/namespace.h"

namespace cordon::sentry {

class PidNamespace;
class Process;
class ProcessGroup;
class Session;
class Task;

inline constexpr Pid kFirstPid{1};

// A pid with the number that it has in its own namespace, and in each that encloses that one. This
// is what the kernel keeps; a Pid is how one task sees it.
class GlobalPid {
 public:
  // It is 0 everywhere.
  GlobalPid() = default;
  GlobalPid(std::shared_ptr<PidNamespace> space, std::vector<Pid> numbers)
      : data_(std::make_shared<const Data>(Data{std::move(space), std::move(numbers)})) {}

  // 0 if it cannot be seen from there.
  [[nodiscard]] Pid in(const PidNamespace& viewer) const;
  [[nodiscard]] Pid own() const { return data_ ? data_->numbers.back() : Pid{}; }
  // As the launcher knows it.
  [[nodiscard]] Pid outermost() const { return data_ ? data_->numbers.front() : Pid{}; }
  [[nodiscard]] PidNamespace& space() const { return *data_->space; }
  // Visits each namespace that knows it, with its number there.
  template <class Visit>
  void for_each(Visit visit) const;

  bool operator==(const GlobalPid&) const = default;

 private:
  struct Data {
    std::shared_ptr<PidNamespace> space;
    std::vector<Pid> numbers;  // The outermost is first.
  };

  std::shared_ptr<const Data> data_;
};

// Gives out pids, and finds what they name. It knows the tasks of the namespaces inside it too.
class PidNamespace : public Namespace, public std::enable_shared_from_this<PidNamespace> {
 public:
  static constexpr int32_t kMaxPid = 4 << 20;

  explicit PidNamespace(Origin origin, std::shared_ptr<PidNamespace> parent = nullptr);

  [[nodiscard]] const std::shared_ptr<PidNamespace>& parent() const { return parent_; }
  [[nodiscard]] size_t depth() const { return depth_; }
  [[nodiscard]] const PidNamespace& outermost() const;
  // Whether `other` is this one or lies inside it.
  [[nodiscard]] bool encloses(const PidNamespace& other) const;

  // Null if there is none. A process and its first task last until the process is reaped.
  [[nodiscard]] std::shared_ptr<Task> find_task(Pid tid) const;
  [[nodiscard]] std::shared_ptr<Process> find_process(Pid pid) const;
  [[nodiscard]] std::shared_ptr<ProcessGroup> find_group(Pid pgid) const;
  // In order of pid.
  [[nodiscard]] std::vector<std::shared_ptr<Process>> processes() const;
  [[nodiscard]] size_t task_count() const { return tasks_.size(); }

  // Numbers that no task, process group or session has.
  GlobalPid allocate();
  static void add(const std::shared_ptr<Task>& task);
  static void remove(const GlobalPid& tid);
  // Its first process has ended. This kills the others, and no more may start.
  void close();
  // Whether that has happened to this one, or to one that encloses it.
  [[nodiscard]] bool is_closed() const;

  Pid last_pid;  // The search for the next one starts after it.

 private:
  friend class ProcessGroup;
  friend class Session;

  Pid free_number();

  std::shared_ptr<PidNamespace> parent_;
  size_t depth_;
  bool is_closed_ = false;
  std::map<Pid, std::shared_ptr<Task>> tasks_;
  std::map<Pid, ProcessGroup*> groups_;
  std::map<Pid, Session*> sessions_;
};

template <class Visit>
void GlobalPid::for_each(Visit visit) const {
  if (own() == Pid{}) return;
  for (PidNamespace* level = &space(); level != nullptr; level = level->parent().get()) {
    visit(*level, data_->numbers[level->depth()]);
  }
}

}  // namespace cordon::sentry
