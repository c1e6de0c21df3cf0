// The caller's terminal, relayed to a pty in the sentry.
//
// Most commands never read their terminal, so it is left as it is until the guest asks for input.
// Until then the host turns Ctrl-C into a signal, keys typed ahead stay for the shell, and a pager
// in the same pipeline has the keyboard to itself. From then on it is raw whenever the launcher is
// in the foreground, and the guest's pty does the editing, echoing and signalling.
#pragma once

#include <termios.h>

#include <memory>

#include "sentry/control/protocol.h"
#include "tools/cordon/relay/pump.h"

namespace cordon::relay {

// SIGTTIN and SIGTTOU must be blocked, and there can be only one at a time.
class Terminal {
 public:
  struct Polls {
    Pump::Polls screen;
    Pump::Polls keys;
    pollfd activity;
  };

  // `input` and `output` are inherited descriptors of one terminal, open that way; either may be
  // -1. `socket` leads to the pty.
  static Result<std::unique_ptr<Terminal>> open(int input, int output, UniqueFd socket);
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal() { release(); }

  // What the pty should start with.
  [[nodiscard]] control::Terminal description() const;
  [[nodiscard]] control::WindowSize size() const;
  // Whether a shell can stop and resume the launcher through it.
  [[nodiscard]] bool has_job_control() const { return controlling_; }
  [[nodiscard]] bool in_background() const;
  // Whether the keys last relayed held VINTR or VSUSP, which the host would have made a signal for
  // the launcher's whole process group.
  [[nodiscard]] bool swallowed(int control_character) const;

  // The guest wants input from now on.
  void want_keys() { keys_wanted_ = true; }
  // For a pty that nobody else uses: it is raw from now on, in both directions.
  void take_whole();
  // Gives the terminal back as it was, until the next call of `polls`.
  void release();
  // Leaves further keys to the caller. It stays raw for the output that is still to come.
  void close_keys() { keys_.close(); }
  void flush() { screen_.flush(); }
  [[nodiscard]] bool has_output() const { return screen_.is_open(); }

  // Takes the keyboard, if that is due, and says what to wait for.
  Polls polls();
  void advance(const Polls& polled);

 private:
  Terminal() = default;
  void follow_foreground();
  void go_raw();
  void take_typed_lines();
  void adapt_output(std::string& text);

  UniqueFd device_;
  UniqueFd activity_;  // An edge-triggered epoll of the keyboard.
  Pump screen_;
  Pump keys_;
  bool controlling_ = false;
  bool pty_adds_returns_ = false;  // As it started.
  bool keys_wanted_ = false;
  bool raw_ = false;
  bool is_whole_ = false;
  termios saved_{};
  std::string last_keys_;
  char last_output_ = 0;
  bool holds_return_ = false;
};

}  // namespace cordon::relay
