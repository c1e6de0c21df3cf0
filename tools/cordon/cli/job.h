// Makes the launcher look, to its caller, like the command itself: it passes signals in, and stops
// when the command does.
#pragma once

#include <variant>

#include "tools/cordon/cli/streams.h"
#include "tools/cordon/cli/witness.h"
#include "tools/cordon/sandbox/sandbox.h"

namespace cordon::cli {

// Holds back the signals that are meant for the command, from now until the process ends, and
// returns a signalfd of them.
Result<UniqueFd> intercept_signals();

// Reads one of those signals that somebody else sent. 0 if there is none.
struct Intercepted {
  int signal = 0;
  bool from_terminal = false;

  static Intercepted read(int signals);
};

class Job {
 public:
  using End = std::variant<control::Exited, control::Refused>;

  // If it `has_limits` that the launcher enforces, the whole sandbox stops whenever the launcher
  // does.
  Job(sandbox::Sandbox& sandbox, control::CommandId id, Streams& streams, Witness& witness,
      int signals, bool has_limits)
      : sandbox_(sandbox),
        id_(id),
        streams_(streams),
        witness_(witness),
        signals_(signals),
        has_limits_(has_limits) {}

  // Relays streams, signals and log lines until the command has ended.
  Outcome<End> run();

  // Who else Ctrl-C would have reached, had the command been run bare.
  enum class Interrupt : uint8_t { kNone, kDelivered, kSwallowed };
  [[nodiscard]] Interrupt interrupt() const;

 private:
  Outcome<std::optional<End>> take_events();
  void forward(Intercepted received);
  void on_terminal_wanted(control::TerminalWanted::Use use);
  void on_stopped(int signal);
  void send(int signal, control::SendSignal::Target target);

  sandbox::Sandbox& sandbox_;
  control::CommandId id_;
  Streams& streams_;
  Witness& witness_;
  int signals_;
  bool has_limits_;
  bool stop_requested_ = false;  // The command has been sent a signal that may stop it,
  bool stop_overtaken_ = false;  // and then SIGCONT, before it said that it had stopped.
  bool orphaned_ = false;
  bool interrupted_ = false;
};

// Lets `signal` take its default action on the launcher, or on its whole process group.
void suffer(int signal, bool with_group);

}  // namespace cordon::cli
