#include "tools/cordon/cli/prompt.h"

#include <fcntl.h>
#include <poll.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "platform/base/ascii.h"
#include "platform/base/defer.h"
#include "platform/base/host_io.h"
#include "platform/base/log.h"

namespace cordon::cli {
namespace {

using gateway::Answer;

// Undoes what the guest may have done to hide or disguise the question. In turn: end any control
// string, show all text, plain attributes, ASCII, wrap lines, show the cursor, a fresh line.
constexpr std::string_view kPlainScreen = "\x18\x1b\\\x1b[0m\x1b(B\x0f\x1b[?7h\x1b[?25h\r\n\x1b[J";
constexpr std::string_view kChoices = " [o]nce, [a]lways, [n]o: ";
// What the guest has made the terminal say, or has coaxed the user into typing, comes within this.
constexpr int kQuietMilliseconds = 200;
constexpr int kCheckMilliseconds = 250;

bool has_signal() {
  sigset_t pending;
  sigpending(&pending);
  return std::ranges::any_of(std::array{SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGTSTP},
                             [&](int signal) { return sigismember(&pending, signal) == 1; });
}

// Only a whole line will do, so a terminal's own reports, which hold ESC, are no answer.
std::optional<Answer> understand(std::string_view line) {
  if (!line.ends_with('\n')) return Answer::kNo;
  const std::string word = lower_case(trim(line));
  if (word == "o" || word == "once") return Answer::kOnce;
  if (word == "a" || word == "always") return Answer::kAlways;
  if (word == "n" || word == "no" || word.empty()) return Answer::kNo;
  return std::nullopt;
}

class Dialogue {
 public:
  Dialogue(int terminal, FunctionRef<bool()> relevant) : terminal_(terminal), relevant_(relevant) {}

  Answer hold(const std::string& question) {
    say(kPlainScreen);
    for (;;) {
      poll(nullptr, 0, kQuietMilliseconds);
      tcflush(terminal_, TCIFLUSH);
      say(question);
      std::array<std::byte, 4096> line{};
      const size_t size = await(POLLIN) ? host::read(terminal_, line).value_or(0) : 0;
      const std::string_view typed = as_text(Bytes(line).first(size));
      if (!typed.ends_with('\n')) say("\n");
      if (const auto answer = understand(typed)) return *answer;
    }
  }

 private:
  [[nodiscard]] bool await(int16_t events) const {
    pollfd request{.fd = terminal_, .events = events};
    while (poll(&request, 1, kCheckMilliseconds) <= 0) {
      if (has_signal() || !relevant_()) return false;
    }
    return true;
  }

  void say(std::string_view text) const {
    for (Bytes rest = text_bytes(text); !rest.empty() && await(POLLOUT);) {
      const Result<size_t> written = host::write(terminal_, rest);
      if (!written.ok() && !written.failed_with(EAGAIN)) return;
      rest = rest.subspan(written.value_or(0));
    }
  }

  int terminal_;
  FunctionRef<bool()> relevant_;
};

}  // namespace

Outcome<Answer> ask_user(std::string_view question, FunctionRef<bool()> relevant) {
  const UniqueFd terminal(open("/dev/tty", O_RDWR | O_NONBLOCK | O_CLOEXEC));
  termios before{};
  if (!terminal.valid() || tcgetattr(terminal.get(), &before) != 0)
    return Failure{"there is no terminal"};
  if (tcgetpgrp(terminal.get()) != getpgrp()) return Failure{"cordon is in the background"};

  termios settings = before;
  settings.c_iflag |= ICRNL;
  settings.c_oflag |= OPOST | ONLCR;
  settings.c_lflag |= ICANON | ECHO | ECHOCTL | ISIG;
  tcsetattr(terminal.get(), TCSANOW, &settings);
  const Defer restore([&] { tcsetattr(terminal.get(), TCSANOW, &before); });
  return Dialogue(terminal.get(), relevant).hold("cordon: " + printable(question).append(kChoices));
}

}  // namespace cordon::cli
