#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "platform/platform.h"
#include "sentry/kernel/limits.h"
#include "sentry/kernel/session.h"
#include "sentry/kernel/signals.h"
#include "sentry/kernel/wait_queue.h"

namespace cordon::sentry {

class Kernel;
class ProcessTimers;
struct UserNamespace;

// What happened to a process, as wait reports it.
struct WaitStatus {
  enum class Kind { kExited, kKilled, kStopped, kContinued };

  Kind kind;
  int32_t value;  // The exit code or the signal. For a trap, a PTRACE_EVENT may lie above it.
  bool is_trap = false;  // A stop that is reported to a tracer.

  static WaitStatus exited(int32_t code) { return {Kind::kExited, code & 0xff}; }
  static WaitStatus killed(Signal signal) { return {Kind::kKilled, signal.number()}; }
  // As wait4 and /proc give it.
  [[nodiscard]] int32_t encoded() const;
};

// A thread group, and its place in the family tree.
class Process : public std::enable_shared_from_this<Process> {
 public:
  // Small things that calls get and set, and that a forked child starts with.
  struct Settings {
    Limits limits = default_limits();
    uint32_t personality = 0;
    bool dumpable = true;
    // Where it last ran a program. If it cannot be dumped, a look inside takes privilege there.
    std::shared_ptr<UserNamespace> home_users;
    bool huge_pages_disabled = false;
    bool left_terminal = false;  // By TIOCNOTTY. A new session clears it.
    int32_t oom_score_adjustment = 0;
  };

  Process(Kernel& kernel, GlobalPid pid, std::shared_ptr<ProcessGroup> group,
          const Settings& settings, std::shared_ptr<SignalActions> actions);
  ~Process();

  [[nodiscard]] Kernel& kernel() const { return kernel_; }
  // In its own namespace.
  [[nodiscard]] Pid pid() const { return pid_.own(); }
  [[nodiscard]] const GlobalPid& global_pid() const { return pid_; }
  // The task whose tid is the pid. It stays, even after it exits, until the process is reaped.
  [[nodiscard]] Task& leader() const {
    CHECK(!is_reaped());
    return *leader_;
  }
  [[nodiscard]] bool is_reaped() const { return leader_ == nullptr; }
  // The tasks that have not exited.
  [[nodiscard]] const std::vector<Task*>& tasks() const { return tasks_; }
  // Null for an init.
  [[nodiscard]] Process* parent() const { return parent_; }
  [[nodiscard]] Pid parent_pid(const PidNamespace& viewer) const {
    return parent_ != nullptr ? parent_->pid_.in(viewer) : Pid{};
  }
  [[nodiscard]] const std::vector<std::shared_ptr<Process>>& children() const { return children_; }

  [[nodiscard]] const std::shared_ptr<ProcessGroup>& group() const { return group_; }
  [[nodiscard]] const std::shared_ptr<Session>& session() const { return group_->session(); }
  [[nodiscard]] bool leads_session() const { return session()->id() == pid_; }
  void join(std::shared_ptr<ProcessGroup> group);
  // Whether its parent could continue its group: see ProcessGroup::is_orphaned.
  [[nodiscard]] bool ties_group_to_session() const;

  [[nodiscard]] const Limit& limit(int resource) const {
    return settings.limits[static_cast<size_t>(resource)];
  }
  [[nodiscard]] const SignalAction& action(Signal signal) const {
    return (*actions)[signal.index()];
  }
  // Notified whenever a signal becomes pending for the process or one of its tasks.
  WaitQueue& signal_arrivals() { return signal_arrivals_; }
  // Notified when a child has something for wait to report.
  WaitQueue& child_changes() { return child_changes_; }
  // Notified when it becomes a zombie, and when it is reaped.
  WaitQueue& ending() { return ending_; }
  ProcessTimers& timers();

  [[nodiscard]] platform::CpuTime cpu_time() const;
  [[nodiscard]] const platform::CpuTime& children_cpu_time() const { return children_cpu_time_; }
  // By Kernel::uptime.
  [[nodiscard]] Duration start_time() const { return start_time_; }

