// ptrace, from the side of the traced task: where it stops, and what its tracer is told.
#pragma once

#include <memory>
#include <optional>

#include "platform/base/cpu_state.h"
#include "sentry/kernel/credentials.h"
#include "sentry/kernel/process.h"

namespace cordon::sentry {

// The tie between a task and its tracer. The stop_ functions are for the task's own thread. They
// return when the tracer resumes it or goes, or when it is killed, and it may be traced no longer.
class Tracee : public std::enable_shared_from_this<Tracee> {
 public:
  struct Terms {
    bool is_seized = false;
    uint32_t options = 0;  // PTRACE_O_*.
    // Of whoever began the trace. Unless privileged, set-id programs give the task nothing.
    CredentialsRef authority;
  };

  // How far it runs when it is resumed.
  struct Pace {
    bool stops_at_calls = false;
    bool skips_calls = false;  // PTRACE_SYSEMU.
    bool steps = false;
  };

  struct Stop {
    enum class Place { kElsewhere, kCallEntry, kCallExit };

    std::optional<SignalInfo> info;  // A plain group-stop has none.
    Place place = Place::kElsewhere;
    uint64_t message = 0;  // For PTRACE_GETEVENTMSG.
  };

  // Checks no permission. `task` has no tracer.
  static Result<void> attach(Task& task, Task& tracer, Terms terms);
  Tracee(Task& task, Task& tracer, Terms its_terms, Charge charge);

  [[nodiscard]] Task& tracer() const { return *tracer_; }
  [[nodiscard]] bool is_stepping() const { return pace_.steps; }
  [[nodiscard]] bool wants(int32_t event) const { return (terms.options >> event & 1) != 0; }
  // Whether it owes the tracer a stop that is for no signal.
  [[nodiscard]] bool has_trap() const;
  [[nodiscard]] bool is_stopped() const { return is_stopped_; }

  void stop_for_trap();
  // Gives the signal to deliver in its place, if any.
  std::optional<SignalInfo> stop_for_signal(const SignalInfo& info);
  // False if the call is not to be made.
  bool stop_before_call();
  void stop_after_call();
  // Does nothing unless it `wants` the event.
  void stop_for_event(int32_t event, uint64_t message);
  void stop_after_exec(Pid former_tid);
  void note_handler_entry();

  // These never wait.
  void note_continuation();
  // The task has exited. It stays a zombie until its tracer has heard of that.
  void note_end(WaitStatus status);

  // The rest is for the tracer.

  // Whether it is stopped, and stays so until the tracer says otherwise.
  [[nodiscard]] bool takes_requests() const {
    return is_stopped_ && !is_listening_ && !is_torn_away();
  }
  Stop& stop() { return stop_; }
  [[nodiscard]] const FpState& fp() const { return fp_; }
  // `state` is loadable.
  void set_fp(const FpState& state);
  void resume(Pace pace, std::optional<Signal> signal);
  void interrupt();
  void listen();
  // Also lets it go on, with `signal`, if it is stopped.
  void detach(std::optional<Signal> signal);
  void detach() { detach(signal_); }

  // What wait has yet to report.
  [[nodiscard]] const std::optional<WaitStatus>& unreported() const { return unreported_; }
  // Consumes that. A zombie is traced no longer afterwards.
  void collect();

  Terms terms;

 private:
  [[nodiscard]] bool is_torn_away() const;
  [[nodiscard]] SignalInfo own_info(int32_t code) const;
  void stop_at_call(Stop::Place place);
  void wait(int32_t code, const Stop& stop, std::optional<Signal> signal = {});
  void tell_tracer(WaitStatus status);

  Task& task_;
  Task* tracer_;  // Null once detached.
  Charge charge_;
  Pace pace_;
  Stop stop_;
  bool is_stopped_ = false;
  bool is_listening_ = false;
  bool is_exiting_ = false;
  bool is_interrupted_ = false;
  uint64_t known_stop_count_ = 0;  // It takes part in each stop of its process once.
  std::optional<Signal> signal_;   // To go on with.
  std::optional<WaitStatus> unreported_;
  bool is_fp_changed_ = false;
  FpState fp_;
};

// For a task that is leaving: PTRACE_EVENT_EXIT, and the end of the traces that it began.
void stop_for_exit(Task& task, WaitStatus status);
void release_tracees(Task& tracer);

}  // namespace cordon::sentry
