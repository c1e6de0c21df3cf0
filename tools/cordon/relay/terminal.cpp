#include "tools/cordon/relay/terminal.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

namespace cordon::relay {
namespace {

// What a crash must undo. A signal handler can reach only globals.
constinit struct {
  volatile sig_atomic_t fd = -1;
  termios settings{};
} rescue;

void rescue_terminal(int signal) {
  if (rescue.fd >= 0) tcsetattr(rescue.fd, TCSANOW, &rescue.settings);
  raise(signal);
}

void arm_rescue(int fd, const termios& settings) {
  rescue.settings = settings;
  rescue.fd = fd;
  struct sigaction action {};
  action.sa_handler = rescue_terminal;
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}) {
    sigaction(signal, &action, nullptr);
  }
}

bool adds_returns(tcflag_t output_flags) {
  return (output_flags & (OPOST | ONLCR)) == (OPOST | ONLCR);
}

}  // namespace

Result<std::unique_ptr<Terminal>> Terminal::open(int input, int output, UniqueFd socket) {
  std::unique_ptr<Terminal> terminal(new Terminal);
  const int inherited = std::max(input, output);
  terminal->controlling_ = tcgetsid(inherited) == getsid(0);
  // A description of our own can be non-blocking, so that Ctrl-S does not hold up signals.
  UniqueFd& device = terminal->device_;
  if (terminal->controlling_) device.reset(::open("/dev/tty", O_RDWR | O_NONBLOCK | O_CLOEXEC));
  if (device.valid()) {
    input = output = device.get();
  } else {
    device = TRY(duplicate(inherited));
  }

  Terminal* self = terminal.get();  // It owns the pumps, and so the callbacks.
  self->pty_adds_returns_ = adds_returns(self->description().output_flags);
  if (input >= 0) {
    UniqueFd keyboard = TRY(duplicate(input));
    self->activity_.reset(epoll_create1(EPOLL_CLOEXEC));
    epoll_event event{.events = EPOLLIN | EPOLLET};
    if (epoll_ctl(self->activity_.get(), EPOLL_CTL_ADD, keyboard.get(), &event) != 0) {
      return Errno::last();
    }
    UniqueFd pty = TRY(duplicate(socket.get()));
    self->keys_ = Pump(std::move(keyboard), std::move(pty),
                       [self](const std::string& keys) { self->last_keys_ = keys; });
  }
  UniqueFd screen =
      output >= 0 ? TRY(duplicate(output)) : UniqueFd(::open("/dev/null", O_WRONLY | O_CLOEXEC));
  self->screen_ = Pump(std::move(socket), std::move(screen),
                       [self](std::string& text) { self->adapt_output(text); });
  return terminal;
}

control::Terminal Terminal::description() const {
  termios settings{};
  tcgetattr(device_.get(), &settings);
  if (in_background()) {
    // These are the settings of the shell's line editor, which it undoes for a foreground job.
    settings.c_iflag |= ICRNL;
    settings.c_lflag |= ICANON | ECHO | ISIG;
  }
  control::Terminal terminal{.input_flags = settings.c_iflag,
                             .output_flags = settings.c_oflag,
                             .control_flags = settings.c_cflag,
                             .local_flags = settings.c_lflag,
                             .size = size()};
  std::copy_n(std::begin(settings.c_cc), terminal.characters.size(), terminal.characters.begin());
  return terminal;
}

control::WindowSize Terminal::size() const {
  winsize size{};
  ioctl(device_.get(), TIOCGWINSZ, &size);
  return {size.ws_row, size.ws_col, size.ws_xpixel, size.ws_ypixel};
}

bool Terminal::in_background() const {
  return controlling_ && tcgetpgrp(device_.get()) != getpgrp();
}

bool Terminal::swallowed(int control_character) const {
  const auto key = static_cast<char>(saved_.c_cc[control_character]);
  return controlling_ && !in_background() && (saved_.c_lflag & ISIG) != 0 &&
         key != _POSIX_VDISABLE && last_keys_.find(key) != std::string::npos;
}

