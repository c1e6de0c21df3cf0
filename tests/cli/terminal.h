#pragma once

#include <pty.h>
#include <utmp.h>

#include <optional>

#include <gmock/gmock.h>

#include "platform/base/unique_fd.h"
#include "tests/cli/child.h"

namespace cordon::test {

// The terminal echoes what is typed, so a test waits only for text that is not in its own command.
class Terminal : public testing::Test {
 protected:
  void SetUp() override {
    int keyboard = -1;
    int device = -1;
    const winsize size{.ws_row = 24, .ws_col = 200};
    ASSERT_EQ(openpty(&keyboard, &device, nullptr, nullptr, &size), 0);
    master.reset(keyboard);
    slave.reset(device);
  }

  void start(const std::string& command) {
    child.emplace(command, [&] {
      master.reset();
      login_tty(slave.get());
    });
  }

  // A shell with job control, in which `c` is `cordon do`.
  void start_shell() {
    start("PS1='prompt> ' HISTFILE= exec bash --norc --noediting -i");
    until("prompt> ");
    run("set -b; alias c='\"$cordon\" do'");
  }

  void type(std::string_view keys) {
    EXPECT_EQ(write(master.get(), keys.data(), keys.size()), keys.size());
  }

  // Returns what comes before `text`.
  std::string until(const std::string& text) {
    while (!HasFailure() && screen_.find(text) == std::string::npos) {
      const std::string more = read_some(master.get());
      EXPECT_FALSE(more.empty()) << "waited for: " << text << "\nsaw: " << screen_;
      screen_ += more;
    }
    std::string before = screen_.substr(0, screen_.find(text));
    screen_.erase(0, before.size() + text.size());
    return before;
  }

  void enter(const std::string& line) {
    type(line + "\n");
    until(line + "\r\n");
  }

  std::string run(const std::string& line) {
    enter(line);
    return until("prompt> ");
  }

  bool is_raw() {
    termios settings{};
    EXPECT_EQ(tcgetattr(slave.get(), &settings), 0);
    return (settings.c_lflag & ICANON) == 0;
  }

  void await_raw() {
    EXPECT_TRUE(!HasFailure() && Child::eventually([&] { return is_raw(); }));
  }

  UniqueFd master;
  UniqueFd slave;
  std::optional<Child> child;

 private:
  std::string screen_;
};

}  // namespace cordon::test
