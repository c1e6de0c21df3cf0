// The host processes behind the guest: control threads and guest threads.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "platform/platform.h"
#include "platform/seccomp/slots.h"

namespace cordon::platform::seccomp {

class HostProcess {
 public:
  // `mailbox` is null for a control thread.
  HostProcess(pid_t pid, std::shared_ptr<SlotLease> slots, stub::Mailbox* mailbox)
      : pid_(pid), slots_(std::move(slots)), mailbox_(mailbox) {}
  virtual ~HostProcess() = default;

  // Once the process is dead, this number may be another's.
  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] bool is_dead() const { return dead_; }
  void signal(int number);
  [[nodiscard]] std::optional<CpuTime> cpu_time() const;

  // For a guest thread. Waits for the baton, and returns false if the thread dies instead.
  // The fuzzer overrides it, to take the guest's turn with no process.
  virtual bool wait_for_baton(bool may_yield, uint64_t& lateness);

 private:
  friend class Reaper;

  void announce_death();

  pid_t pid_;
  UniqueFd pidfd_;
  std::shared_ptr<SlotLease> slots_;
  stub::Mailbox* mailbox_;
  std::atomic<bool> killed_by_sentry_ = false;
  std::atomic<bool> dead_ = false;
  std::atomic<bool> death_is_announced_ = false;
  std::atomic<bool> has_sleeper_ = false;
};

// The thread that is parent to every host process, and learns of their deaths. If it dies, they do.
class Reaper {
 public:
  // Runs `become_template` in a copy of this process that shares its descriptors.
  Result<void> start(const std::function<void()>& become_template, int& pidfd);
  // Waits until every process has died.
  ~Reaper();

  // Takes charge of a process that has announced itself. Its pidfd is at `claimed_pidfd`, unless a
  // guest has had the chance to lie about that.
  Result<void> adopt(const std::shared_ptr<HostProcess>& process, int claimed_pidfd, bool trusted);
  // How many have died without being adopted.
  [[nodiscard]] uint64_t stillborn() const { return stillborn_; }

 private:
  void reap_all();
  void record_death(pid_t pid, bool by_sigkill);
  // Whether there were any. Needs `mutex_`.
  bool kill_sharers_of(const HostProcess& victim);

  std::mutex mutex_;
  std::map<pid_t, std::shared_ptr<HostProcess>> living_;
  // Deaths not yet announced. It takes the nodes of `living_`, since memory is short just then.
  std::multimap<pid_t, std::shared_ptr<HostProcess>> withheld_;
  std::atomic<uint64_t> stillborn_ = 0;
  std::thread thread_;
};

// The child of this process that `fd` is a pidfd for, or 0. The second works on any Linux, by
// stopping the child for a moment; the first falls back on it.
pid_t pidfd_owner(int fd);
pid_t pidfd_owner_by_stopping(int fd);

}  // namespace cordon::platform::seccomp
