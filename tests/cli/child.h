#pragma once

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <string>
#include <utility>

#include "platform/base/function_ref.h"

namespace cordon::test {

// Only a test that fails waits this long.
inline constexpr int kPatienceSeconds = 30;

// A bash command with a bare environment, in which $cordon is the binary under test: $CORDON, or
// else the one that was built.
class Child {
 public:
  // `prepare` runs in the new process.
  Child(const std::string& command, FunctionRef<void()> prepare) : pid_(fork()) {
    if (pid_ != 0) return;
    prepare();
    for (int signal = 1; signal < NSIG; ++signal) std::signal(signal, SIG_DFL);
    const char* chosen = getenv("CORDON");
    const std::string binary = std::string("cordon=") + (chosen != nullptr ? chosen : CORDON_PATH);
    const std::array<const char*, 5> environment{"PATH=/usr/bin:/bin", "HOME=/nonexistent",
                                                 "TERM=dumb", binary.c_str(), nullptr};
    // In /, a terminal would be told that there is no workspace.
    if (chdir("/usr/share") == 0) {
      execle("/bin/bash", "bash", "--norc", "-c", command.c_str(), nullptr, environment.data());
    }
    _exit(1);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (pid_ <= 0) return;
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  [[nodiscard]] pid_t pid() const { return pid_; }

  // -1 if it does not exit by itself.
  int exit_status() {
    int status = 0;
    if (!eventually([&] { return waitpid(pid_, &status, WNOHANG) == pid_; })) return -1;
    pid_ = 0;
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  static bool eventually(FunctionRef<bool()> holds) {
    for (int tries = 0; tries < kPatienceSeconds * 100; ++tries) {
      if (holds()) return true;
      usleep(10'000);
    }
    return false;
  }

 private:
  pid_t pid_;
};

// Empty at the end, or if nothing comes.
inline std::string read_some(int fd) {
  pollfd ready{.fd = fd, .events = POLLIN};
  std::array<char, 4096> buffer{};
  if (poll(&ready, 1, kPatienceSeconds * 1000) != 1) return "";
  const ssize_t size = read(fd, buffer.data(), buffer.size());
  return {buffer.data(), size < 0 ? 0 : static_cast<size_t>(size)};
}

inline std::string read_all(int fd) {
  std::string text;
  for (std::string piece; !(piece = read_some(fd)).empty();) text += piece;
  return text;
}

}  // namespace cordon::test
