// Makes the launcher look, to its caller, like the command itself: it passes signals in, and stops
// when the command does.
#pragma once

#include <functional>
#include <variant>

#include "tools/cordon/relay/streams.h"
#include "tools/cordon/sandbox/sandbox.h"

namespace cordon::relay {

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

  // What the launcher does when job control stops the command.
  enum class OnStop : uint8_t {
    kGoOn,
    kStop,
    kStopSandbox,  // Since it enforces limits, the whole sandbox stops with it.
  };
  // Takes each event that is not about the command's own life.
  using Observer = std::function<void(const sandbox::Event&)>;

  Job(sandbox::Line& line, control::CommandId id, Streams& streams, Observer observer, int signals,
      OnStop on_stop)
      : line_(line),
        id_(id),
        streams_(streams),
        observer_(std::move(observer)),
        signals_(signals),
        on_stop_(on_stop) {}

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

  sandbox::Line& line_;
  control::CommandId id_;
  Streams& streams_;
  Observer observer_;
  int signals_;
  OnStop on_stop_;
  bool stop_requested_ = false;  // The command has been sent a signal that may stop it,
  bool stop_overtaken_ = false;  // and then SIGCONT, before it said that it had stopped.
  bool orphaned_ = false;
  bool interrupted_ = false;
};

// Lets `signal` take its default action on the launcher, or on its whole process group.
void suffer(int signal, bool with_group);

}  // namespace cordon::relay
