#include "sentry/kernel/signals.h"

#include <algorithm>
#include <bit>

#include "sentry/kernel/task.h"
#include "sentry/security/landlock.h"
#include "sentry/syscalls/dispatch.h"

namespace cordon::sentry {
namespace {

constexpr SignalSet kStopSignals = SignalSet::of({SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU});
constexpr SignalSet kFaultSignals =
    SignalSet::of({SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE, SIGSYS});
constexpr uint64_t kEntryCost = 128;

bool has_no_effect(const Process& process, Signal signal) {
  const Address handler = process.action(signal).handler;
  return handler == SignalAction::kIgnore ||
         (handler == SignalAction::kDefault &&
          default_action(process, signal) == DefaultAction::kIgnore);
}

void discard_everywhere(Process& process, SignalSet unwanted) {
  process.pending.discard(unwanted);
  for (Task* task : process.tasks()) task->signals.pending.discard(unwanted);
}

// Stopping and continuing cancel each other as they are sent, even if blocked or ignored.
void apply_job_control(Process& process, Signal signal) {
  if (kStopSignals.has(signal)) discard_everywhere(process, SignalSet::of({SIGCONT}));
  if (signal == SIGCONT) {
    discard_everywhere(process, kStopSignals);
    process.resume();
  }
}

bool wants(const Task& task, Signal signal) {
  return !task.signals.blocked.has(signal) && !task.is_killed();
}

// A profiler's tick is for a task that is using the CPU. Those take turns.
Task* choose_busy_task(const Process& process, Signal signal) {
  std::vector<Task*> busy;
  for (Task* task : process.tasks()) {
    if (task->state() == Task::State::kInGuest && wants(*task, signal)) busy.push_back(task);
  }
  return busy.empty() ? nullptr : busy[process.kernel().unique_id() % busy.size()];
}

// The first task, and so the leader while it lives, is preferred, as on Linux.
Task* choose_task(const Process& process, Signal signal) {
  const auto& tasks = process.tasks();
  const auto found =
      std::find_if(tasks.begin(), tasks.end(), [&](Task* task) { return wants(*task, signal); });
  return found != tasks.end() ? *found : nullptr;
}

size_t queued_count(const Process& process) {
  size_t count = process.pending.size();
  for (const Task* task : process.tasks()) count += task->signals.pending.size();
  return count;
}

Result<void> enqueue(Process& process, PendingSignals& pending, const SignalInfo& info,
                     SignalSource* source) {
  Budget& heap = process.kernel().heap();
  // A timer was charged when it was made. Standard signals are few, since they do not queue.
  if (source != nullptr || !info.signal().is_realtime()) {
    pending.add(info, Charge(heap), source);
    return {};
  }
  auto charge = Charge::of(heap, kEntryCost);
  if (charge.ok() && queued_count(process) < process.limit(RLIMIT_SIGPENDING).soft) {
    pending.add(info, charge.take(), nullptr);
    return {};
  }
  if (info.code != SI_USER) return Errno{EAGAIN};
  pending.add(info, std::nullopt, nullptr);
  return {};
}

// A sender whose pid the receiver cannot see is in an outer namespace.
bool comes_from_outside(const SignalInfo& info) {
  return info.code == SI_KERNEL ||
         (info.pid == 0 && (info.code == SI_USER || info.code == SI_TKILL));
}

// `task` is null for a signal to the whole process.
Result<bool> send(Process& process, Task* task, const SignalInfo& info, SignalSource* source) {
  const Signal signal = info.signal();
  if (process.is_exiting() || process.is_zombie() || process.parent() == nullptr) return false;
  if (process.is_shielded() && kUnblockableSignals.has(signal) && !comes_from_outside(info)) {
    return false;
  }
  if (signal == SIGKILL) {
    process.begin_exit(WaitStatus::killed(signal));
    return false;
  }
  if (task != nullptr && task->state() == Task::State::kExited) return false;
  apply_job_control(process, signal);

  // A blocked signal is kept, since its action may change before it is let in. A tracer sees all.
  const Task& nominal = task != nullptr ? *task : *process.tasks().front();
  if (has_no_effect(process, signal) && !nominal.signals.blocked.has(signal) && !nominal.tracee) {
    return false;
  }
  PendingSignals& pending = task != nullptr ? task->signals.pending : process.pending;
  if (!signal.is_realtime() && pending.set().has(signal) && source == nullptr) return false;
  TRY(enqueue(process, pending, info, source));
  process.signal_arrivals().notify(kReadable);

  Task* taker = task;
  if (taker == nullptr && source != nullptr && source->counts_cpu_time())
    taker = choose_busy_task(process, signal);
  if (taker == nullptr) taker = choose_task(process, signal);
  if (taker == nullptr || !wants(*taker, signal)) return true;
  if (process.action(signal).handler == SignalAction::kDefault &&
      default_action(process, signal) == DefaultAction::kTerminate && !process.is_stopped() &&
      !taker->tracee) {
    die_of(*taker, info);
  } else {
    taker->signals.chosen |= task == nullptr;
    taker->interrupt();
  }
  return true;
}

}  // namespace

void PendingSignals::add(const SignalInfo& info, std::optional<Charge> charge,
                         SignalSource* source) {
  set_ = set_ | SignalSet::of({info.signal()});
  if (charge) queue_.push_back({info, std::move(*charge), source});
}

std::optional<SignalInfo> PendingSignals::take(SignalSet wanted) {
  SignalSet candidates = set_ & wanted;
  if (candidates.empty()) return std::nullopt;
  if (!(candidates & kFaultSignals).empty()) candidates = candidates & kFaultSignals;
  SignalInfo info{.number = std::countr_zero(candidates.bits) + 1, .code = SI_USER};

  SignalSource* source = nullptr;
  const auto entry = std::find_if(queue_.begin(), queue_.end(), [&](const Entry& each) {
    return each.info.number == info.number;
  });
  if (entry != queue_.end()) {
    info = entry->info;
    source = entry->source;
    queue_.erase(entry);
  }
  forget_unless_queued(info.signal());
  if (source != nullptr) source->on_dequeue(info);
  return info;
}

std::vector<SignalInfo> PendingSignals::queued() const {
  std::vector<SignalInfo> all;
  for (const Entry& entry : queue_) all.push_back(entry.info);
  return all;
}

void PendingSignals::discard(SignalSet unwanted) {
  if ((set_ & unwanted).empty()) return;
  set_ = set_ & ~unwanted;
  queue_.remove_if([&](Entry& entry) {
    if (!unwanted.has(entry.info.signal())) return false;
    if (entry.source != nullptr) entry.source->on_dequeue(entry.info);
    return true;
  });
}

void PendingSignals::withdraw(const SignalSource& source) {
  const auto entry = std::find_if(queue_.begin(), queue_.end(),
                                  [&](const Entry& each) { return each.source == &source; });
  if (entry == queue_.end()) return;
  const Signal signal = entry->info.signal();
  queue_.erase(entry);
  forget_unless_queued(signal);
}

void PendingSignals::forget_unless_queued(Signal signal) {
  const auto same = [&](const Entry& each) { return each.info.number == signal.number(); };
  if (std::none_of(queue_.begin(), queue_.end(), same)) set_ = set_ & ~SignalSet::of({signal});
}

Result<bool> send_signal(Task& target, const SignalInfo& info, SignalSource* source) {
  return send(target.process(), &target, info, source);
}

Result<bool> send_signal(Process& target, const SignalInfo& info, SignalSource* source) {
  return send(target, nullptr, info, source);
}

Result<void> send_signal(const Task& sender, ProcessGroup& target, std::optional<SignalInfo> info) {
  Result<void> result = Errno{target.members().empty() ? ESRCH : EPERM};
  for (Process* member : target.members()) {
    if (!may_signal(sender, member->leader(), info ? info->number : 0)) continue;
    result = {};
    if (!info) continue;
    ++member->group_signal_count;
    // With SI_USER it cannot fail.
    ignore(send_signal(*member, for_receiver(*info, sender, member->leader())));
  }
  return result;
}

// Only a full queue of real-time signals could lose one of these, as it would on Linux.
void raise_signal(Task& target, Signal signal) {
  ignore(send_signal(target, SignalInfo::from_kernel(signal)));
}

void raise_signal(Process& target, Signal signal) {
  ignore(send_signal(target, SignalInfo::from_kernel(signal)));
}

void raise_signal(ProcessGroup& target, Signal signal) {
  for (Process* member : target.members()) {
    ++member->group_signal_count;
    raise_signal(*member, signal);
  }
}

void force_signal(Task& task, const SignalInfo& info) {
  const Signal signal = info.signal();
  if (blocks_or_ignores(task, signal) || has_no_effect(task.process(), signal)) {
    if (!task.tracee || (task.process().is_shielded() && signal != SIGTRAP))
      return die_of(task, info);
    // The tracer is to see it first.
    (*task.process().actions)[signal.index()].handler = SignalAction::kDefault;
    set_blocked_signals(task, task.signals.blocked & ~SignalSet::of({signal}));
  }
  // A standard signal always has room.
  ignore(send_signal(task, info));
}

void die_of(Task& taker, const SignalInfo& info) {
  taker.kernel().subsystem<Dispatcher>().note_signal(taker, info);
  taker.process().begin_exit(WaitStatus::killed(info.signal()));
}

SignalInfo signal_from(const Task& sender, Signal signal, int32_t code) {
  return {.number = signal.number(),
          .code = code,
          .pid = sender.process().pid().value,
          .uid = sender.users().uids.shown(sender.credentials().uid.real)};
}

SignalInfo for_receiver(SignalInfo info, const Task& sender, const Task& receiver) {
  if (&sender.pids() != &receiver.pids()) {
    info.pid = sender.process().global_pid().in(receiver.pids()).value;
  }
  if (&sender.users() != &receiver.users()) {
    info.uid = receiver.users().uids.shown(sender.credentials().uid.real);
  }
  return info;
}

bool may_signal(const Task& sender, const Task& target, int signal) {
  if (&sender.process() == &target.process()) return true;
  if (!landlock::may_signal(sender.credentials(), target.credentials())) return false;
  if (sender.credentials().has_in(target.users(), CAP_KILL)) return true;
  if (signal == SIGCONT && sender.process().session() == target.process().session()) return true;
  const Credentials::Ids& ours = sender.credentials().uid;
  const Credentials::Ids& theirs = target.credentials().uid;
  return ours.real == theirs.real || ours.real == theirs.saved || ours.effective == theirs.real ||
         ours.effective == theirs.saved;
}

SignalSet pending_signals(const Task& task) {
  return task.signals.pending.set() | task.process().pending.set();
}

std::optional<SignalInfo> dequeue_signal(Task& task, SignalSet wanted) {
  if (auto own = task.signals.pending.take(wanted)) return own;
  return task.process().pending.take(wanted);
}

SignalSet deliverable_signals(const Task& task) {
  const TaskSignals& signals = task.signals;
  return (signals.chosen ? pending_signals(task) : signals.pending.set()) & ~signals.blocked;
}

void hand_on_signals(Task& task, SignalSet abandoned) {
  SignalSet left = abandoned & task.process().pending.set();
  for (Task* other : task.process().tasks()) {
    if (left.empty()) break;
    if (other == &task || other->is_killed() || (left & ~other->signals.blocked).empty()) continue;
    left = left & other->signals.blocked;
    other->signals.chosen = true;
    other->interrupt();
  }
}

void set_blocked_signals(Task& task, SignalSet blocked) {
  TaskSignals& signals = task.signals;
  const SignalSet old = std::exchange(signals.blocked, blocked & ~kUnblockableSignals);
  if (signals.chosen) hand_on_signals(task, signals.blocked & ~old);
  signals.chosen |= !(task.process().pending.set() & old & ~signals.blocked).empty();
}

void set_temporary_signal_mask(Task& task, SignalSet blocked) {
  if (!task.signals.saved) task.signals.saved = task.signals.blocked;
  set_blocked_signals(task, blocked);
}

bool blocks_or_ignores(const Task& task, Signal signal) {
  return task.signals.blocked.has(signal) ||
         task.process().action(signal).handler == SignalAction::kIgnore;
}

void set_signal_action(Process& process, Signal signal, const SignalAction& action) {
  (*process.actions)[signal.index()] = action;
  if (has_no_effect(process, signal)) discard_everywhere(process, SignalSet::of({signal}));
}

DefaultAction default_action(const Process& process, Signal signal) {
  if (process.is_shielded() && !kUnblockableSignals.has(signal)) return DefaultAction::kIgnore;
  if (kStopSignals.has(signal)) return DefaultAction::kStop;
  constexpr SignalSet kIgnored = SignalSet::of({SIGCHLD, SIGCONT, SIGURG, SIGWINCH});
  return kIgnored.has(signal) ? DefaultAction::kIgnore : DefaultAction::kTerminate;
}

}  // namespace cordon::sentry
