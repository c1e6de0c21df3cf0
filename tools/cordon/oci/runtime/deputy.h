// The process that stands for a container or an exec: it is in the pid file, holds the stdio, takes
// the signals, and ends with the command's status. It outlives the command line that forks it.
#pragma once

#include "platform/base/channel.h"
#include "platform/base/function_ref.h"
#include "tools/cordon/oci/runtime/context.h"

namespace cordon::oci {

// The deputy's view of its parent.
class Principal {
 public:
  // Says that a step is done, and waits for leave to go on. Fails if the parent has gone, so a
  // crash there leaves no process that nothing has recorded.
  Outcome<void> report();
  // The same, for the last step. From then on a failure is the deputy's to log.
  Outcome<void> take_over();
  // A signalfd of the signals that are meant for the command.
  [[nodiscard]] int signals() const { return signals_.get(); }

 private:
  friend class Deputy;

  Channel channel_;
  UniqueFd signals_;
};

class Deputy {
 public:
  // Forks, and runs `work` in the child. If it `detaches`, that leads a session of its own.
  static Outcome<Deputy> start(Context& context, bool detaches,
                               FunctionRef<Outcome<int>(Principal&)> work);
  Deputy(Deputy&& other) noexcept
      : context_(other.context_),
        pid_(std::exchange(other.pid_, 0)),
        channel_(std::move(other.channel_)) {}
  // Ends it, unless it has been dismissed.
  ~Deputy();

  [[nodiscard]] pid_t pid() const { return pid_; }
  Outcome<void> await_report();
  void proceed() const;
  // It goes on by itself.
  void dismiss() { pid_ = 0; }
  // Waits for its end and returns its status, passing on what is read from `signals`.
  int wait(int signals);

 private:
  Deputy(Context& context, pid_t pid, Channel channel)
      : context_(context), pid_(pid), channel_(std::move(channel)) {}

  int reap();

  Context& context_;
  pid_t pid_;
  Channel channel_;
};

// Does nothing if `path` is empty.
Outcome<void> write_pid_file(const std::string& path, pid_t pid);

}  // namespace cordon::oci
