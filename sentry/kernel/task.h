#pragma once

#include <functional>
#include <memory>
#include <string>

#include "platform/platform.h"
#include "sentry/kernel/blocking.h"
#include "sentry/kernel/credentials.h"
#include "sentry/kernel/kernel.h"
#include "sentry/kernel/lock.h"
#include "sentry/kernel/namespaces.h"
#include "sentry/kernel/process.h"
#include "sentry/kernel/signals.h"
#include "sentry/kernel/user_namespace.h"
#include "sentry/mm/call_memory.h"

namespace cordon::sentry {

class FdTable;
class Memory;
class SemaphoreUndo;
class SyscallFilter;
class Tracee;
struct FsContext;

// One guest thread, and the host thread that serves its calls.
class Task : public std::enable_shared_from_this<Task> {
 public:
  // What clone shares or copies. A task that has exited keeps only its credentials, pid
  // namespace and cohort, and an init has no memory, so check before using another task's.
  struct Resources {
    std::shared_ptr<Memory> memory;
    std::shared_ptr<FdTable> fds;
    std::shared_ptr<FsContext> fs;
    CredentialsRef credentials;
    Namespaces namespaces;
    std::shared_ptr<SemaphoreUndo> semaphore_undo;  // Made when first needed.
  };

  // Small things that calls get and set, and that a new task starts with.
  struct Settings {
    std::string name;  // At most 15 bytes.
    int32_t nice = 0;
    int32_t policy = 0;
    bool resets_policy_on_fork = false;
    uint16_t io_priority = 0;
    uint32_t memory_policy = 0;
    uint64_t timer_slack = 50'000;
    uint64_t default_timer_slack = 50'000;
    std::shared_ptr<const SyscallFilter> filter;  // The newest.
    std::vector<bool> excluded_cpus;              // Empty: none.
  };

  // What to do when the task leaves its address space.
  struct ExitDuties {
    Address clear_tid;
    Address robust_list;
    std::shared_ptr<Task> vfork_parent;
  };

  enum class State { kInKernel, kInGuest, kSleeping, kStopped, kExited };

  Task(Kernel& kernel, Charge slot, GlobalPid tid, std::shared_ptr<Process> process,
       Resources resources);
  ~Task();

  [[nodiscard]] Kernel& kernel() const { return kernel_; }
  // In its own namespace.
  [[nodiscard]] Pid tid() const { return tid_.own(); }
  [[nodiscard]] const GlobalPid& global_tid() const { return tid_; }
  [[nodiscard]] Process& process() const { return *process_; }
  // Differs for each syscall, and grows as Kernel::unique_id does.
  [[nodiscard]] uint64_t call_id() const { return call_id_; }
  [[nodiscard]] State state() const { return state_; }

  [[nodiscard]] Memory& memory() const { return *resources.memory; }
  [[nodiscard]] FdTable& fds() const { return *resources.fds; }
  [[nodiscard]] FsContext& fs() const { return *resources.fs; }
  [[nodiscard]] const Credentials& credentials() const { return *resources.credentials; }
  [[nodiscard]] const Namespaces& namespaces() const { return resources.namespaces; }
  [[nodiscard]] PidNamespace& pids() const { return *resources.namespaces.pids; }
  [[nodiscard]] UserNamespace& users() const { return *credentials().user_namespace; }
  void set_credentials(Credentials credentials);
  // Linux's ptrace access check. /proc goes by the file-system ids, and syscalls by the real ones.
  [[nodiscard]] bool may_inspect(const Task& target) const;
  [[nodiscard]] bool may_trace(const Task& target) const;

  [[nodiscard]] CallMemory& bytes() const { return bytes_; }
  // Copies to and from this task's memory, on its own thread. These never give up the kernel lock,
  // and also work without it. They fail with EFAULT, perhaps after copying a part.
  Result<void> copy_in(Address from, MutableBytes into) const;
  Result<void> copy_out(Address to, Bytes from) const;
  // ENAMETOOLONG unless a NUL comes within `limit` bytes.
  [[nodiscard]] Result<std::string> copy_string_in(Address from, size_t limit) const;

  // Makes a waiting task try its condition again.
  void wake();
  // Brings the task out of the guest or of an interruptible wait, to look at `needs_attention`.
  void interrupt();
  // Has a signal to take, or must stop or exit.
  [[nodiscard]] bool needs_attention() const;
  // Its process is stopped, or its tracer wants to hear from it.
  [[nodiscard]] bool must_stop() const;
  // Makes the task exit at its next boundary, without running more guest code.
  void kill();
  [[nodiscard]] bool is_killed() const { return killed_; }
  // Gives up the kernel lock until `wake` or `deadline`. Prefer wait_until.
  void sleep(Deadline deadline = kNoDeadline, State state = State::kSleeping);

  // For a call interrupted partway through a timeout: `return task.resume_later(rest)`. If no
  // handler runs, restart_syscall calls `rest`.
  using Continuation = std::function<Result<uint64_t>(Task&)>;
  Errno resume_later(Continuation rest);
  Continuation take_continuation() { return std::exchange(continuation_, nullptr); }

  [[nodiscard]] platform::Context& context() const { return *context_; }
  void set_context(std::unique_ptr<platform::Context> context);
  // For an exit or an exec that it has asked for: leaves its context to those who share its memory.
  void bequeath_context();
  [[nodiscard]] platform::CpuTime cpu_time() const;

  // Starts the host thread, which runs `prologue` and then the guest, until the task exits.
  Result<void> start(std::function<void(Task&)> prologue);
  // Makes this task alone exit when the current call returns.
  void request_exit(WaitStatus status);
  // Lets go of everything and leaves the process. For a started task, its own thread does this.
  void finish();
  // Does the exit duties, and lets go of the memory. For exit and for exec.
  void leave_address_space();

  Resources resources;
  Settings settings;
  Registers registers{};
  TaskSignals signals;
  ExitDuties exit_duties;
  std::optional<Signal> parent_death_signal;
  // The task that made this one's process, whose exit sends that signal.
  std::weak_ptr<Task> creator;
  // The last exception, for signal frames.
  platform::Stop::Fault last_fault{};
  // The call by which it entered the kernel, or -1. A tracer may change it.
  int64_t call_number = -1;
  std::shared_ptr<Tracee> tracee;     // Null unless it is being traced.
  bool is_gaining_privilege = false;  // It is in the middle of starting a set-id program.

 private:
  friend class Process;
  friend class SleepingMutex::Guard;

  void run();
  platform::Stop run_guest();
  std::unique_ptr<platform::Context> exchange_context(std::unique_ptr<platform::Context> context);
  void free_abandoned_space();
  void signal_orphans();

  Kernel& kernel_;
  Charge slot_;
  GlobalPid tid_;
  uint64_t call_id_;
  std::shared_ptr<Process> process_;
  std::unique_ptr<platform::Context> context_;
  mutable CallMemory bytes_{*this};
  // One that it was the last to leave. Freeing its pages takes long, so that is done unlocked.
  std::unique_ptr<platform::AddressSpace> abandoned_space_;
  std::unique_ptr<platform::Parker> parker_;
  State state_ = State::kInKernel;
  bool killed_ = false;
  bool has_asked_to_exit_ = false;
  bool woken_ = false;
  uint32_t held_ranks_ = 0;
  WaitStatus exit_status_ = WaitStatus::exited(0);
  platform::CpuTime earlier_cpu_time_;
  Continuation continuation_;
};

}  // namespace cordon::sentry
