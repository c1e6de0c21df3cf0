// How the threads that serve clients wait, and wake each other.
#pragma once

#include <poll.h>

#include <chrono>
#include <functional>
#include <span>
#include <thread>

#include "platform/base/duration.h"
#include "platform/base/unique_fd.h"
#include "tools/cordon/guest/problem.h"

namespace cordon::guest {

using Deadline = std::chrono::steady_clock::time_point;
inline constexpr Deadline kNever = Deadline::max();

Deadline after(Duration time);
inline bool has_passed(Deadline deadline) { return after({}) >= deadline; }

inline pollfd readable(int fd) { return {.fd = fd, .events = POLLIN}; }
inline pollfd writable(int fd) { return {.fd = fd, .events = POLLOUT}; }
// Passes over negative descriptors. False if the time is up first.
bool await(std::span<pollfd> polls, Deadline deadline);
inline bool await(pollfd poll, Deadline deadline) { return await({&poll, 1}, deadline); }

// Polls readable from when it is rung until it is silenced.
class Bell {
 public:
  static Answer<Bell> create();

  void ring() const;
  void silence() const;
  [[nodiscard]] pollfd rung() const { return readable(fd_.get()); }

 private:
  explicit Bell(UniqueFd fd) : fd_(std::move(fd)) {}

  UniqueFd fd_;
};

// Neither end blocks.
struct Pipe {
  static Answer<Pipe> create();
  // A pair of stream sockets.
  static Answer<Pipe> create_two_way();

  // What is there, up to 64 KiB. At the end of the input it closes `reader`.
  std::string take();

  UniqueFd reader;
  UniqueFd writer;
};

// `fd` does not block. ETIMEDOUT if it takes nothing for so long.
Result<void> write_patiently(int fd, std::string_view bytes, Duration patience);

// An exception, as for lack of memory, ends only that thread.
Answer<std::thread> start_thread(std::function<void()> work);

}  // namespace cordon::guest
