#include "sentry/kernel/task.h"

#include <sys/syscall.h>

#include <algorithm>

#include "sentry/kernel/census.h"
#include "sentry/kernel/futex.h"
#include "sentry/kernel/inheriting_futex.h"
#include "sentry/kernel/signal_delivery.h"
#include "sentry/kernel/tracee.h"
#include "sentry/mm/memory.h"
#include "sentry/mm/spare_contexts.h"
#include "sentry/patch/patcher.h"
#include "sentry/security/landlock.h"
#include "sentry/syscalls/dispatch.h"

namespace cordon::sentry {

namespace {

constexpr uint64_t kTrapFlag = 0x100;

// For one who goes by `uid` and `gid`, and by those `capabilities`.
bool may_look_into(const Task& task, const Task& target, Uid uid, Gid gid,
                   CapabilitySet capabilities) {
  if (&target.process() == &task.process()) return true;
  const Credentials& ours = task.credentials();
  const Credentials& theirs = target.credentials();
  const Process::Settings& settings = target.process().settings;
  if (!landlock::may_reach(ours, theirs)) return false;
  if (!settings.dumpable && !ours.has_in(*settings.home_users, CAP_SYS_PTRACE)) return false;
  if (ours.has_in(target.users(), CAP_SYS_PTRACE)) return true;
  return theirs.uid.are_all(uid) && theirs.gid.are_all(gid) && !target.is_gaining_privilege &&
         ours.user_namespace == theirs.user_namespace && (theirs.permitted & ~capabilities) == 0;
}

// A user has every capability already in the namespaces that they made, and in those below.
bool gains_capabilities(const Credentials& old, const Credentials& next) {
  const UserNamespace* users = next.user_namespace.get();
  if (users == old.user_namespace.get()) return (next.permitted & ~old.permitted) != 0;
  while (users != nullptr && users->owner != old.user_namespace) users = users->owner.get();
  return users == nullptr || users->creator != old.uid.effective;
}

}  // namespace

Task::Task(Kernel& kernel, Charge slot, GlobalPid tid, std::shared_ptr<Process> process,
           Resources resources)
    : resources(std::move(resources)),
      kernel_(kernel),
      slot_(std::move(slot)),
      tid_(std::move(tid)),
      call_id_(kernel.unique_id()),
      process_(std::move(process)),
      parker_(kernel.host().create_parker()) {}

Task::~Task() = default;

void Task::set_credentials(Credentials credentials) {
  const Credentials& old = *resources.credentials;
  if (!credentials.user_namespace) credentials.user_namespace = old.user_namespace;
  const auto acts_as = [](const Credentials::Ids& ids) {
    return std::pair(ids.effective, ids.filesystem);
  };
  // Its memory may hold what the new identity should not see.
  if (acts_as(old.uid) != acts_as(credentials.uid) ||
      acts_as(old.gid) != acts_as(credentials.gid) || gains_capabilities(old, credentials)) {
    process_->settings.dumpable = false;
    parent_death_signal.reset();
  }
  resources.credentials = std::make_shared<const Credentials>(std::move(credentials));
}

bool Task::may_inspect(const Task& target) const {
  const Credentials& ours = credentials();
  return may_look_into(*this, target, ours.uid.filesystem, ours.gid.filesystem, ours.effective);
}

bool Task::may_trace(const Task& target) const {
  const Credentials& ours = credentials();
  return may_look_into(*this, target, ours.uid.real, ours.gid.real, ours.permitted);
}

Result<void> Task::copy_in(Address from, MutableBytes into) const {
  if (bytes_.read(from, into) != into.size()) return Errno{EFAULT};
  return {};
}

Result<void> Task::copy_out(Address to, Bytes from) const {
  if (bytes_.write(to, from) != from.size()) return Errno{EFAULT};
  return {};
}

Result<std::string> Task::copy_string_in(Address from, size_t limit) const {
  std::string text;
  std::array<std::byte, 256> chunk{};
  while (text.size() < limit) {
    const Address at = from + text.size();
    // Stay within the page, since touching the next one costs time even if it is there.
    const size_t size =
        std::min({chunk.size(), limit - text.size(), kPageSize - at.value % kPageSize});
    TRY(copy_in(at, std::span(chunk).first(size)));
    const std::string_view part = as_text(std::span(chunk).first(size));
    const size_t end = part.find('\0');
    text += part.substr(0, end);
    if (end != std::string_view::npos) return text;
  }
  return Errno{ENAMETOOLONG};
}

void Task::wake() {
  if (std::exchange(woken_, true)) return;
  if (state_ == State::kSleeping || state_ == State::kStopped) parker_->wake();
  // As on Linux, it shows as running before it has a processor.
  if (state_ == State::kSleeping) state_ = State::kInKernel;
}

void Task::interrupt() {
  if (state_ == State::kInGuest) context_->interrupt();
  wake();
}

bool Task::needs_attention() const {
  return killed_ || must_stop() || !deliverable_signals(*this).empty();
}

bool Task::must_stop() const { return tracee ? tracee->has_trap() : process_->is_stopped(); }

void Task::kill() {
  if (std::exchange(killed_, true)) return;
  if (state_ == State::kInGuest) {
    // The last chance to read its clock.
    context_->cpu_time();
    context_->kill();
  }
  wake();
}

void Task::sleep(Deadline deadline, State state) {
  if (!woken_) {
    ++kernel_.statistics().waits;
    if (state == State::kStopped) bytes_.settle();
    // What came with the call is about to be out of date.
    if (context_ && context_->courier() != nullptr) context_->courier()->forget_inputs();
    if (resources.memory.use_count() > 1) bytes_.end_call();
    state_ = state;
    unlocked(*this, [&] { parker_->park(deadline); });
    state_ = State::kInKernel;
  }
  woken_ = false;
}

Errno Task::resume_later(Continuation rest) {
  continuation_ = std::move(rest);
  return kResumeLater;
}

std::unique_ptr<platform::Context> Task::exchange_context(
    std::unique_ptr<platform::Context> context) {
  earlier_cpu_time_ = cpu_time();
  platform::Courier* courier = context ? context->courier() : nullptr;
  if (courier != nullptr) courier->expect(kernel_.subsystem<Dispatcher>().inputs());
  bytes_.attach(courier);
  return std::exchange(context_, std::move(context));
}

void Task::set_context(std::unique_ptr<platform::Context> context) {
  exchange_context(std::move(context));
}

void Task::bequeath_context() {
  auto context = exchange_context(nullptr);
  if (context && resources.memory.use_count() > 1)
    memory().spare_contexts().keep(std::move(context));
}

platform::CpuTime Task::cpu_time() const {
  platform::CpuTime time = earlier_cpu_time_;
  if (context_) time += context_->cpu_time();
  return time;
}

Result<void> Task::start(std::function<void(Task&)> prologue) {
  struct Work {
    std::shared_ptr<Task> task;
    std::function<void(Task&)> prologue;
  };
  auto work = std::make_shared<Work>(Work{shared_from_this(), std::move(prologue)});
  TRY(kernel_.host().start_thread([&kernel = kernel_, work] {
    const std::lock_guard lock(kernel.lock());
    {
      // Kernel objects must be dropped under the lock, so the closure is left empty.
      const std::shared_ptr<Task> task = std::move(work->task);
      if (work->prologue) std::exchange(work->prologue, nullptr)(*task);
      task->run();
      stop_for_exit(*task, task->process().exit_status().value_or(task->exit_status_));
      task->finish();
      task->free_abandoned_space();
    }
    kernel.release_doomed();
    Census& census = kernel.subsystem<Census>();
    --census.host_threads;
    if (census.undertaker) census.undertaker->wake();
  }));
  ++kernel_.subsystem<Census>().host_threads;
  return {};
}

void Task::run() {
  using Reason = platform::Stop::Reason;
  auto& dispatcher = kernel_.subsystem<Dispatcher>();
  std::optional<InterruptedCall> interrupted;
  for (;;) {
    // First, since nothing is charged for it any more, and a signal could stop the task for good.
    free_abandoned_space();
    deliver_signals(*this, std::exchange(interrupted, std::nullopt));
    kernel_.release_doomed();
    if (killed_) return;
    // Dropping a file can raise a signal.
    if (needs_attention()) continue;
    if (namespaces().cohort->is_paused) {
      sleep();
      continue;
    }
    if (!memory().patcher().admit(*this)) continue;

    const platform::Stop stop = run_guest();
    if (killed_) return;
    call_id_ = kernel_.unique_id();
    call_number = stop.reason == Reason::kSyscall || stop.reason == Reason::kForeignSyscall
                      ? stop.syscall_number
                      : -1;
    switch (stop.reason) {
      case Reason::kSyscall:
        ++kernel_.statistics().syscalls;
        kernel_.statistics().shortcuts += stop.took_shortcut ? 1 : 0;
        if (!stop.took_shortcut) memory().patcher().note_trap(*this);
        interrupted = dispatcher.dispatch(*this);
        break;
      case Reason::kForeignSyscall: dispatcher.refuse_foreign(*this); break;
      case Reason::kInterrupted: break;
      case Reason::kDied: process_->begin_exit(WaitStatus::killed(SIGKILL)); break;
      case Reason::kFault:
        if (stop.fault.signal == SIGSEGV && stop.fault.code == SEGV_MAPERR &&
            memory().grow_down(*this, stop.fault.address)) {
          break;
        }
        last_fault = stop.fault;
        force_signal(*this, SignalInfo::from_fault(Signal::from(stop.fault.signal).take(),
                                                   stop.fault.code, stop.fault.address));
        break;
    }
  }
}

platform::Stop Task::run_guest() {
  // The guest and its tracer see the flag only if the guest set it.
  const bool lends_trap_flag =
      tracee && tracee->is_stepping() && (registers.rflags & kTrapFlag) == 0;
  if (lends_trap_flag) registers.rflags |= kTrapFlag;
  state_ = State::kInGuest;
  const platform::Stop stop = memory().patcher().run(*this);
  if (lends_trap_flag) registers.rflags &= ~kTrapFlag;
  state_ = State::kInKernel;
  woken_ = false;
  return stop;
}

void Task::request_exit(WaitStatus status) {
  exit_status_ = status;
  has_asked_to_exit_ = !killed_ && call_number == SYS_exit;
  killed_ = true;
}

void Task::leave_address_space() {
  const ExitDuties duties = std::exchange(exit_duties, {});
  if (resources.memory) {
    release_robust_futexes(*this, duties.robust_list);
    note_exit_to_lock_waiters(kernel_);
    // Nobody could be waiting in an address space that is about to go.
    if (!duties.clear_tid.is_null() && resources.memory.use_count() > 1) {
      clear_and_wake(*this, duties.clear_tid);
    }
    if (resources.memory.use_count() == 1) abandoned_space_ = memory().take_space();
    resources.memory.reset();
  }
  if (duties.vfork_parent) duties.vfork_parent->wake();
}

void Task::free_abandoned_space() {
  if (auto space = std::move(abandoned_space_)) unlocked(*this, [&] { space.reset(); });
}

// The signal is for the death of the thread that forked, even if its process lives on.
void Task::signal_orphans() {
  for (const auto& child : process_->children()) {
    if (child->leader().creator.lock().get() != this) continue;
    for (Task* heir : process_->tasks()) {
      if (heir != this) child->leader().creator = heir->weak_from_this();
    }
    for (const Task* task : child->tasks()) {
      if (!task->parent_death_signal) continue;
      const SignalInfo info = signal_from(*this, *task->parent_death_signal, SI_USER);
      // With SI_USER it cannot fail.
      ignore(send_signal(*child, for_receiver(info, *this, *task)));
    }
  }
}

void Task::finish() {
  killed_ = true;
  hand_on_signals(*this, ~signals.blocked);
  if (has_asked_to_exit_) bequeath_context();
  set_context(nullptr);
  leave_address_space();
  continuation_ = nullptr;
  state_ = State::kExited;
  signals.pending.discard(~SignalSet{});
  resources.fds.reset();
  resources.fs.reset();
  resources.semaphore_undo.reset();
  resources.namespaces = {.pids = namespaces().pids, .cohort = namespaces().cohort};
  release_tracees(*this);
  note_exit_to_lock_waiters(kernel_);
  // Its files must be closed before its parent hears of the exit.
  kernel_.release_doomed();
  // A nameless task never joined its process.
  if (std::ranges::count(process_->tasks(), this) == 0) return;
  signal_orphans();
  process_->remove_task(*this, exit_status_);
}

}  // namespace cordon::sentry
