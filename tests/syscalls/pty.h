#pragma once

#include <sys/ioctl.h>

#include <asm/termbits.h>

#include "tests/syscalls/harness.h"

namespace cordon::conformance {

// Linux hands input to the line discipline in the background, so these tests wait for its effects
// instead of expecting them when a write returns.
class Pty {
 public:
  Pty() {
    const int unlocked = 0;
    must(sys(SYS_ioctl, master, TIOCSPTLCK, &unlocked));
    int number = -1;
    must(sys(SYS_ioctl, master, TIOCGPTN, &number));
    path = "/dev/pts/" + std::to_string(number);
    slave = open_file(path, O_RDWR | O_NOCTTY);
  }

  [[nodiscard]] termios settings() const {
    termios current{};
    must(sys(SYS_ioctl, slave, TCGETS, &current));
    return current;
  }
  void change(FunctionRef<void(termios&)> edit) const {
    termios wanted = settings();
    edit(wanted);
    must(sys(SYS_ioctl, slave, TCSETS, &wanted));
  }
  void make_raw(cc_t minimum = 1, cc_t tenths = 0) const {
    change([&](termios& raw) {
      raw.c_iflag = raw.c_oflag = raw.c_lflag = 0;
      raw.c_cc[VMIN] = minimum;
      raw.c_cc[VTIME] = tenths;
    });
  }
  void type(const std::string& keys) const { write_all(master, keys); }
  // What one read returns after these keys.
  [[nodiscard]] std::string line_after(const std::string& keys, Where where = {}) const {
    type(keys);
    return read_some(slave, 2 * kPage, where);
  }
  // All output so far, found by writing a marker after it.
  [[nodiscard]] std::string screen(Where where = {}) const {
    write_all(slave, "$");
    std::string shown;
    while (!shown.ends_with('$')) shown += read_some(master, kPage, where);
    shown.pop_back();
    return shown;
  }
  void await_unread(int count, Where where = {}) const {
    eventually([&] { return unread(slave) == count; }, where);
  }

  void take_control() const { must(sys(SYS_ioctl, slave, TIOCSCTTY, 0)); }
  [[nodiscard]] long set_foreground(pid_t group) const {
    return sys(SYS_ioctl, slave, TIOCSPGRP, &group);
  }

  const int master = open_file("/dev/ptmx", O_RDWR | O_NOCTTY);
  int slave = -1;
  std::string path;
};

// The pid that the request returns, or its error.
inline long ask_for_pid(int fd, long request) {
  pid_t pid = -1;
  const long result = sys(SYS_ioctl, fd, request, &pid);
  return result < 0 ? result : pid;
}

}  // namespace cordon::conformance
