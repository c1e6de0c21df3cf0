#include "sentry/kernel/process.h"

#include <algorithm>

#include "sentry/abi/time.h"
#include "sentry/kernel/process_timers.h"
#include "sentry/kernel/task.h"
#include "sentry/kernel/tracee.h"
#include "sentry/syscalls/dispatch.h"

namespace cordon::sentry {
namespace {

// Nobody is left to continue a stopped job whose group has just become orphaned.
void hang_up_if_orphaned(ProcessGroup& group) {
  const auto is_stopped = [](const Process* member) { return member->is_stopped(); };
  if (group.is_orphaned() &&
      std::any_of(group.members().begin(), group.members().end(), is_stopped)) {
    raise_signal(group, SIGHUP);
    raise_signal(group, SIGCONT);
  }
}

}  // namespace

int32_t WaitStatus::encoded() const {
  switch (kind) {
    case Kind::kExited: return value << 8;
    case Kind::kKilled: return value;
    case Kind::kStopped: return value << 8 | 0x7f;
    case Kind::kContinued: break;
  }
  return 0xffff;
}

SignalInfo child_info(const Task& viewer, const Task& child, WaitStatus status) {
  constexpr std::array kCodes{CLD_EXITED, CLD_KILLED, CLD_STOPPED, CLD_CONTINUED};
  const platform::CpuTime time = child.process().cpu_time();
  return {.number = SIGCHLD,
          .code = status.is_trap ? CLD_TRAPPED : kCodes[static_cast<size_t>(status.kind)],
          .pid = child.global_tid().in(viewer.pids()).value,
          .uid = viewer.users().uids.shown(child.credentials().uid.real),
          .value = static_cast<uint32_t>(status.value),
          .user_ticks = time.user / kClockTick,
          .system_ticks = time.system / kClockTick};
}

Process::Process(Kernel& kernel, GlobalPid pid, std::shared_ptr<ProcessGroup> group,
                 const Settings& settings, std::shared_ptr<SignalActions> actions)
    : settings(settings),
      actions(std::move(actions)),
      kernel_(kernel),
      pid_(std::move(pid)),
      start_time_(kernel.uptime()) {
  join(std::move(group));
}

Process::~Process() { std::erase(group_->members_, this); }

void Process::join(std::shared_ptr<ProcessGroup> group) {
  if (group_) std::erase(group_->members_, this);
  group_ = std::move(group);
  group_->members_.push_back(this);
}

bool Process::ties_group_to_session() const {
  // An init stands in for the caller's shell, but only to the commands that it started.
  return parent_ != nullptr && (parent_->parent_ != nullptr || observer) &&
         parent_->group_ != group_ && parent_->session() == session();
}

ProcessTimers& Process::timers() {
  if (!timers_) timers_ = std::make_unique<ProcessTimers>(*this);
  return *timers_;
}

platform::CpuTime Process::cpu_time() const {
  platform::CpuTime time = exited_tasks_cpu_time_;
  for (const Task* task : tasks_) time += task->cpu_time();
  return time;
}

void Process::adopt(const std::shared_ptr<Process>& child) {
  child->parent_ = this;
  children_.push_back(child);
}

void Process::add_task(const std::shared_ptr<Task>& task) {
  if (task->global_tid() == pid_) leader_ = task;
  tasks_.push_back(task.get());
  PidNamespace::add(task);
  ++kernel_.statistics().tasks_created;
}

void Process::remove_task(Task& task, WaitStatus status) {
  kernel_.subsystem<Dispatcher>().note_exit(task, exit_status_.value_or(status));
  exited_tasks_cpu_time_ += task.cpu_time();
  std::erase(tasks_, &task);
  if (&task != leader_.get() && task.tracee) {
    ++traced_zombies_;
    task.tracee->note_end(exit_status_.value_or(status));
  } else if (&task != leader_.get()) {
    release_thread(task);
  }
  if (tasks_.empty()) {
    if (!exit_status_) exit_status_ = status;
    become_zombie();
    return;
  }
  report_stop_if_complete(nullptr);
  // It may be waiting in exec to be alone.
  if (tasks_.size() == 1) tasks_.front()->wake();
}

void Process::release_thread(Task& task) {
  task.slot_ = Charge(kernel_.task_slots());
  PidNamespace::remove(task.tid_);
}

void Process::release_traced(Task& task) {
  if (&task != leader_.get()) {
    --traced_zombies_;
    release_thread(task);
  }
  if (is_zombie()) announce_end();
}

void Process::make_leader(Task& task) {
  if (&task == leader_.get()) return;
  if (leader_->tracee) leader_->tracee->detach();
  PidNamespace::remove(task.tid_);
  task.tid_ = pid_;
  task.creator = leader_->creator;
  leader_->slot_ = Charge(kernel_.task_slots());
  leader_ = task.shared_from_this();
  PidNamespace::add(leader_);
}

void Process::note_exec() {
  has_execed = true;
  exit_signal = Signal(SIGCHLD);
  if (timers_) timers_->delete_posix_timers();
}

void Process::begin_exit(WaitStatus status) {
  if (status.kind == WaitStatus::Kind::kKilled && status.value == SIGKILL) {
    is_killed_outright_ = true;
    for (Task* task : tasks_) task->wake();
  }
  if (exit_status_) return;
  exit_status_ = status;
  stopped_ = false;
  is_stop_announced_ = true;
  unreported_.reset();
  for (Task* task : tasks_) task->kill();
}

void Process::stop(Signal signal) {
  stopped_ = true;
  is_stop_announced_ = false;
  stop_signal_ = signal;
  ++stop_count_;
  unreported_.reset();
  for (Task* task : tasks_) task->interrupt();
}

void Process::wait_while_stopped(Task& task) {
  while (stopped_ && !task.is_killed() && !task.tracee) {
    report_stop_if_complete(&task);
    task.sleep(kNoDeadline, Task::State::kStopped);
  }
}

void Process::report_stop_if_complete(const Task* stopping) {
  const auto has_stopped = [&](const Task* task) {
    return task == stopping || task->state() == Task::State::kStopped;
  };
  if (is_stop_announced_ || !std::all_of(tasks_.begin(), tasks_.end(), has_stopped)) return;
  is_stop_announced_ = true;
  // A parent that is also the tracer hears of it as that.
  if (leader_->tracee && &leader_->tracee->tracer().process() == parent_) return;
  report({WaitStatus::Kind::kStopped, stop_signal_.number()});
}

void Process::resume() {
  for (Task* task : tasks_) {
    if (task->tracee) task->tracee->note_continuation();
  }
  if (!std::exchange(stopped_, false)) return;
  is_stop_announced_ = true;
  for (Task* task : tasks_) task->wake();
  report({WaitStatus::Kind::kContinued, SIGCONT});
}

void Process::become_zombie() {
  // A wait must find nothing to report until its tracers have let go.
  unreported_.reset();
  timers_.reset();
  pending = {};
  if (leads_session()) {
    if (const auto terminal = session()->terminal) terminal->on_leader_exit();
    session()->terminal.reset();
  }
  if (parent_ == nullptr) {
    // An init goes only after all its descendants.
    std::erase(group_->members_, this);
    PidNamespace::remove(pid_);
    leader_.reset();
    return;
  }
  if (pid() == kFirstPid) pid_.space().close();
  give_children_away();
  if (ties_group_to_session()) hang_up_if_orphaned(*group_);
  ending_.notify(kReadable);
  announce_end();
}

// Tracers hear of it first, and of the leader's end last. Each comes back here when it lets go.
void Process::announce_end() {
  if (traced_zombies_ != 0) return;
  const std::shared_ptr<Tracee> tracee = leader_->tracee;
  if (!tracee) return report(*exit_status_);
  if (&tracee->tracer().process() == parent_) return tracee->detach();
  tracee->note_end(*exit_status_);
}

// The nearest subreaper in its namespace, or else that namespace's first process, or else the init.
Process& Process::find_heir() const {
  Process* above = parent_;
  for (; above->parent_ != nullptr; above = above->parent_) {
    if (above->is_subreaper && !above->is_exiting() && &above->pid_.space() == &pid_.space()) {
      return *above;
    }
  }
  const auto first = pid_.space().find_process(kFirstPid);
  return first && !first->is_exiting() ? *first : *above;
}

void Process::give_children_away() {
  Process* heir = &find_heir();
  for (const auto& child : std::exchange(children_, {})) {
    const bool was_tie = child->ties_group_to_session();
    heir->adopt(child);
    child->exit_signal = Signal(SIGCHLD);
    child->leader().creator = heir->tasks().front()->weak_from_this();
    if (was_tie) hang_up_if_orphaned(*child->group());
    if (child->is_zombie()) child->announce_end();
  }
}

void Process::report(WaitStatus status) {
  Process& parent = *parent_;
  unreported_ = status;
  if (observer) observer(status);

  const SignalAction& action = parent.action(SIGCHLD);
  const bool ignored = action.handler == SignalAction::kIgnore;
  std::optional<Signal> signal = is_zombie() ? exit_signal : Signal(SIGCHLD);
  const bool is_sigchld = signal == Signal(SIGCHLD);
  if (is_sigchld && (ignored || (!is_zombie() && (action.flags & SA_NOCLDSTOP) != 0)))
    signal.reset();
  if (signal) {
    SignalInfo info = child_info(parent.leader(), *leader_, status);
    info.number = signal->number();
    // A parent with a full queue can still find out by waiting.
    ignore(send_signal(parent, info));
  }
  parent.child_changes_.notify();
  const bool unwanted = is_sigchld && (ignored || (action.flags & SA_NOCLDWAIT) != 0);
  if (is_zombie() && parent.parent_ == nullptr) return parent.collect(*this);
  if (is_zombie() && unwanted) parent.release_child(*this);
}

void Process::collect(Process& child) {
  child.unreported_.reset();
  if (!child.is_zombie()) return;
  children_cpu_time_ += child.cpu_time();
  children_cpu_time_ += child.children_cpu_time_;
  release_child(child);
}

void Process::release_child(Process& child) {
  const auto held = child.shared_from_this();
  std::erase(children_, held);
  std::erase(child.group_->members_, &child);
  child.parent_ = nullptr;
  child.observer = nullptr;
  release_thread(*child.leader_);
  kernel_.release_later(std::move(child.leader_));
  child.ending_.notify(kReadable | kHangup);
}

}  // namespace cordon::sentry
