#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "platform/base/unique_fd.h"
#include "sentry/control/protocol.h"
#include "sentry/control/terminal_relay.h"
#include "sentry/kernel/spawn.h"

namespace cordon::sentry {

// A process that the launcher asked for, from the request until its last event.
class Command : public std::enable_shared_from_this<Command> {
 public:
  using Send = std::function<void(const control::Event&)>;

  // `send` passes an event on to the launcher. It must not destroy the command.
  Command(control::Spawn request, std::vector<UniqueFd> handles, Send send);

  void start(Task& init);
  void signal(const control::SendSignal& request);
  void release();
  void resize(const control::WindowSize& size);

 private:
  Outcome<void> prepare(Task& task, std::vector<std::string>& environment);
  void await_release(Task& task);
  Result<void> open_streams(Task& task, const FileRef& terminal);
  Result<FileRef> open_stream(Task& task, const control::Stream& stream, const FileRef& terminal);
  void report(const SpawnRequest::Refusal& refusal);
  void report(WaitStatus status);

  control::Spawn request_;
  std::vector<UniqueFd> handles_;
  Send send_;
  std::unique_ptr<TerminalRelay> terminal_;
  std::weak_ptr<Process> process_;
  bool is_released_ = false;
};

}  // namespace cordon::sentry
