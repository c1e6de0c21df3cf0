#pragma once

#include <deque>
#include <functional>
#include <string>
#include <utility>

#include "sentry/abi/signal.h"
#include "sentry/tty/output_queue.h"

namespace cordon::sentry {

// Everything that a terminal does to the bytes between a keyboard and screen on one side and a
// program on the other. It knows nothing of tasks or time, and never waits: a transfer returns how
// many bytes it moved.
class LineDiscipline {
 public:
  // The most input that is ready for the program. A longer line loses its end, as on Linux.
  static constexpr size_t kInputLimit = 4095;
  // Further keys wait, unseen, until the program makes room.
  static constexpr size_t kBacklogLimit = 16 * 1024;

  // What Linux gives a new pty.
  static Termios default_settings();

  // `on_signal` is told of the interrupt, quit and suspend keys.
  explicit LineDiscipline(std::function<void(Signal)> on_signal);
  LineDiscipline(const LineDiscipline&) = delete;
  LineDiscipline& operator=(const LineDiscipline&) = delete;

  [[nodiscard]] const Termios& settings() const { return settings_; }
  void configure(const Termios& settings);
  // Whether the program reads whole lines.
  [[nodiscard]] bool is_canonical() const;

  // The keyboard and the screen.
  [[nodiscard]] bool has_room_for_keys() const { return backlog_.size() < kBacklogLimit; }
  size_t type(Bytes keys);
  [[nodiscard]] size_t output_size() const { return output_.released(); }
  size_t take_output(MutableBytes into) { return output_.take(into); }
  void discard_backlog() { backlog_.clear(); }
  void discard_visible_output() { output_.discard_after(0); }

  // The program. With `has_input`, a read of nothing is an end of file.
  [[nodiscard]] bool has_input() const {
    return is_canonical() ? line_start_ != 0 : !input_.empty();
  }
  [[nodiscard]] size_t input_size() const;
  // Goes up whenever there is more to read.
  [[nodiscard]] uint64_t arrivals() const { return arrivals_; }
  size_t read(MutableBytes into);
  [[nodiscard]] bool has_room_for_output() const { return !stopped_ && output_.has_room(); }
  size_t write(Bytes text);
  void flush_input();
  void flush_output();
  // As tcflow does. The start key cannot undo this.
  void suspend_output(bool suspended);
  // Sends a flow-control character to the screen, even while output is stopped.
  void send_control(uint8_t c);

  // The TIOCPKT_* events that have happened since they were last taken.
  [[nodiscard]] uint8_t packet_status() const { return packet_status_; }
  uint8_t take_packet_status() { return std::exchange(packet_status_, 0); }

 private:
  enum class Mark : uint8_t { kNone, kEndOfLine, kEndOfFile };
  struct Cell {
    uint8_t byte;
    Mark mark;
  };

  [[nodiscard]] bool input_flag(uint32_t flag) const { return (settings_.input_flags & flag) != 0; }
  [[nodiscard]] bool local_flag(uint32_t flag) const { return (settings_.local_flags & flag) != 0; }
  [[nodiscard]] bool is_key(uint8_t c, size_t function) const;
  [[nodiscard]] bool line_is_empty() const { return input_.size() == line_start_; }

  void drain_backlog();
  [[nodiscard]] bool make_room();
  void receive(uint8_t c);
  bool control_flow(uint8_t c);
  bool raise_for(uint8_t c);
  bool edit_line(uint8_t c);
  void insert(uint8_t c, Mark mark = Mark::kNone);
  void discard_input();
  void set_stopped(bool stopped);
  void release_echoes();
  void report(uint8_t event, uint8_t opposite = 0);

  void erase_character();
  void erase_word();
  void erase_line();
  [[nodiscard]] std::optional<size_t> last_character() const;
  void rub_out(size_t start);
  void back_over_tab(size_t tab);
  void reprint();
  void echo(uint8_t c);
  void echo_typed(uint8_t c);
  void end_printed_erasure();

  std::function<void(Signal)> on_signal_;
  Termios settings_ = default_settings();
  std::string backlog_;
  std::deque<Cell> input_;
  size_t line_start_ = 0;  // In canonical mode, of the line that can still be edited.
  uint64_t arrivals_ = 0;
  OutputQueue output_{settings_};
  bool literal_next_ = false;
  bool printing_erasure_ = false;
  bool stopped_ = false;
  bool suspended_ = false;
  uint8_t packet_status_ = 0;
};

}  // namespace cordon::sentry
