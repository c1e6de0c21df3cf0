#include "sentry/kernel/tracee.h"

#include <linux/ptrace.h>

#include <algorithm>

#include "sentry/kernel/task.h"

namespace cordon::sentry {

Result<void> Tracee::attach(Task& task, Task& tracer, Terms terms) {
  Charge charge = TRY(Charge::of(task.kernel().heap(), sizeof(Tracee)));
  task.tracee = std::make_shared<Tracee>(task, tracer, std::move(terms), std::move(charge));
  tracer.process().tracees.push_back(task.shared_from_this());
  // If its process is stopped, that now takes a trap.
  if (task.must_stop()) task.interrupt();
  return {};
}

Tracee::Tracee(Task& task, Task& tracer, Terms its_terms, Charge charge)
    : terms(std::move(its_terms)), task_(task), tracer_(&tracer), charge_(std::move(charge)) {}

bool Tracee::has_trap() const {
  const Process& process = task_.process();
  return is_interrupted_ || (process.is_stopped() && known_stop_count_ != process.stop_count());
}

bool Tracee::is_torn_away() const {
  return is_exiting_ ? task_.process().is_killed_outright() : task_.is_killed();
}

SignalInfo Tracee::own_info(int32_t code) const {
  SignalInfo info = signal_from(task_, Signal::from(code & 0x7f).take(), code);
  info.pid = task_.tid().value;
  return info;
}

void Tracee::tell_tracer(WaitStatus status) {
  unreported_ = status;
  Process& process = tracer_->process();
  const SignalAction& action = process.action(SIGCHLD);
  if (!status.is_trap ||
      (action.handler != SignalAction::kIgnore && (action.flags & SA_NOCLDSTOP) == 0)) {
    if (status.is_trap) status.value &= 0x7f;
    // A standard signal always has room.
    ignore(send_signal(process, child_info(*tracer_, task_, status)));
  }
  process.child_changes().notify();
}

// Every stop comes through here. The caller keeps this object alive.
void Tracee::wait(int32_t code, const Stop& stop, std::optional<Signal> signal) {
  signal_.reset();
  if (is_torn_away()) return;
  // Any stop answers an interruption.
  is_interrupted_ = false;
  stop_ = stop;
  signal_ = signal;
  task_.context().save_fp(fp_);
  is_stopped_ = true;
  tell_tracer({WaitStatus::Kind::kStopped, code, /*is_trap=*/true});
  while (is_stopped_ && !is_torn_away() && !(is_listening_ && has_trap())) {
    task_.sleep(kNoDeadline, Task::State::kStopped);
  }
  is_stopped_ = is_listening_ = false;
  unreported_.reset();
  if (std::exchange(is_fp_changed_, false) && !task_.is_killed()) task_.context().load_fp(fp_);
  // The sleep may have swallowed a wake that was meant for an enclosing wait.
  task_.wake();
}

void Tracee::stop_for_trap() {
  const auto held = shared_from_this();
  Process& process = task_.process();
  known_stop_count_ = process.stop_count();
  process.report_stop_if_complete(&task_);
  const int32_t signal = process.is_stopped() ? process.stop_signal().number() : SIGTRAP;
  if (!terms.is_seized) return wait(signal, {});
  const int32_t code = signal | PTRACE_EVENT_STOP << 8;
  wait(code, {own_info(code)});
}

std::optional<SignalInfo> Tracee::stop_for_signal(const SignalInfo& info) {
  const auto held = shared_from_this();
  wait(info.number, {info}, info.signal());
  if (!signal_ || task_.is_killed()) return std::nullopt;
  SignalInfo next = *stop_.info;
  if (next.number != signal_->number()) {
    next = {.number = signal_->number(), .code = SI_USER};
    if (tracer_ != nullptr)
      next = for_receiver(signal_from(*tracer_, *signal_, SI_USER), *tracer_, task_);
  }
  if (*signal_ != SIGKILL && !task_.signals.blocked.has(*signal_)) return next;
  // It is lost if the queue is full, as on Linux.
  ignore(send_signal(task_, next));
  return std::nullopt;
}

void Tracee::stop_at_call(Stop::Place place) {
  const int32_t code = SIGTRAP | ((terms.options & PTRACE_O_TRACESYSGOOD) != 0 ? 0x80 : 0);
  const uint64_t message = place == Stop::Place::kCallEntry ? PTRACE_EVENTMSG_SYSCALL_ENTRY
                                                            : PTRACE_EVENTMSG_SYSCALL_EXIT;
  wait(code, {own_info(code), place, message});
  if (signal_) raise_signal(task_, *signal_);
}

bool Tracee::stop_before_call() {
  if (!pace_.stops_at_calls && !pace_.skips_calls) return true;
  const auto held = shared_from_this();
  const bool skips = pace_.skips_calls;
  stop_at_call(Stop::Place::kCallEntry);
  return !skips && !task_.is_killed();
}

void Tracee::stop_after_call() {
  const auto held = shared_from_this();
  if (pace_.stops_at_calls) return stop_at_call(Stop::Place::kCallExit);
  // The instruction ended in the kernel, so the processor will not trap for it.
  if (pace_.steps && !pace_.skips_calls) {
    force_signal(task_, SignalInfo::from_fault(SIGTRAP, TRAP_BRKPT, {task_.registers.rip}));
  }
}

void Tracee::stop_for_event(int32_t event, uint64_t message) {
  if (!wants(event)) return;
  const auto held = shared_from_this();
  is_exiting_ = event == PTRACE_EVENT_EXIT;
  const int32_t code = SIGTRAP | event << 8;
  wait(code, {.info = own_info(code), .message = message});
}

void Tracee::stop_after_exec(Pid former_tid) {
  if (wants(PTRACE_EVENT_EXEC)) {
    stop_for_event(PTRACE_EVENT_EXEC, static_cast<uint64_t>(former_tid.value));
  } else if (!terms.is_seized) {
    // With SI_USER it cannot fail.
    ignore(send_signal(task_, signal_from(task_, SIGTRAP, SI_USER)));
  }
}

void Tracee::note_handler_entry() {
  if (!pace_.steps) return;
  const auto held = shared_from_this();
  wait(SIGTRAP, {own_info(SIGTRAP)});
}

void Tracee::note_continuation() {
  if (terms.is_seized) interrupt();
}

void Tracee::note_end(WaitStatus status) { tell_tracer(status); }

void Tracee::set_fp(const FpState& state) {
  fp_ = state;
  is_fp_changed_ = true;
}

void Tracee::resume(Pace pace, std::optional<Signal> signal) {
  pace_ = pace;
  signal_ = signal;
  is_stopped_ = false;
  unreported_.reset();
  task_.wake();
}

void Tracee::interrupt() {
  is_interrupted_ = true;
  task_.interrupt();
}

void Tracee::listen() {
  is_listening_ = true;
  unreported_.reset();
  task_.wake();
}

void Tracee::detach(std::optional<Signal> signal) {
  const auto task = task_.shared_from_this();
  const auto held = std::move(task->tracee);
  std::erase(std::exchange(tracer_, nullptr)->process().tracees, task);
  resume({}, signal);
  // It has left its process, which has kept its place for the tracer's sake.
  if (std::ranges::count(task->process().tasks(), task.get()) == 0) {
    task->process().release_traced(*task);
  } else if (task->must_stop()) {
    task->interrupt();
  }
}

void Tracee::collect() {
  const bool has_ended = !unreported_->is_trap;
  unreported_.reset();
  signal_.reset();
  if (has_ended) detach();
}

void stop_for_exit(Task& task, WaitStatus status) {
  if (task.tracee)
    task.tracee->stop_for_event(PTRACE_EVENT_EXIT, static_cast<uint32_t>(status.encoded()));
}

void release_tracees(Task& tracer) {
  for (const std::shared_ptr<Task>& task : std::vector(tracer.process().tracees)) {
    if (!task->tracee || &task->tracee->tracer() != &tracer) continue;
    if ((task->tracee->terms.options & PTRACE_O_EXITKILL) != 0)
      raise_signal(task->process(), SIGKILL);
    task->tracee->detach();
  }
}

}  // namespace cordon::sentry