// Leaving canonical mode would turn a Ctrl-D that was typed ahead into a NUL.
void Terminal::take_typed_lines() {
  if ((saved_.c_lflag & ICANON) == 0) return;
  std::array<char, 4096> line{};
  pollfd keyboard{.fd = keys_.source(), .events = POLLIN};
  for (size_t total = 0; total < line.size() && poll(&keyboard, 1, 0) == 1; ++total) {
    const ssize_t size = read(keyboard.fd, line.data(), line.size());
    if (size < 0 || keyboard.revents != POLLIN) return;
    std::string keys(line.data(), static_cast<size_t>(size));
    if (!keys.ends_with('\n')) keys += static_cast<char>(saved_.c_cc[VEOF]);
    keys_.inject(keys);
    total += keys.size();
  }
}

void Terminal::go_raw() {
  if (tcgetattr(device_.get(), &saved_) != 0) return keys_.close();
  take_typed_lines();
  termios raw = saved_;
  cfmakeraw(&raw);
  // Other programs of the same job may be writing here. See adapt_output.
  raw.c_oflag = saved_.c_oflag;
  raw.c_cflag = saved_.c_cflag;
  arm_rescue(device_.get(), saved_);
  tcsetattr(device_.get(), TCSANOW, &raw);
  raw_ = true;
  last_keys_.clear();
}

void Terminal::take_whole() {
  termios settings{};
  tcgetattr(device_.get(), &settings);
  cfmakeraw(&settings);
  tcsetattr(device_.get(), TCSANOW, &settings);
  keys_wanted_ = raw_ = is_whole_ = true;
}

void Terminal::release() {
  if (is_whole_) return;
  // In the background the settings are somebody else's.
  if (raw_ && !in_background()) tcsetattr(device_.get(), TCSANOW, &saved_);
  raw_ = false;
  rescue.fd = -1;
}

void Terminal::follow_foreground() {
  if (in_background()) {
    release();
  } else if (!raw_ && keys_wanted_ && keys_.is_open()) {
    go_raw();
  }
}

// The pty has already put a carriage return before each line feed. A terminal that does the same
// gets the text without them, until a lone line feed shows that the guest wants no such help.
void Terminal::adapt_output(std::string& text) {
  if (std::exchange(holds_return_, false)) text.insert(0, 1, '\r');
  if (text.ends_with('\r') && screen_.backlog() != 0) {
    text.pop_back();
    holds_return_ = true;
  }
  std::string plain;
  bool lone_line_feed = false;
  for (const char c : text) {
    if (c == '\n' && last_output_ != '\r') lone_line_feed = true;
    if (c == '\n' && plain.ends_with('\r')) plain.pop_back();
    plain += c;
    last_output_ = c;
  }

  if (lone_line_feed && pty_adds_returns_) {
    // The guest has changed its settings, and its output has overtaken the news.
    want_keys();
    follow_foreground();
  }
  termios settings{};
  if (tcgetattr(device_.get(), &settings) != 0 || !adds_returns(settings.c_oflag)) return;
  if (raw_ && lone_line_feed) {
    settings.c_oflag &= ~tcflag_t{OPOST};
    tcsetattr(device_.get(), TCSANOW, &settings);
  } else {
    text = std::move(plain);
  }
}

Terminal::Polls Terminal::polls() {
  if (keys_wanted_) follow_foreground();
  const bool wanted = keys_wanted_ && keys_.is_open();
  // A shell sends no signal when it brings a running job to the foreground. Typing is the first
  // sign.
  return {screen_.polls(), keys_.polls(raw_),
          pollfd{.fd = wanted && !raw_ ? activity_.get() : -1, .events = POLLIN}};
}

void Terminal::advance(const Polls& polled) {
  if (polled.activity.revents != 0) {
    epoll_event event{};
    epoll_wait(activity_.get(), &event, 1, 0);
  }
  screen_.advance(polled.screen);
  Pump::Polls keys = polled.keys;
  if (keys[0].revents != 0 && in_background()) keys[0].revents = 0;
  keys_.advance(keys);
  if (screen_.is_open()) return;
  // The pty or the terminal has gone. Closing the socket's last descriptor hangs the pty up.
  keys_.close();
  release();
}

}  // namespace cordon::relay
