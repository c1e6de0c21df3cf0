#pragma once

#include <string>

#include "platform/base/bytes.h"
#include "sentry/abi/terminal.h"

namespace cordon::sentry {

// ASCII's, whatever the locale.
constexpr bool is_control(uint8_t c) { return c < ' ' || c == 0x7f; }
// Whether `c` is a later byte of a character, and so takes no column of its own.
bool continues_character(const Termios& settings, uint8_t c);

// What is on its way to a terminal's screen, and the column at which it leaves the cursor.
//
// Added bytes are held back until `release`, so that echoes can wait for a stopped terminal.
class OutputQueue {
 public:
  // A program's write waits at this size.
  static constexpr size_t kWriteLimit = 16 * 1024;
  // An echo cannot wait, so it has more room, and past that is lost as on Linux.
  static constexpr size_t kCapacity = 3 * kWriteLimit;
  static constexpr uint32_t kTabWidth = 8;

  // `settings` must outlive the queue.
  explicit OutputQueue(const Termios& settings) : settings_(settings) {}

  // Maps `c` as the output flags say.
  void add(uint8_t c);
  // Adds `text` as it is, which moves the cursor by `columns`.
  void add_verbatim(std::string_view text, int columns);
  void release();

  [[nodiscard]] bool has_room() const { return bytes_.size() < kWriteLimit; }
  [[nodiscard]] bool is_full() const { return bytes_.size() >= kCapacity; }
  [[nodiscard]] size_t released() const { return released_; }
  size_t take(MutableBytes into);
  // Keeps the first `count` released bytes.
  void discard_after(size_t count);

  // Where the line that is being typed began, which erasing a tab must know.
  [[nodiscard]] uint32_t line_column() const { return cursor_.line_column; }
  void begin_line() { cursor_.line_column = cursor_.column; }

 private:
  struct Position {
    uint32_t column = 0;
    uint32_t line_column = 0;
  };

  void add_newline();
  void add_return();
  void add_tab();

  const Termios& settings_;
  std::string bytes_;
  size_t released_ = 0;
  Position cursor_;
  Position released_cursor_;
};

}  // namespace cordon::sentry
