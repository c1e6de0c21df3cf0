#pragma once

#include <memory>
#include <optional>

#include "platform/base/budget.h"
#include "sentry/abi/signal.h"
#include "sentry/kernel/credentials.h"
#include "sentry/vfs/file.h"

namespace cordon::sentry {

class PidNamespace;
class Process;
class ProcessGroup;

// Marks events that wake waiters but raise no signal, such as room when no write has been refused.
// A hang-up signals all the same.
inline constexpr Events kUnawaited = 1U << 27;

// Signal-driven I/O: whom a file with O_ASYNC tells that it is ready, and by which signal.
class SignalOwner {
 public:
  // The values are those of F_OWNER_*.
  enum class Kind : int32_t { kThread, kProcess, kGroup };

  SignalOwner(File& file, Charge charge) : file_(file), charge_(std::move(charge)) {}

  // Whether the file's kind can signal at all.
  static bool supports(const Task& task, File& file);

  // ESRCH if there is no such owner. Pid 0 is nobody.
  Result<void> set(const Task& task, Kind kind, Pid id);
  [[nodiscard]] Kind kind() const { return kind_; }
  // 0 once the owner has gone.
  [[nodiscard]] Pid id(const PidNamespace& viewer) const;

  // For a file that `supports` it. `fd` is the number that the signals will name.
  void start(const Task& task, Fd fd);
  void stop() { watch_.reset(); }
  // For leases and F_NOTIFY, which signal without O_ASYNC.
  void tell(Fd fd) const;

  // 0 is a plain SIGIO, which says nothing of the file.
  int32_t signal = 0;

 private:
  void announce(Events events) const;
  void send(const SignalInfo& info) const;
  template <class Target>
  void send(Target& target, const Credentials& receiver, const SignalInfo& info) const;

  File& file_;
  Charge charge_;
  Kind kind_ = Kind::kThread;
  std::weak_ptr<Task> thread_;
  std::weak_ptr<Process> process_;
  std::weak_ptr<ProcessGroup> group_;
  CredentialsRef setter_;
  Fd fd_;
  std::optional<Watch> watch_;
};

}  // namespace cordon::sentry