  // A program that is pid 1 gets only the signals that it handles, and SIGKILL and SIGSTOP from
  // outside its namespace.
  [[nodiscard]] bool is_shielded() const {
    return pid() == kFirstPid && (has_execed || pid_.space().parent());
  }
  [[nodiscard]] bool is_stopped() const { return stopped_; }
  // How often it has been stopped, and by which signal last.
  [[nodiscard]] uint64_t stop_count() const { return stop_count_; }
  [[nodiscard]] Signal stop_signal() const { return stop_signal_; }
  [[nodiscard]] bool is_exiting() const { return exit_status_.has_value(); }
  [[nodiscard]] const std::optional<WaitStatus>& exit_status() const { return exit_status_; }
  // Nothing can hold its exit up, not even a tracer.
  [[nodiscard]] bool is_killed_outright() const { return is_killed_outright_; }
  [[nodiscard]] bool is_zombie() const { return tasks_.empty(); }
  // What wait has yet to report.
  [[nodiscard]] const std::optional<WaitStatus>& unreported() const { return unreported_; }

  void adopt(const std::shared_ptr<Process>& child);
  void add_task(const std::shared_ptr<Task>& task);
  // After `task` has let go of its resources. The last one makes the process a zombie.
  void remove_task(Task& task, WaitStatus status);
  // For exec: `task`, now the only one, takes the leader's tid.
  void make_leader(Task& task);
  // For exec: deletes the timers that do not survive it.
  void note_exec();
  // Kills every task. The first status given is the one reported.
  void begin_exit(WaitStatus status);
  void stop(Signal signal);
  void resume();
  // Keeps `task` here for as long as the process is stopped.
  void wait_while_stopped(Task& task);
  // The parent hears of a stop once no task can still change anything.
  void report_stop_if_complete(const Task* stopping);
  // A tracer has let go of `task`, which has exited.
  void release_traced(Task& task);
  // Consumes `child.unreported()`. A zombie is gone afterwards.
  void collect(Process& child);

  Settings settings;
  std::shared_ptr<SignalActions> actions;
  PendingSignals pending;
  // What the parent gets when this process ends, if anything.
  std::optional<Signal> exit_signal;
  bool is_subreaper = false;
  bool has_execed = false;
  // How many signals have come by way of its group. A fork must not straddle one.
  uint64_t group_signal_count = 0;
  // For a child of init: told of each stop and continuation, and of the end.
  std::function<void(WaitStatus)> observer;
  // The tasks that its own are tracing.
  std::vector<std::shared_ptr<Task>> tracees;

 private:
  void release_thread(Task& task);
  void become_zombie();
  void announce_end();
  [[nodiscard]] Process& find_heir() const;
  void give_children_away();
  void report(WaitStatus status);
  void release_child(Process& child);

  Kernel& kernel_;
  GlobalPid pid_;
  std::shared_ptr<ProcessGroup> group_;
  std::shared_ptr<Task> leader_;
  std::vector<Task*> tasks_;
  Process* parent_ = nullptr;
  std::vector<std::shared_ptr<Process>> children_;
  WaitQueue signal_arrivals_;
  WaitQueue child_changes_;
  WaitQueue ending_;
  std::unique_ptr<ProcessTimers> timers_;
  Duration start_time_;
  platform::CpuTime exited_tasks_cpu_time_;
  platform::CpuTime children_cpu_time_;
  bool stopped_ = false;
  bool is_stop_announced_ = true;
  Signal stop_signal_ = SIGSTOP;
  uint64_t stop_count_ = 0;
  bool is_killed_outright_ = false;
  size_t traced_zombies_ = 0;  // Not counting the leader.
  std::optional<WaitStatus> exit_status_;
  std::optional<WaitStatus> unreported_;
};

// What SIGCHLD and waitid say to `viewer` of `child`: a process's leader, or a traced task.
SignalInfo child_info(const Task& viewer, const Task& child, WaitStatus status);

}  // namespace cordon::sentry
