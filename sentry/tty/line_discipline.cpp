#include "sentry/tty/line_discipline.h"

#include <asm/ioctls.h>
#include <asm/termbits.h>

#include <algorithm>

namespace cordon::sentry {
namespace {

constexpr uint8_t control(char letter) { return static_cast<uint8_t>(letter ^ 0x40); }

// Linux takes Latin-1's letters for letters, and so the first bytes of most UTF-8 characters too.
bool is_in_word(uint8_t c) {
  const int lower = c | 0x20;
  return c == '_' || (c >= '0' && c <= '9') || (lower >= 'a' && lower <= 'z') ||
         (c >= 0xc0 && lower != 0xf7);
}

// Whether the far end of a packet-mode pty may act on ^S and ^Q by itself.
bool has_usual_flow_control(const Termios& settings) {
  return (settings.input_flags & IXON) != 0 && settings.characters[VSTOP] == control('S') &&
         settings.characters[VSTART] == control('Q');
}

}  // namespace

Termios LineDiscipline::default_settings() {
  Termios settings{
      .input_flags = ICRNL | IXON,
      .output_flags = OPOST | ONLCR,
      .control_flags = B38400 | CS8 | CREAD,
      .local_flags = ISIG | ICANON | ECHO | ECHOE | ECHOK | ECHOCTL | ECHOKE | IEXTEN,
  };
  auto& keys = settings.characters;
  keys[VINTR] = control('C');
  keys[VQUIT] = control('\\');
  keys[VERASE] = control('?');
  keys[VKILL] = control('U');
  keys[VEOF] = control('D');
  keys[VMIN] = 1;
  keys[VSTART] = control('Q');
  keys[VSTOP] = control('S');
  keys[VSUSP] = control('Z');
  keys[VREPRINT] = control('R');
  keys[VDISCARD] = control('O');
  keys[VWERASE] = control('W');
  keys[VLNEXT] = control('V');
  return settings;
}

LineDiscipline::LineDiscipline(std::function<void(Signal)> on_signal)
    : on_signal_(std::move(on_signal)) {}

bool LineDiscipline::is_canonical() const { return local_flag(ICANON) && !local_flag(EXTPROC); }

void LineDiscipline::configure(const Termios& settings) {
  const Termios old = std::exchange(settings_, settings);
  if (((old.local_flags ^ settings.local_flags) & (ICANON | EXTPROC)) != 0) {
    // Unread input survives: without its line ends, or else as one finished line.
    for (Cell& cell : input_) cell.mark = Mark::kNone;
    line_start_ = is_canonical() ? input_.size() : 0;
    if (line_start_ != 0) {
      input_.back().mark = input_.back().byte == 0 ? Mark::kEndOfFile : Mark::kEndOfLine;
    }
    literal_next_ = printing_erasure_ = false;
  }
  if ((old.input_flags & IXON) != 0 && !input_flag(IXON)) set_stopped(false);

  if (const bool usual = has_usual_flow_control(settings); usual != has_usual_flow_control(old)) {
    report(usual ? TIOCPKT_DOSTOP : TIOCPKT_NOSTOP, TIOCPKT_DOSTOP | TIOCPKT_NOSTOP);
  }
  if (((old.local_flags | settings.local_flags) & EXTPROC) != 0) report(TIOCPKT_IOCTL);
  drain_backlog();
}

void LineDiscipline::report(uint8_t event, uint8_t opposite) {
  packet_status_ = (packet_status_ & ~opposite) | event;
}

// The program's side.

size_t LineDiscipline::input_size() const {
  if (!is_canonical()) return input_.size();
  const auto end = input_.begin() + static_cast<ptrdiff_t>(line_start_);
  return static_cast<size_t>(
      std::count_if(input_.begin(), end, [](Cell cell) { return cell.mark != Mark::kEndOfFile; }));
}

size_t LineDiscipline::read(MutableBytes into) {
  if (into.empty()) return 0;
  size_t size = 0;
  // An end of file that follows the last byte to fit goes with it, or it would be read as one.
  while (has_input() && (size < into.size() || input_.front().mark == Mark::kEndOfFile)) {
    const Cell cell = input_.front();
    input_.pop_front();
    if (line_start_ != 0) --line_start_;
    if (cell.mark != Mark::kEndOfFile) into[size++] = std::byte{cell.byte};
    if (cell.mark != Mark::kNone) break;
  }
  drain_backlog();
  return size;
}

size_t LineDiscipline::write(Bytes text) {
  size_t size = 0;
  while (size < text.size() && has_room_for_output()) {
    output_.add(std::to_integer<uint8_t>(text[size++]));
  }
  release_echoes();
  return size;
}

void LineDiscipline::flush_input() {
  discard_backlog();
  discard_input();
}

void LineDiscipline::discard_input() {
  input_.clear();
  line_start_ = 0;
  literal_next_ = printing_erasure_ = false;
  report(TIOCPKT_FLUSHREAD);
}

// On Linux one buffer's worth has already reached the other side, and is out of reach.
void LineDiscipline::flush_output() {
  output_.discard_after(kInputLimit);
  report(TIOCPKT_FLUSHWRITE);
}

// Flow control.

void LineDiscipline::suspend_output(bool suspended) {
  if (std::exchange(suspended_, suspended) != suspended) set_stopped(suspended);
}

void LineDiscipline::send_control(uint8_t c) {
  if (suspended_) return;
  const auto byte = static_cast<char>(c);
  output_.add_verbatim({&byte, 1}, 0);
  output_.release();
}

void LineDiscipline::set_stopped(bool stopped) {
  if (stopped == stopped_ || (suspended_ && !stopped)) return;
  stopped_ = stopped;
  report(stopped ? TIOCPKT_STOP : TIOCPKT_START, TIOCPKT_STOP | TIOCPKT_START);
  release_echoes();
}

void LineDiscipline::release_echoes() {
  if (!stopped_) output_.release();
}

bool LineDiscipline::control_flow(uint8_t c) {
  if (!input_flag(IXON) || (!is_key(c, VSTART) && !is_key(c, VSTOP))) return false;
  set_stopped(!is_key(c, VSTART));
  return true;
}

// The keyboard's side.

size_t LineDiscipline::type(Bytes keys) {
  const size_t size = std::min(keys.size(), kBacklogLimit - backlog_.size());
  backlog_ += as_text(keys.first(size));
  drain_backlog();
  // The start key must not wait behind input that a program, stuck in a write, is not reading.
  const auto fresh = backlog_.end() - static_cast<ptrdiff_t>(std::min(size, backlog_.size()));
  const auto acted_on = [&](char c) { return control_flow(static_cast<uint8_t>(c)); };
  backlog_.erase(std::remove_if(fresh, backlog_.end(), acted_on), backlog_.end());
  return size;
}

void LineDiscipline::drain_backlog() {
  size_t taken = 0;
  while (taken < backlog_.size() && make_room()) receive(static_cast<uint8_t>(backlog_[taken++]));
  backlog_.erase(0, taken);
  release_echoes();
}

// A line that fills the queue could never be read, so it goes on taking keys. Each lands on the
// spare place after the limit, where the line's end will stay.
bool LineDiscipline::make_room() {
  if (input_.size() < kInputLimit) return true;
  if (!is_canonical() || line_start_ != 0) return false;
  input_.resize(kInputLimit);
  return true;
}

// A zero in the table of keys turns its function off.
bool LineDiscipline::is_key(uint8_t c, size_t function) const {
  return c != 0 && c == settings_.characters[function];
}

void LineDiscipline::receive(uint8_t c) {
  if (input_flag(ISTRIP)) c &= 0x7f;
  if (input_flag(IUCLC) && local_flag(IEXTEN) && c >= 'A' && c <= 'Z') c += 'a' - 'A';
  if (local_flag(EXTPROC)) {
    ++arrivals_;
    return input_.push_back({c, Mark::kNone});
  }

  const bool literal = std::exchange(literal_next_, false);
  if (!literal && (control_flow(c) || raise_for(c))) return;
  if (input_flag(IXON) && input_flag(IXANY)) set_stopped(false);
  if (literal) {
    echo_typed(c);
    return insert(c);
  }

  const bool is_return = c == '\r';
  if (is_return && input_flag(IGNCR)) return;
  if (is_return && input_flag(ICRNL)) {
    c = '\n';
  } else if (c == '\n' && input_flag(INLCR)) {
    c = '\r';
  }
  if (is_canonical() && edit_line(c)) return;
  // Outside canonical mode only the return key starts a new line; a typed newline shows as ^J.
  if (is_return && c == '\n') {
    if (local_flag(ECHO)) output_.add(c);
  } else {
    echo_typed(c);
  }
  insert(c);
}

bool LineDiscipline::raise_for(uint8_t c) {
  if (!local_flag(ISIG)) return false;
  if (is_key(c, VINTR)) {
    on_signal_(SIGINT);
  } else if (is_key(c, VQUIT)) {
    on_signal_(SIGQUIT);
  } else if (is_key(c, VSUSP)) {
    on_signal_(SIGTSTP);
  } else {
    return false;
  }
  if (!local_flag(NOFLSH)) {
    discard_input();
    flush_output();
  }
  if (input_flag(IXON)) set_stopped(false);
  if (local_flag(ECHO)) echo(c);
  return true;
}

void LineDiscipline::insert(uint8_t c, Mark mark) {
  // PARMRK reports errors with a prefix of 0xff, so a real one is doubled.
  if (c == 0xff && input_flag(PARMRK)) input_.push_back({c, Mark::kNone});
  input_.push_back({c, mark});
  if (mark != Mark::kNone) line_start_ = input_.size();
  if (mark != Mark::kNone || !is_canonical()) ++arrivals_;
}

// Canonical editing.

bool LineDiscipline::edit_line(uint8_t c) {
  const bool extended = local_flag(IEXTEN);
  if (is_key(c, VERASE)) {
    erase_character();
  } else if (extended && is_key(c, VWERASE)) {
    erase_word();
  } else if (is_key(c, VKILL)) {
    erase_line();
  } else if (extended && is_key(c, VLNEXT)) {
    literal_next_ = true;
    end_printed_erasure();
    if (local_flag(ECHO) && local_flag(ECHOCTL)) {
      output_.add('^');
      output_.add('\b');
    }
  } else if (extended && local_flag(ECHO) && is_key(c, VREPRINT)) {
    reprint();
  } else if (c == '\n') {
    if (local_flag(ECHO | ECHONL)) output_.add(c);
    insert(c, Mark::kEndOfLine);
  } else if (is_key(c, VEOF)) {
    insert(0, Mark::kEndOfFile);
  } else if (is_key(c, VEOL) || (extended && is_key(c, VEOL2))) {
    if (local_flag(ECHO)) echo(c);
    insert(c, Mark::kEndOfLine);
  } else {
    return false;
  }
  return true;
}

// Where the line's last character starts. Nothing if it has none, or only the tail of one.
std::optional<size_t> LineDiscipline::last_character() const {
  for (size_t at = input_.size(); at > line_start_; --at) {
    if (!continues_character(settings_, input_[at - 1].byte)) return at - 1;
  }
  return std::nullopt;
}

void LineDiscipline::erase_character() {
  const auto start = last_character();
  if (!start) return;
  if (local_flag(ECHOE | ECHOPRT)) return rub_out(*start);
  input_.resize(*start);
  if (local_flag(ECHO)) echo(settings_.characters[VERASE]);
  if (line_is_empty()) end_printed_erasure();
}

void LineDiscipline::erase_word() {
  bool reached_word = false;
  while (const auto start = last_character()) {
    const bool in_word = is_in_word(input_[*start].byte);
    if (reached_word && !in_word) break;
    reached_word = in_word;
    rub_out(*start);
  }
}

void LineDiscipline::erase_line() {
  if (line_is_empty()) return;
  constexpr uint32_t kVisualKill = ECHO | ECHOE | ECHOK | ECHOKE;
  if ((settings_.local_flags & kVisualKill) == kVisualKill) {
    while (const auto start = last_character()) rub_out(*start);
    return;
  }
  input_.resize(line_start_);
  if (!local_flag(ECHO)) return;
  end_printed_erasure();
  echo(settings_.characters[VKILL]);
  if (local_flag(ECHOK)) output_.add('\n');
}

// Removes the last character, which begins at `start`, from the line and from the screen.
void LineDiscipline::rub_out(size_t start) {
  const uint8_t c = input_[start].byte;
  if (!local_flag(ECHO)) return input_.resize(start);
  if (local_flag(ECHOPRT)) {
    // Paper cannot be wiped, so what is erased is printed again, \like this/.
    if (!std::exchange(printing_erasure_, true)) output_.add('\\');
    for (size_t at = start; at < input_.size(); ++at) echo(input_[at].byte);
  } else if (c == '\t') {
    back_over_tab(start);
  } else {
    const int width = !is_control(c) ? 1 : local_flag(ECHOCTL) ? 2 : 0;
    for (int column = 0; column < width; ++column) {
      for (const char wipe : {'\b', ' ', '\b'}) output_.add(static_cast<uint8_t>(wipe));
    }
  }
  input_.resize(start);
  if (line_is_empty()) end_printed_erasure();
}

// The tab's width follows from that of the text since the tab before, or since the prompt.
void LineDiscipline::back_over_tab(size_t tab) {
  uint32_t column = 0;
  size_t at = tab;
  for (; at > line_start_ && input_[at - 1].byte != '\t'; --at) {
    const uint8_t c = input_[at - 1].byte;
    if (is_control(c)) {
      column += local_flag(ECHOCTL) ? 2 : 0;
    } else if (!continues_character(settings_, c)) {
      ++column;
    }
  }
  if (at == line_start_) column += output_.line_column();
  const uint32_t width = OutputQueue::kTabWidth - column % OutputQueue::kTabWidth;
  output_.add_verbatim(std::string(width, '\b'), -static_cast<int>(width));
}

void LineDiscipline::reprint() {
  end_printed_erasure();
  echo(settings_.characters[VREPRINT]);
  output_.add('\n');
  // Holding the key down must not cost a whole line's work each time for echoes that are lost.
  for (size_t at = line_start_; at < input_.size() && !output_.is_full(); ++at) {
    echo(input_[at].byte);
  }
}

// Echoing.

void LineDiscipline::echo(uint8_t c) {
  if (!local_flag(ECHOCTL) || !is_control(c) || c == '\t') return output_.add(c);
  const std::array<char, 2> spelling{'^', static_cast<char>(c ^ 0x40)};
  output_.add_verbatim({spelling.data(), spelling.size()}, 2);
}

void LineDiscipline::echo_typed(uint8_t c) {
  if (!local_flag(ECHO)) return;
  end_printed_erasure();
  if (line_is_empty()) output_.begin_line();
  echo(c);
}

void LineDiscipline::end_printed_erasure() {
  if (local_flag(ECHO) && std::exchange(printing_erasure_, false)) output_.add('/');
}

}  // namespace cordon::sentry
