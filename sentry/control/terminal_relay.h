#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "platform/base/unique_fd.h"
#include "sentry/control/protocol.h"
#include "sentry/fs/devpts/console.h"
#include "sentry/kernel/event_loop.h"

namespace cordon::sentry {

// A command's pty, and the socket over which the launcher types into it and shows its output.
// Destroying it hangs the pty up.
class TerminalRelay {
 public:
  // `send` passes an event on to the launcher. It must not destroy the relay.
  TerminalRelay(Kernel& kernel, control::CommandId command, const control::Terminal& settings,
                UniqueFd socket, std::function<void(const control::Event&)> send);

  // Makes the pty, as the controlling terminal of `task`, and returns its slave.
  Result<FileRef> attach(Task& task);
  void resize(const control::WindowSize& size);
  // False if there is no pty.
  bool signal_foreground(Signal signal);
  // Has each use of the keyboard reported once more.
  void forget_uses() { reported_uses_ = 0; }
  // Sends `change` once all that the pty holds now is in the socket. As for wait, a later change
  // replaces one that is still held back.
  void send_after_output(control::Event change);

 private:
  void schedule();
  void pump_input();
  void pump_output();
  bool flush_output();
  void collect_output();
  void hang_up();
  void report(TerminalUse use);

  Kernel& kernel_;
  control::CommandId command_;
  control::Terminal settings_;
  UniqueFd socket_;
  std::function<void(const control::Event&)> send_;
  Alarm pump_;
  std::unique_ptr<HostWatch> socket_watch_;
  std::unique_ptr<Console> console_;
  std::optional<Watch> console_watch_;

  std::vector<std::byte> keys_;    // Read from the socket, and waiting for room in the pty.
  std::vector<std::byte> output_;  // The reverse.
  std::optional<control::Event> after_output_;   // Goes when `output_` has.
  std::optional<control::Event> after_console_;  // Goes when the next `output_` has.
  uint32_t reported_uses_ = 0;
};

}  // namespace cordon::sentry
