// Sending signals, and the state that holds them until they are delivered.
#pragma once

#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "platform/base/budget.h"
#include "sentry/abi/signal.h"

namespace cordon::sentry {

class Process;
class ProcessGroup;
class Task;

// A timer. Its signal is pending at most once, and it wants to know when that ends.
class SignalSource {
 public:
  virtual ~SignalSource() = default;
  // The signal is being delivered or thrown away. May amend `info`; must not send a signal.
  virtual void on_dequeue(SignalInfo& info) = 0;
  [[nodiscard]] virtual bool counts_cpu_time() const = 0;
};

class PendingSignals {
 public:
  [[nodiscard]] SignalSet set() const { return set_; }
  [[nodiscard]] size_t size() const { return queue_.size(); }

  // Without a `charge`, only the fact of the signal is kept.
  void add(const SignalInfo& info, std::optional<Charge> charge, SignalSource* source);
  // Takes the signal of `wanted` that Linux would deliver first.
  std::optional<SignalInfo> take(SignalSet wanted);
  // In the order of their arrival.
  [[nodiscard]] std::vector<SignalInfo> queued() const;
  void discard(SignalSet unwanted);
  // Removes what `source` has queued, without telling it.
  void withdraw(const SignalSource& source);

 private:
  struct Entry {
    SignalInfo info;
    Charge charge;
    SignalSource* source;
  };

  void forget_unless_queued(Signal signal);

  SignalSet set_;
  std::list<Entry> queue_;
};

using SignalActions = std::array<SignalAction, Signal::kCount>;

struct TaskSignals {
  SignalSet blocked;
  // The mask to go back to once the signals that a temporary mask let in are delivered.
  std::optional<SignalSet> saved;
  // This task, rather than another of its process, is to take the process's signals.
  bool chosen = false;
  PendingSignals pending;
  SignalStack stack;
};

// These check no permission. They fail only with EAGAIN, when too many real-time signals are
// queued. A `source` is kept only if they return true, which says that its signal is now pending.
Result<bool> send_signal(Task& target, const SignalInfo& info, SignalSource* source = nullptr);
Result<bool> send_signal(Process& target, const SignalInfo& info, SignalSource* source = nullptr);

// For a signal that comes from the kernel itself.
void raise_signal(Task& target, Signal signal);
void raise_signal(Process& target, Signal signal);
void raise_signal(ProcessGroup& target, Signal signal);

// For a fault: if the signal is blocked or ignored, it kills.
void force_signal(Task& task, const SignalInfo& info);

// Ends the process as if by that signal, whatever its action is.
void die_of(Task& taker, const SignalInfo& info);

// For kill. Fails with ESRCH if the group is empty, and with EPERM if `sender` may signal none of
// it.
Result<void> send_signal(const Task& sender, ProcessGroup& target, std::optional<SignalInfo> info);

// The info of a signal that `sender` sends with kill (SI_USER) or tkill (SI_TKILL).
SignalInfo signal_from(const Task& sender, Signal signal, int32_t code);
// Puts the sender's pid and uid in terms of the receiver's namespaces, where those differ.
SignalInfo for_receiver(SignalInfo info, const Task& sender, const Task& receiver);
// Whether Linux lets `sender` signal `target`. `signal` may be 0.
bool may_signal(const Task& sender, const Task& target, int signal);

// What is pending for the task or its process. Process::signal_arrivals() tells of more.
SignalSet pending_signals(const Task& task);
std::optional<SignalInfo> dequeue_signal(Task& task, SignalSet wanted);

// What the task should be interrupted for.
SignalSet deliverable_signals(const Task& task);
// Finds other tasks to take the process's signals of `abandoned`, which `task` no longer will.
void hand_on_signals(Task& task, SignalSet abandoned);

// The only way to change a task's mask: it hands the process's signals on to other tasks.
void set_blocked_signals(Task& task, SignalSet blocked);
// For ppoll and its kind. If the call is interrupted, the old mask returns after the signal is
// delivered; otherwise when the call returns.
void set_temporary_signal_mask(Task& task, SignalSet blocked);

// Whether the task blocks `signal`, or its process has set SIG_IGN for it.
bool blocks_or_ignores(const Task& task, Signal signal);
void set_signal_action(Process& process, Signal signal, const SignalAction& action);

enum class DefaultAction { kIgnore, kTerminate, kStop };
DefaultAction default_action(const Process& process, Signal signal);

}  // namespace cordon::sentry
