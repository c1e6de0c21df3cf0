#include "sentry/tty/output_queue.h"

#include <asm/termbits.h>

namespace cordon::sentry {

bool continues_character(const Termios& settings, uint8_t c) {
  return (settings.input_flags & IUTF8) != 0 && (c & 0xc0) == 0x80;
}

void OutputQueue::add(uint8_t c) {
  int columns = 0;
  if ((settings_.output_flags & OPOST) != 0) {
    if (c == '\n') return add_newline();
    if (c == '\r') return add_return();
    if (c == '\t') return add_tab();
    if (c == '\b') columns = -1;
    if (!is_control(c) && !continues_character(settings_, c)) columns = 1;
    if ((settings_.output_flags & OLCUC) != 0 && c >= 'a' && c <= 'z') c -= 'a' - 'A';
  }
  const auto byte = static_cast<char>(c);
  add_verbatim({&byte, 1}, columns);
}

void OutputQueue::add_newline() {
  if ((settings_.output_flags & (ONLCR | ONLRET)) != 0) cursor_.column = 0;
  begin_line();
  add_verbatim((settings_.output_flags & ONLCR) != 0 ? "\r\n" : "\n", 0);
}

void OutputQueue::add_return() {
  if ((settings_.output_flags & ONOCR) != 0 && cursor_.column == 0) return;
  const bool as_newline = (settings_.output_flags & OCRNL) != 0;
  if (!as_newline || (settings_.output_flags & ONLRET) != 0) cursor_ = {};
  add_verbatim(as_newline ? "\n" : "\r", 0);
}

void OutputQueue::add_tab() {
  const uint32_t width = kTabWidth - cursor_.column % kTabWidth;
  const bool expand = (settings_.output_flags & TABDLY) == XTABS;
  add_verbatim(expand ? std::string(width, ' ') : "\t", static_cast<int>(width));
}

void OutputQueue::add_verbatim(std::string_view text, int columns) {
  if (is_full()) return;
  bytes_ += text;
  const int64_t column = int64_t{cursor_.column} + columns;
  cursor_.column = column < 0 ? 0 : static_cast<uint32_t>(column);
}

void OutputQueue::release() {
  released_ = bytes_.size();
  released_cursor_ = cursor_;
}

size_t OutputQueue::take(MutableBytes into) {
  const size_t size = copy_bytes(into, text_bytes(bytes_).first(released_));
  bytes_.erase(0, size);
  released_ -= size;
  return size;
}

void OutputQueue::discard_after(size_t count) {
  released_ = std::min(released_, count);
  bytes_.resize(released_);
  cursor_ = released_cursor_;
}

}  // namespace cordon::sentry
