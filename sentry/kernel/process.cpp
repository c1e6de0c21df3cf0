#include "sentry/kernel/process.h"

#include <algorithm>

#include "sentry/abi/time.h"
#include "sentry/kernel/process_timers.h"
#include "sentry/kernel/task.h"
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

SignalInfo child_info(const Process& child, WaitStatus status) {
  constexpr std::array kCodes{CLD_EXITED, CLD_KILLED, CLD_STOPPED, CLD_CONTINUED};
  const platform::CpuTime time = child.cpu_time();
  return {.number = SIGCHLD,
          .code = kCodes[static_cast<size_t>(status.kind)],
          .pid = child.pid().value,
          .uid = child.leader().credentials().uid.real,
          .value = static_cast<uint32_t>(status.value),
          .user_ticks = time.user / kClockTick,
          .system_ticks = time.system / kClockTick};
}

Process::Process(Kernel& kernel, Pid pid, std::shared_ptr<ProcessGroup> group,
                 const Settings& settings, std::shared_ptr<SignalActions> actions)
    : settings(settings),
      actions(std::move(actions)),
      kernel_(kernel),
      pid_(pid),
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
  if (task->tid() == pid_) leader_ = task;
  tasks_.push_back(task.get());
  task->pids().add(task);
  ++kernel_.statistics().tasks_created;
}

void Process::remove_task(Task& task, WaitStatus status) {
  kernel_.subsystem<Dispatcher>().note_exit(task, exit_status_.value_or(status));
  exited_tasks_cpu_time_ += task.cpu_time();
  std::erase(tasks_, &task);
  if (&task != leader_.get()) {
    task.pids().remove(task.tid());
    task.slot_ = Charge(kernel_.task_slots());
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

void Process::make_leader(Task& task) {
  if (&task == leader_.get()) return;
  task.pids().remove(task.tid());
  task.tid_ = pid_;
  task.creator = leader_->creator;
  leader_->slot_ = Charge(kernel_.task_slots());
  leader_ = task.shared_from_this();
  task.pids().add(leader_);
}

void Process::note_exec() {
  has_execed = true;
  exit_signal = Signal(SIGCHLD);
  if (timers_) timers_->delete_posix_timers();
}

void Process::begin_exit(WaitStatus status) {
  if (exit_status_) return;
  exit_status_ = status;
  stopped_ = false;
  unannounced_stop_.reset();
  unreported_.reset();
  for (Task* task : tasks_) task->kill();
}

void Process::stop(Signal signal) {
  stopped_ = true;
  unannounced_stop_ = signal;
  unreported_.reset();
  for (Task* task : tasks_) task->interrupt();
}

void Process::wait_while_stopped(Task& task) {
  while (stopped_ && !task.is_killed()) {
    report_stop_if_complete(&task);
    task.sleep(kNoDeadline, Task::State::kStopped);
  }
}

// The parent hears of a stop once no task can still change anything.
void Process::report_stop_if_complete(const Task* stopping) {
  const auto has_stopped = [&](const Task* task) {
    return task == stopping || task->state() == Task::State::kStopped;
  };
  if (unannounced_stop_ && std::all_of(tasks_.begin(), tasks_.end(), has_stopped)) {
    report({WaitStatus::Kind::kStopped, std::exchange(unannounced_stop_, std::nullopt)->number()});
  }
}

void Process::resume() {
  if (!std::exchange(stopped_, false)) return;
  unannounced_stop_.reset();
  for (Task* task : tasks_) task->wake();
  report({WaitStatus::Kind::kContinued, SIGCONT});
}

void Process::become_zombie() {
  timers_.reset();
  pending = {};
  if (leads_session()) {
    if (const auto terminal = session()->terminal) terminal->on_leader_exit();
    session()->terminal.reset();
  }
  if (parent_ == nullptr) {
    // An init goes only after all its descendants.
    std::erase(group_->members_, this);
    leader_->pids().remove(pid_);
    leader_.reset();
    return;
  }
  if (pid_ == kFirstPid) leader_->pids().close();
  give_children_away();
  if (ties_group_to_session()) hang_up_if_orphaned(*group_);
  report(*exit_status_);
}

void Process::give_children_away() {
  Process* heir = parent_;
  while (heir->parent_ != nullptr && !(heir->is_subreaper && !heir->is_exiting()))
    heir = heir->parent_;
  if (heir->parent_ == nullptr) {
    const auto first = leader_->pids().find_process(kFirstPid);
    if (first && !first->is_exiting()) heir = first.get();
  }
  for (const auto& child : std::exchange(children_, {})) {
    const bool was_tie = child->ties_group_to_session();
    heir->adopt(child);
    child->exit_signal = Signal(SIGCHLD);
    child->leader().creator = heir->tasks().front()->weak_from_this();
    if (was_tie) hang_up_if_orphaned(*child->group());
    if (child->is_zombie()) child->report(*child->exit_status_);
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
    SignalInfo info = child_info(*this, status);
    info.number = signal->number();
    // A parent with a full queue can still find out by waiting.
    ignore(send_signal(parent, info));
  }
  parent.child_changes_.notify();
  const bool unwanted = is_sigchld && (ignored || (action.flags & SA_NOCLDWAIT) != 0);
  if (is_zombie() && (unwanted || parent.parent_ == nullptr)) parent.release_child(*this);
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
  child.leader_->slot_ = Charge(kernel_.task_slots());
  child.leader_->pids().remove(child.pid_);
  kernel_.release_later(std::move(child.leader_));
}

}  // namespace cordon::sentry
